package partitioning

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// modelLabel is in many manifests, though none of AMD's components writes it.
const modelLabel = "gpu.amd.com/model"

// labelsOf returns a node's labels as selectors see them.
func labelsOf(inspector *inspect.Inspector, node *corev1.Node) labels.Set {
	// Our own label lasts while AMD's labeller restarts.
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

// selection is the nodes that one plan wants.
type selection struct {
	plan *infra.PartitioningPlan
	// invalid says which selector is malformed. Such a plan wants nothing, and keeps what it has.
	invalid string
	wanted  map[string]assignment
	// conflicts says, by node name, which older plan has the node.
	conflicts map[string]string
}

type assignment struct {
	node *corev1.Node
	rule *infra.Rule
}

// selectNodes gives each node to the oldest plan that selects it and is no dry run. It also returns those owners, by node name.
func selectNodes(plans []infra.PartitioningPlan, nodes []corev1.Node, inspector *inspect.Inspector) ([]selection, map[string]string) {
	plans = slices.DeleteFunc(plans, func(plan infra.PartitioningPlan) bool { return plan.DeletionTimestamp != nil })
	slices.SortFunc(plans, func(a, b infra.PartitioningPlan) int { return byAge(&a.ObjectMeta, &b.ObjectMeta) })
	if len(plans) == 0 {
		return nil, nil
	}
	seen := make([]labels.Set, len(nodes))
	for i := range nodes {
		seen[i] = labelsOf(inspector, &nodes[i])
	}
	selections, owners := make([]selection, len(plans)), map[string]string{}
	for i := range plans {
		s := selectFor(&plans[i], nodes, seen)
		for name := range s.wanted {
			if owner, taken := owners[name]; taken {
				s.conflicts[name] = owner
				delete(s.wanted, name)
			} else if !s.plan.Spec.DryRun {
				owners[name] = s.plan.Name
			}
		}
		selections[i] = s
	}
	return selections, owners
}

func selectFor(plan *infra.PartitioningPlan, nodes []corev1.Node, seen []labels.Set) selection {
	s := selection{plan: plan, wanted: map[string]assignment{}, conflicts: map[string]string{}}
	selectors := make([]labels.Selector, len(plan.Spec.Rules))
	for i, rule := range plan.Spec.Rules {
		var err error
		if selectors[i], err = metav1.LabelSelectorAsSelector(&rule.Selector); err != nil {
			s.invalid = fmt.Sprintf("spec.rules[%d].selector is malformed: %v.", i, err)
			return s
		}
	}
	for i := range nodes {
		if isControlPlane(seen[i]) && ptr.Deref(plan.Spec.Rollout.ExcludeControlPlane, true) {
			continue
		}
		if first := slices.IndexFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(seen[i]) }); first >= 0 {
			s.wanted[nodes[i].Name] = assignment{&nodes[i], &plan.Spec.Rules[first]}
		}
	}
	return s
}

func byAge(a, b *metav1.ObjectMeta) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func isControlPlane(node labels.Set) bool {
	return node.Has("node-role.kubernetes.io/control-plane") || node.Has("node-role.kubernetes.io/master")
}

// describesLayout says whether a requirement is on a label that a re-partition changes.
func describesLayout(r labels.Requirement) bool {
	prefixes := []string{keys.NodePool, keys.NodeVRAM, keys.NodePartitioned, keys.NodeShared}
	for _, m := range managers {
		prefixes = append(prefixes, m.LayoutLabels...)
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(strings.TrimPrefix(r.Key(), "beta."), prefix) })
}

// outgrew says whether a rule selects by layout, such as "the nodes that are still whole", and would select the node but for that.
func outgrew(node *corev1.Node, rule infra.Rule) bool {
	selector, err := metav1.LabelSelectorAsSelector(&rule.Selector)
	if err != nil {
		return false
	}
	requirements, _ := selector.Requirements()
	lasting := slices.DeleteFunc(slices.Clone(requirements), describesLayout)
	seen := labels.Merge(labels.Set{modelLabel: strings.ToUpper(node.Labels[keys.NodeModel])}, node.Labels)
	return len(lasting) < len(requirements) && labels.NewSelector().Add(lasting...).Matches(seen)
}

// hashOf covers what a profile asks of a node, in either spelling. Stored
// NodePartitionings are compared by it, so it must not change for an existing profile.
func hashOf(profile infra.ProfileSpec) string {
	text, _ := json.Marshal(infra.ProfileSpec{ // It was decoded from JSON.
		ProfileName: infra.ConfigName(profile.Named()), AMD: profile.AMD, NVIDIA: profile.NVIDIA, ExpectedResources: profile.ExpectedResources,
	})
	return shortHash(string(text))
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
