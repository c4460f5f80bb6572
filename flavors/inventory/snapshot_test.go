package inventory_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	bigFlavor   = "mi300x-8x192gi-128c-1536gi"
	smallFlavor = "mi300a-8x128gi-128c-1536gi"
)

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// queue offers GPUs in flavors that are given as name and quota in turn.
func queue(name, fields string, flavors ...string) string {
	var entries []string
	for i := 0; i < len(flavors); i += 2 {
		entries = append(entries, fmt.Sprintf("{name: %s, resources: [{name: amd.com/gpu, nominalQuota: %s}]}", flavors[i], flavors[i+1]))
	}
	return fmt.Sprintf("{metadata: {name: %s}, spec: {%s resourceGroups: [{coveredResources: [amd.com/gpu], flavors: [%s]}]}},",
		name, fields, strings.Join(entries, ", "))
}

func holding(queue, flavor string, gpus int) string {
	return fmt.Sprintf("{metadata: {name: in-%s}, status: {admission: {clusterQueue: %[1]s, "+
		"podSetAssignments: [{flavors: {amd.com/gpu: %s}, resourceUsage: {amd.com/gpu: %d}}]}}},",
		queue, flavor, gpus)
}

func TestWhatATargetCanReach(t *testing.T) {
	const (
		open   = "namespaceSelector: {},"
		shared = open + " cohortName: all,"
		small  = "2 on " + smallFlavor
		big    = "2 on " + bigFlavor
		waits  = `{metadata: {name: w}, spec: {queueName: %s, podSets: [{count: 4, template: {` +
			`spec: {containers: [{resources: {limits: {amd.com/gpu: 2}}}]}}}]}}`
	)
	for name, c := range map[string]struct {
		small                                      fleet.Builder
		pod, queue                                 string
		queues, cohorts, flavors, workloads, holds string
		want                                       string
	}{
		"an idle cluster":              {want: small},
		"the pod's own selector":       {pod: "nodeSelector: {team: a}", want: big},
		"a selector that matches none": {pod: "nodeSelector: {team: z}", want: "NodesExcluded"},
		"a lasting taint":              {small: fleet.MI300A("small").Taint("team", "b", corev1.TaintEffectNoSchedule), want: big},
		"a tolerated one": {
			small: fleet.MI300A("small").Taint("team", "b", corev1.TaintEffectNoSchedule),
			pod:   "tolerations: [{key: team, value: b}]", want: small,
		},
		"the vendor's taint": {small: fleet.MI300A("small").Taint("amd.com/gpu", "", corev1.TaintEffectNoSchedule), want: small},
		"a temporary taint is a wait": {
			small: fleet.MI300A("small").Taint("amd-dcm", "up", corev1.TaintEffectNoExecute),
			pod:   "nodeName: small", want: small + "; NodesUnavailable",
		},
		"so is Karpenter's replacement of a node": {
			small: fleet.MI300A("small").Taint("karpenter.sh/disrupted", "", corev1.TaintEffectNoSchedule),
			pod:   "nodeName: small", want: small + "; NodesUnavailable",
		},
		"so is a start-up taint": {
			small: fleet.MI300A("small").Taint("startup-taint.cluster-autoscaler.kubernetes.io/cni", "", corev1.TaintEffectNoSchedule),
			pod:   "nodeName: small", want: small + "; NodesUnavailable",
		},
		"so is a cordon": {
			small: fleet.MI300A("small").Cordoned(), pod: "nodeName: small", want: small + "; NodesUnavailable",
		},
		"a pod outside Kueue takes room": {
			holds: "[{metadata: {name: p}, spec: {nodeName: small, containers: [{resources: {limits: {amd.com/gpu: 7}}}]}}]",
			want:  big,
		},
		"admitted work takes room":  {workloads: holding("kaiwo", smallFlavor, 8), want: big},
		"waiting work takes room":   {workloads: fmt.Sprintf(waits, "kaiwo"), want: big},
		"unless its queue is spent": {workloads: fmt.Sprintf(waits, "team"), queues: queue("team", open, smallFlavor, "0"), want: small},

		"an admin's queue":        {queue: "team", queues: queue("team", open, bigFlavor, "2"), want: big},
		"with too little quota":   {queue: "team", queues: queue("team", open, bigFlavor, "1"), want: "QuotaTooSmall"},
		"closed to the namespace": {queue: "team", queues: queue("team", "", bigFlavor, "2"), want: "QueueClosed"},
		"stopped": {
			queue: "team", queues: queue("team", open+" stopPolicy: Hold,", bigFlavor, "2"), want: big + "; QueueStopped",
		},
		"missing": {queue: "team", want: "QueueNotFound"},
		"borrowing": {
			queue: "team", queues: queue("team", shared, bigFlavor, "0") + queue("rich", shared, bigFlavor, "8"), want: big,
		},
		"borrowing from a cordoned node": {
			small: fleet.MI300A("small").Cordoned(),
			queue: "team", queues: queue("team", open+" cohortName: kaiwo,", smallFlavor, "0"), want: small + "; NodesUnavailable",
		},
		"borrowing what is in use": {
			queue: "team", queues: queue("team", shared, bigFlavor, "0") + queue("rich", shared, bigFlavor, "8"),
			workloads: holding("rich", bigFlavor, 7), want: big + "; QuotaInUse",
		},
		"a borrowing limit": {
			queue: "team", queues: queue("team", shared, bigFlavor, "0, borrowingLimit: 1") + queue("rich", shared, bigFlavor, "8"),
			want: "QuotaTooSmall",
		},
		"a lending limit": {
			queue: "team", queues: queue("team", shared, bigFlavor, "0") + queue("rich", shared, bigFlavor, "8, lendingLimit: 1"),
			want: "QuotaTooSmall",
		},
		"a parent cohort": {
			queue: "team", queues: queue("team", shared, bigFlavor, "0"),
			cohorts: "{metadata: {name: all}, spec: {parentName: top}}," + queue("top", "", bigFlavor, "2"), want: big,
		},
		"a cycle of cohorts": {
			queue: "team", queues: queue("team", shared, bigFlavor, "2"),
			cohorts: "{metadata: {name: all}, spec: {parentName: top}}, {metadata: {name: top}, spec: {parentName: all}}",
			want:    big + "; QueueStopped",
		},
		"a flavor of all nodes": {
			queue: "team", queues: queue("team", open, "any", "9"), flavors: "{metadata: {name: any}}", want: "2 on any",
		},
		"flavors of the admin's labels": {
			queue: "team", queues: queue("team", open, "a", "8", "any", "8"),
			flavors: "{metadata: {name: a}, spec: {nodeLabels: {team: a}}}, {metadata: {name: any}}",
			want:    "2 on any, team NotIn [a]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.small.Node().Name == "" {
				c.small = fleet.MI300A("small")
			}
			objects := offline.Objects(fleet.MI300X("big").Label("team", "a"), c.small)
			objects.Queues = append(objects.Queues, decode[[]kueue.ClusterQueue](t, "["+c.queues+"]")...)
			objects.Flavors = append(objects.Flavors, decode[[]kueue.ResourceFlavor](t, "["+c.flavors+"]")...)
			objects.Cohorts = decode[[]kueue.Cohort](t, "["+c.cohorts+"]")
			objects.Workloads = decode[[]kueue.Workload](t, "["+c.workloads+"]")
			objects.Pods, objects.Namespaces = decode[[]corev1.Pod](t, c.holds), decode[[]corev1.Namespace](t, "[{metadata: {name: team}}]")
			if c.queue == "" {
				c.queue = "kaiwo"
			}

			result := inventory.NewSnapshot(settings.Default(), objects).Solve(
				vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, TotalBytes: 230 << 30}, Replicas: 1},
				inventory.Target{
					Namespace: "team", LocalQueue: c.queue, ClusterQueue: c.queue, Pod: new(decode[corev1.PodSpec](t, c.pod)),
					Breadth: inventory.OneFlavor,
				})
			if got := summary(result); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func summary(r vram.Result) string {
	if r.Refusal != nil {
		return string(r.Refusal.Reason)
	}
	parts := []string{fmt.Sprintf("%d on %s", r.Choice.Count, strings.Join(r.Choice.Flavors, "+"))}
	for _, requirement := range r.Choice.Affinity {
		if !strings.HasPrefix(requirement.Key, keys.Prefix) {
			parts = append(parts, fmt.Sprintf(", %s %s %s", requirement.Key, requirement.Operator, requirement.Values))
		}
	}
	if r.Shortage != nil {
		parts = append(parts, "; "+string(r.Shortage.Reason))
	}
	return strings.Join(parts, "")
}

