package preview

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// warningsOf has a sentence for each thing that would be lost, or would be amiss once the operator has acted.
func warningsOf(state *cluster.State) []string {
	warnings := append([]string{}, slices.Concat(state.Overlaps(), movedUnderLoad(state), droppedQuota(state),
		state.IgnoredAnnotations(), state.TaintedGuarantees())...)
	warn := func(subject, problem string) {
		if problem != "" {
			warnings = append(warnings, subject+": "+problem+".")
		}
	}
	for _, flavor := range state.Flavors {
		warn("ResourceFlavor "+flavor.Name, flavor.Annotations[keys.Problem])
	}
	for _, queue := range state.Queues {
		warn("ClusterQueue "+queue.Name, queue.Annotations[keys.Problem])
	}
	for _, name := range slices.Sorted(maps.Keys(state.Problems)) {
		warn("Node "+name+" does not get its quota", state.Problems[name])
	}
	return warnings
}

// droppedQuota tells what each queue loses when it is moved. A move waits for running work, so it looks at the queues as if idle.
func droppedQuota(state *cluster.State) (sentences []string) {
	idle := state.Found
	idle.Queues = slices.Clone(idle.Queues)
	before := map[string]*kueue.ClusterQueue{}
	for i := range idle.Queues {
		idle.Queues[i].Status.FlavorsReservation = nil
		before[idle.Queues[i].Name] = &idle.Queues[i]
	}
	after, _ := flavors.Preview(state.Settings, idle)
	for i, queue := range after.Queues {
		if before[queue.Name] == nil {
			continue
		}
		if dropped := flavors.DroppedQuota(before[queue.Name], &after.Queues[i]); dropped != "" {
			sentences = append(sentences, "ClusterQueue "+queue.Name+": "+dropped+".")
		}
	}
	return sentences
}

// movedUnderLoad tells of the nodes that would leave their flavor while work that Kueue admitted runs on them.
func movedUnderLoad(state *cluster.State) (sentences []string) {
	busy := sets.New[string]()
	for i := range state.Pods {
		if pod := &state.Pods[i]; !podspec.Finished(pod) && pod.Annotations[kueue.WorkloadAnnotation] != "" {
			busy.Insert(pod.Spec.NodeName)
		}
	}
	leaving := map[string][]string{}
	for i, node := range state.Found.Nodes {
		if flavor := node.Labels[keys.NodePool]; flavor != "" && flavor != state.Nodes[i].Labels[keys.NodePool] && busy.Has(node.Name) {
			leaving[flavor] = append(leaving[flavor], node.Name)
		}
	}
	for _, flavor := range slices.Sorted(maps.Keys(leaving)) {
		sentences = append(sentences, fmt.Sprintf("Work runs on %d of the nodes that would leave the flavor %s, such as %s. Kueue would "+
			"not count it in their new flavor, and could admit more than fits. Let it end first.",
			len(leaving[flavor]), flavor, slices.Min(leaving[flavor])))
	}
	return sentences
}
