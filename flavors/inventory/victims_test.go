package inventory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

func TestVictimsAreTheFewestThatHelp(t *testing.T) {
	for name, c := range map[string]struct{ pod, limits, run, ahead, expendable, ending, want string }{
		"not for its own next pod":         {limits: "amd.com/gpu: 4", run: "a", expendable: "a"},
		"but another for that":             {limits: "amd.com/gpu: 4", run: "a", expendable: "a b", want: "b"},
		"not behind a strict queue's head": {limits: "amd.com/gpu: 4", ahead: "amd.com/gpu: 8", expendable: "a"},
		"but for that head":                {limits: "amd.com/gpu: 4", ahead: "amd.com/gpu: 8", expendable: "a b c", want: "a b"},
		"one is enough":                    {limits: "amd.com/gpu: 4", expendable: "a b c d", want: "a"},
		"two on one node":                  {limits: "amd.com/gpu: 8", expendable: "a c d", want: "c d"},
		"two on two nodes are no help":     {limits: "amd.com/gpu: 8", expendable: "a c"},
		"one is on its way":                {limits: "amd.com/gpu: 8", expendable: "b c", ending: "a", want: "b"},
		"enough are on their way":          {limits: "amd.com/gpu: 4", expendable: "b c", ending: "a"},
		"the pod's selector binds":         {limits: "amd.com/gpu: 4", pod: "nodeSelector: {kubernetes.io/hostname: two},", expendable: "a c", want: "c"},
		"it waits for something else":      {limits: "amd.com/gpu: 4, example.com/fpga: 1", expendable: "a"},
		"it could never have the memory":   {limits: "amd.com/gpu: 4, memory: 9Ti", expendable: "a"},
		"it wants no GPUs":                 {limits: "cpu: 1", expendable: "a"},
	} {
		objects := offline.Objects(fleet.MI300X("one"), fleet.MI300X("two"))
		for run, node := range map[string]string{"a": "one", "b": "one", "c": "two", "d": "two"} {
			labels := fmt.Sprintf("labels: {%s: %s}", keys.RunID, run)
			objects.Pods = append(objects.Pods, decode[corev1.Pod](t, fmt.Sprintf("{metadata: {name: %s, %s}, spec: {nodeName: %s, containers: [{resources: {limits: {amd.com/gpu: 4}}}]}}", run, labels, node)))
			admitted := decode[[]kueue.Workload](t, "["+holding("kaiwo", bigFlavor, 4)+"]")[0]
			admitted.Name, admitted.Spec = run, decode[kueue.WorkloadSpec](t, "podSets: [{template: {metadata: {"+labels+"}}}]")
			objects.Workloads = append(objects.Workloads, admitted)
		}
		const waiting = "{metadata: {name: %s}, spec: {queueName: kaiwo, priority: %d, podSets: [{count: 1, template: {metadata: {labels: {kaiwo.silogen.ai/run-id: %q}}, spec: {%s containers: [{resources: {limits: {%s}}}]}}}]}}"
		objects.Workloads = append(objects.Workloads, decode[kueue.Workload](t, fmt.Sprintf(waiting, "waits", 0, c.run, c.pod, c.limits)))
		if c.ahead != "" {
			objects.Queues[0].Spec.QueueingStrategy = kueue.StrictFIFO
			objects.Workloads = append(objects.Workloads, decode[kueue.Workload](t, fmt.Sprintf(waiting, "ahead", 1, "", "", c.ahead)))
		}

		got := inventory.NewSnapshot(settings.Default(), objects).Victims("kaiwo", strings.Fields(c.expendable), strings.Fields(c.ending))
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %v, want [%s]", name, got, c.want)
		}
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
		{Level: keys.TopologyRack, Required: true}:  "3 replicas of 8 GPUs need 3 nodes within one kaiwo.silogen.ai/topology.rack; " + bigFlavor + " has 2 (8 GPUs each). At most 2 replicas fit.",
		{Level: "zone"}:                             "zone is no level of the queue's topology. The levels are kaiwo.silogen.ai/topology.block, kaiwo.silogen.ai/topology.rack, kubernetes.io/hostname.",
	} {
		var got string
		if refusal := snapshot.Solve(vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, Count: 8}, Replicas: 3, Gang: true},
			inventory.Target{LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Topology: topology, Pod: &corev1.PodSpec{}}).Refusal; refusal != nil {
			got = refusal.Message
		}
		if got != want {
			t.Errorf("%+v:\n got %s\nwant %s", topology, got, want)
		}
	}
}