func TestAMixedNodeIsReachedByItsFlavor(t *testing.T) {
	snapshot := offline.Snapshot(fleet.MI300XMixed("mixed"))
	resourceOfKind := map[kaiwo.DeviceKind]corev1.ResourceName{kaiwo.Whole: "amd.com/spx_nps1", kaiwo.Partitioned: "amd.com/cpx_nps1"}
	for kind, want := range resourceOfKind {
		target := inventory.Target{LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}}
		result := snapshot.Solve(vram.Demand{Request: vram.Request{Kind: kind, Count: 5}}, target)
		if result.Refusal != nil || result.Choice.Resource != want ||
			len(result.Choice.Affinity) != 1 || result.Choice.Affinity[0].Key != keys.NodePool {
			t.Errorf("%s: got %+v, refusal %v", kind, result.Choice, result.Refusal)
		}
	}
}

func TestARestartingDevicePluginIsNoRefusal(t *testing.T) {
	snapshot := offline.Snapshot(fleet.MI300X("node").Resource("rdma/hca", "4").Allocatable("rdma/hca", "0").Allocatable(fleet.GPU, "0"))
	demand := vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, Count: 8}, Host: vram.Amounts{"rdma/hca": 1}}
	defaultQueue := inventory.Target{LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}}
	if got := summary(snapshot.Solve(demand, defaultQueue)); got != "8 on "+bigFlavor+"; NodesUnavailable" {
		t.Error(got)
	}
}

