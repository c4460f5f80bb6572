package inventory_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

var layouts = [][]inspect.Devices{splitInto(1), splitInto(2), splitInto(8)}

// planFor lets the whole nodes of these names be given any of the layouts.
func planFor(snapshot *inventory.Snapshot, incoming []inventory.Prospect, idle []string) []planner.Change {
	var options []inventory.Prospect
	for _, name := range idle {
		for _, devices := range layouts {
			options = append(options, inventory.Prospect{Node: name, Devices: devices})
		}
	}
	input := snapshot.Outlook(incoming, options)
	all := planner.Fleet{Quota: input.Quota, Profiles: []planner.Profile{{Max: math.MaxInt}, {Max: math.MaxInt}, {Max: math.MaxInt}}}
	for i, name := range idle {
		all.Nodes = append(all.Nodes, planner.Node{
			Name: name, Place: input.Places[name], Options: input.Options[i*len(layouts):][:len(layouts)],
		})
		delete(input.Places, name)
	}
	for name, place := range input.Places {
		all.Nodes = append(all.Nodes, planner.Node{Name: name, Profile: planner.NoProfile, Place: place})
	}
	return planner.Plan(all, input.Waiting, time.Now())
}

// waits is a Workload whose pods take any partitions, or else whole GPUs.
func waits(name, queue string, pods int32, devices int64, partitioned bool) kueue.Workload {
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{fleet.GPU: *resource.NewQuantity(devices, resource.DecimalSI)},
		}}},
		Tolerations: []corev1.Toleration{{Key: keys.TaintPartitioned, Operator: corev1.TolerationOpExists}},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
				vram.In(keys.NodePartitioned, fmt.Sprint(partitioned)),
			}}},
		}}},
	}
	return kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
		Spec: kueue.WorkloadSpec{
			QueueName: kueue.LocalQueueName(queue),
			PodSets:   []kueue.PodSet{{Count: pods, Template: corev1.PodTemplateSpec{Spec: pod}}},
		},
	}
}

