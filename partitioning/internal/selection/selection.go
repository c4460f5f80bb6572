// Package selection matches selectors against nodes, and decides which plan gets a node that several select.
package selection

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Selection is the nodes that one plan gets.
type Selection struct {
	Plan *infra.PartitioningPlan
	// Invalid says which selector is malformed, if one is. Such a plan selects no node, and keeps the NodePartitionings that it has.
	Invalid string
	// Matches are by node name.
	Matches map[string]Match
	// Conflicts has the nodes that the plan selects and does not get. The value is the older plan that has the node.
	Conflicts map[string]string
}

// Match is a node, and the first rule of a plan that selects it.
type Match struct {
	Node *corev1.Node
	Rule *infra.Rule
}

// Assign gives each node to the oldest plan that selects it. A dry run takes no node away from a younger plan.
// It returns a Selection for each plan that is not being deleted, and the name of each node's plan. It reorders plans.
func Assign(plans []infra.PartitioningPlan, nodes []corev1.Node, inspector *inspect.Inspector) ([]Selection, map[string]string) {
	plans = slices.DeleteFunc(plans, func(plan infra.PartitioningPlan) bool { return plan.DeletionTimestamp != nil })
	slices.SortFunc(plans, func(a, b infra.PartitioningPlan) int { return OldestFirst(&a.ObjectMeta, &b.ObjectMeta) })
	if len(plans) == 0 {
		return nil, nil
	}
	nodeLabels := make([]labels.Set, len(nodes))
	for i := range nodes {
		nodeLabels[i] = Labels(inspector, &nodes[i])
	}
	selections, owners := make([]Selection, len(plans)), map[string]string{}
	for i := range plans {
		s := matchRules(&plans[i], nodes, nodeLabels)
		for name := range s.Matches {
			if owner, taken := owners[name]; taken {
				s.Conflicts[name] = owner
				delete(s.Matches, name)
			} else if !s.Plan.Spec.DryRun {
				owners[name] = s.Plan.Name
			}
		}
		selections[i] = s
	}
	return selections, owners
}

// matchRules finds the nodes that a plan selects, whatever other plans do. nodeLabels has an element for each node.
func matchRules(plan *infra.PartitioningPlan, nodes []corev1.Node, nodeLabels []labels.Set) Selection {
	s := Selection{Plan: plan, Matches: map[string]Match{}, Conflicts: map[string]string{}}
	selectors := make([]labels.Selector, len(plan.Spec.Rules))
	for i, rule := range plan.Spec.Rules {
		var err error
		if selectors[i], err = metav1.LabelSelectorAsSelector(&rule.Selector); err != nil {
			s.Invalid = fmt.Sprintf("spec.rules[%d].selector is malformed: %v.", i, err)
			return s
		}
	}
	for i := range nodes {
		if IsControlPlane(nodeLabels[i]) && ptr.Deref(plan.Spec.Rollout.ExcludeControlPlane, true) {
			continue
		}
		first := slices.IndexFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(nodeLabels[i]) })
		if first >= 0 {
			s.Matches[nodes[i].Name] = Match{Node: &nodes[i], Rule: &plan.Spec.Rules[first]}
		}
	}
	return s
}

// OldestFirst orders the plans or policies that compete for nodes. The name settles a tie.
func OldestFirst(a, b *metav1.ObjectMeta) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}
