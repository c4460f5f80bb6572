package selection

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
)

// modelLabel is a label that many existing manifests select by, although none of AMD's components writes it.
const modelLabel = "gpu.amd.com/model"

// Labels returns the labels that selectors are matched against: the node's own, plus gpu.amd.com/model on an AMD node.
func Labels(inspector *inspect.Inspector, node *corev1.Node) labels.Set {
	// Our own label comes first, because it stays while AMD's labeller restarts.
	var model string
	if node.Labels[keys.NodeVendor] == string(kaiwo.AMD) {
		model = node.Labels[keys.NodeModel]
	} else if read, _, err := inspector.AMDGPUs(node); err == nil {
		model = read.Name
	}
	if model == "" {
		return node.Labels
	}
	return labels.Merge(labels.Set{modelLabel: strings.ToUpper(model)}, node.Labels)
}

// IsControlPlane says whether a node with these labels belongs to the control plane.
func IsControlPlane(node labels.Set) bool {
	return node.Has("node-role.kubernetes.io/control-plane") || node.Has("node-role.kubernetes.io/master")
}

// DependsOnLayout says whether a selector's requirement is on a label that a re-partition changes.
func DependsOnLayout(r labels.Requirement) bool {
	prefixes := []string{keys.NodePool, keys.NodeVRAM, keys.NodePartitioned, keys.NodeShared}
	for _, m := range managers.All {
		prefixes = append(prefixes, m.LayoutLabels...)
	}
	key := strings.TrimPrefix(r.Key(), "beta.")
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// MatchesButForLayout says whether a rule selects by layout, such as "the nodes that are still whole", and the node meets all
// its other requirements. Such a node stops matching because the rule was applied to it, and has not really left the plan.
func MatchesButForLayout(node *corev1.Node, rule infra.Rule) bool {
	selector, err := metav1.LabelSelectorAsSelector(&rule.Selector)
	if err != nil {
		return false
	}
	requirements, _ := selector.Requirements()
	others := slices.DeleteFunc(slices.Clone(requirements), DependsOnLayout)
	nodeLabels := labels.Merge(labels.Set{modelLabel: strings.ToUpper(node.Labels[keys.NodeModel])}, node.Labels)
	return len(others) < len(requirements) && labels.NewSelector().Add(others...).Matches(nodeLabels)
}