func TestARequiredLevelMustHoldTheGang(t *testing.T) {
	at := func(name, block, rack string) fleet.Builder {
		return fleet.MI300X(name).Label(keys.TopologyBlock, block).Label(keys.TopologyRack, rack)
	}
	snapshot := offline.Snapshot(at("a", "x", "1"), at("b", "x", "1"), at("c", "x", "2"), at("d", "y", "1"))
	for topology, want := range map[inventory.Topology]string{
		{Level: keys.TopologyBlock, Required: true}: "",
		{Level: keys.TopologyRack}:                  "",
		{Level: keys.TopologyRack, Required: true}: "3 replicas of 8 GPUs need 3 nodes within one kaiwo.silogen.ai/topology.rack; " +
			bigFlavor + " has 2 (8 GPUs each). At most 2 replicas fit.",
		{Level: "zone"}: "zone is no level of the queue's topology. " +
			"The levels are kaiwo.silogen.ai/topology.block, kaiwo.silogen.ai/topology.rack, kubernetes.io/hostname.",
	} {
		var got string
		gang := vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, Count: 8}, Replicas: 3, Gang: true}
		target := inventory.Target{LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Topology: topology, Pod: &corev1.PodSpec{}}
		if refusal := snapshot.Solve(gang, target).Refusal; refusal != nil {
			got = refusal.Message
		}
		if got != want {
			t.Errorf("%+v:\n got %s\nwant %s", topology, got, want)
		}
	}
}