func TestWhichLayoutsPendingWorkCallsFor(t *testing.T) {
	const (
		open      = "namespaceSelector: {},"
		shared    = open + " cohortName: all,"
		anyFlavor = "{metadata: {name: any}}"
		teamB     = "{metadata: {name: b}, spec: {nodeLabels: {team: b}}}"
		cpusFirst = `{metadata: {name: team}, spec: {namespaceSelector: {}, resourceGroups: [
			{coveredResources: [cpu], flavors: [{name: any, resources: [{name: cpu, nominalQuota: 9}]}]},
			{coveredResources: [amd.com/gpu], flavors: [{name: b, resources: [{name: amd.com/gpu, nominalQuota: 9}]}]}]}}`
	)
	one := []kueue.Workload{waits("w", "team", 1, 1, true)}
	both := []kueue.Workload{waits("w", "team", 1, 64, true), waits("x", "rich", 1, 64, true)}
	plain, idleGroup := waits("w", "kaiwo", 1, 1, true), waits("w", "kaiwo", 0, 1, true)
	idleGroup.Spec.PodSets[0].Template.Spec.NodeSelector = map[string]string{"team": "z"}
	idleGroup.Spec.PodSets = append(idleGroup.Spec.PodSets, plain.Spec.PodSets...)
	tooManyCPUs := waits("a-head", "team", 1, 1, false)
	tenCPUs := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10")}
	tooManyCPUs.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Requests = tenCPUs
	behindCPUWork := append([]kueue.Workload{tooManyCPUs}, one...)
	for name, c := range map[string]struct {
		queues, flavors string
		work            []kueue.Workload
		incoming        []inventory.Prospect
		want            string
	}{
		"the default queue grows": {work: []kueue.Workload{plain}, want: "a>2[ns/w]"},
		"whole GPUs are there":    {work: []kueue.Workload{waits("w", "kaiwo", 2, 8, false)}},
		"devices on their way": {
			work:     []kueue.Workload{plain},
			incoming: []inventory.Prospect{{Node: "c", Devices: splitInto(2)}, {Node: "gone", Devices: splitInto(2)}},
		},
		"a group without replicas":          {work: []kueue.Workload{idleGroup}, want: "a>2[ns/w]"},
		"a missing queue":                   {work: one},
		"a stopped one":                     {work: one, queues: queue("team", open+" stopPolicy: Hold,", "any", "9"), flavors: anyFlavor},
		"one for whole GPUs only":           {work: one, queues: queue("team", open, bigFlavor, "9")},
		"only the nodes of its flavor":      {work: one, queues: queue("team", open, "b", "9"), flavors: teamB, want: "b>2[ns/w]"},
		"whatever it has for CPUs":          {work: one, queues: cpusFirst, flavors: anyFlavor + "," + teamB, want: "b>2[ns/w]"},
		"behind CPU work that cannot start": {work: behindCPUWork, queues: cpusFirst, flavors: anyFlavor + "," + teamB, want: "b>2[ns/w]"},
		"but not if its queue is strict": {
			work: behindCPUWork, queues: strings.Replace(cpusFirst, open, open+" queueingStrategy: StrictFIFO,", 1),
			flavors: anyFlavor + "," + teamB,
		},
		"its quota counts once over layouts": {
			work: append(one, waits("x", "team", 1, 1, true)), queues: queue("team", open, "any", "1"),
			flavors: anyFlavor, want: "a>2[ns/w]",
		},
		"and a cohort's over queues": {
			work: both, queues: queue("team", shared, "any", "0") + queue("rich", shared, "any", "64"),
			flavors: anyFlavor, want: "a>2[ns/w]",
		},
		"beside what is not lent": {
			work: both, queues: queue("team", shared, "any", "0") + queue("rich", shared, "any", "128, lendingLimit: 64"),
			flavors: anyFlavor, want: "a>2[ns/w] b>2[ns/x]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := offline.Objects(fleet.MI300X("a"), fleet.MI300X("b").Label("team", "b"), fleet.MI300X("c").Cordoned())
			objects.Queues = append(objects.Queues, decode[[]kueue.ClusterQueue](t, "["+c.queues+"]")...)
			objects.Flavors = append(objects.Flavors, decode[[]kueue.ResourceFlavor](t, "["+c.flavors+"]")...)
			objects.Workloads = c.work
			var got []string
			for _, change := range planFor(inventory.NewSnapshot(settings.Default(), objects), c.incoming, []string{"a", "b"}) {
				got = append(got, fmt.Sprintf("%s>%d%s", change.Node, change.To, change.Starts))
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// No queue covers a resource name before some node has it, so Kueue turns such work away until the policy has acted.
func TestWorkThatWaitsForANewResourceNameIsDemand(t *testing.T) {
	const partition = "amd.com/cpx_nps4"
	for uncovered, want := range map[string]int{partition: 1, "example.com/credits": 0} {
		objects, workload := offline.Objects(fleet.MI300X("a")), waits("w", "kaiwo", 1, 1, true)
		workload.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{partition: resource.MustParse("1")}
		workload.Status.Conditions = []metav1.Condition{{
			Type:    kueue.WorkloadQuotaReserved,
			Message: "couldn't assign flavors to pod set main: resource " + uncovered + " unavailable in ClusterQueue",
		}}
		objects.Workloads = []kueue.Workload{workload}
		if got := inventory.NewSnapshot(settings.Default(), objects).Outlook(nil, nil).Waiting; len(got) != want {
			t.Errorf("%d Workloads wait if the queue lacks %s, want %d", len(got), uncovered, want)
		}
	}
}

func TestBuildingThePlannersInputLeavesTheSnapshotAsItIs(t *testing.T) {
	objects := offline.Objects(fleet.MI300X("a"))
	objects.Pods = decode[[]corev1.Pod](t,
		"[{metadata: {name: p}, spec: {nodeName: a, containers: [{resources: {limits: {amd.com/gpu: 3}}}]}}]")
	snapshot := inventory.NewSnapshot(settings.Default(), objects)
	for range 2 {
		if free := snapshot.Outlook(nil, nil).Places["a"].Free[fleet.GPU]; free != 5 {
			t.Errorf("%d GPUs are free, want 5", free)
		}
	}
}

// BenchmarkOutlookAndPlan has 1,000 idle nodes in racks of 25, and 10,000 Workloads of 128 shapes. One in ten needs one rack.
func BenchmarkOutlookAndPlan(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	var nodes []fleet.Builder
	var idle []string
	for i := range 1000 {
		idle = append(idle, fmt.Sprint("n", i))
		nodes = append(nodes, fleet.MI300X(idle[i]).Label(keys.TopologyRack, fmt.Sprint("r", i/25)))
	}
	objects := offline.Objects(nodes...)
	for i := range 10_000 {
		w := waits(fmt.Sprint("w", i), "kaiwo", 1+random.Int32N(3), 1+random.Int64N(8), random.IntN(4) > 0)
		w.Spec.Priority, w.CreationTimestamp = new(random.Int32N(3)), metav1.Unix(random.Int64N(3600), 0)
		requests := w.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Requests
		cpus := int64(1) << random.IntN(4)
		requests[corev1.ResourceCPU] = *resource.NewQuantity(cpus, resource.DecimalSI)
		requests[corev1.ResourceMemory] = *resource.NewQuantity(cpus<<33, resource.BinarySI)
		if i%10 == 0 {
			w.Spec.PodSets[0].TopologyRequest = &kueue.PodSetTopologyRequest{Required: new(keys.TopologyRack)}
		}
		objects.Workloads = append(objects.Workloads, w)
	}
	snapshot := inventory.NewSnapshot(settings.Default(), objects)
	var changes []planner.Change
	for b.Loop() {
		changes = planFor(snapshot, nil, idle)
	}
	b.ReportMetric(float64(len(changes)), "changes")
}
