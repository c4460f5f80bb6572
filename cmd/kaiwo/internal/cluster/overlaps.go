package cluster

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// GPUQuota sums the nominal quota of GPU resources for each flavor in some resource groups. It has every flavor that covers any.
func GPUQuota(groups []kueue.ResourceGroup) map[string]int64 {
	byFlavor := map[string]int64{}
	for _, group := range groups {
		for _, entry := range group.Flavors {
			for _, quota := range entry.Resources {
				if _, isGPU := inspect.VendorOf(quota.Name); isGPU {
					byFlavor[string(entry.Name)] = vram.Sum(byFlavor[string(entry.Name)], vram.AmountOf(quota.Name, quota.NominalQuota))
				}
			}
		}
	}
	return byFlavor
}

// Overlaps has a sentence for each of the admins' own flavors through which a queue hands out GPUs that one of Kaiwo's has too.
func (s *State) Overlaps() []string {
	queuesOf := map[string][]string{}
	for _, queue := range s.Queues {
		for flavor := range GPUQuota(queue.Spec.ResourceGroups) {
			queuesOf[flavor] = append(queuesOf[flavor], queue.Name)
		}
	}
	var sentences []string
	for i := range s.Flavors {
		flavor, queues := &s.Flavors[i], slices.Sorted(slices.Values(queuesOf[s.Flavors[i].Name]))
		if flavors.Managed(flavor) || len(queues) == 0 {
			continue
		}
		var nodes int
		var ours string
		selector := labels.ValidatedSetSelector(flavor.Spec.NodeLabels)
		for _, node := range s.Nodes {
			if node.Labels[keys.NodeType] == keys.TypeGPU && selector.Matches(labels.Set(node.Labels)) {
				nodes, ours = nodes+1, max(ours, node.Labels[keys.NodePool])
			}
		}
		if nodes > 0 {
			sentences = append(sentences, fmt.Sprintf("The flavor %s, in %s, covers %d of the GPU nodes of Kaiwo's flavors, such as %s. "+
				"Kueue counts those GPUs once in each, so work admitted through both may find no node. Keep Kaiwo's queues closed, "+
				"move those queues to Kaiwo's flavors, or leave the nodes out with the setting excludeNodes.",
				flavor.Name, strings.Join(queues[:min(len(queues), 5)], " and "), nodes, ours))
		}
	}
	return sentences
}
