package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// action is what a pass does about the NodePartitioning of one node.
type action int

const (
	keep action = iota
	// wait counts the node as pending, because its NodePartitioning cannot be made yet.
	wait
	create
	// adopt makes the plan the owner of an orphan. A later pass then treats it as any other.
	adopt
	update
	// updateForce passes drain.force on to a node that is draining. It is the only edit that reaches a node that has started.
	updateForce
	// replace deletes a NodePartitioning that a later pass makes again.
	replace
	// remove deletes a NodePartitioning for good.
	remove
)

// actionFor compares a node's NodePartitioning with the spec that the plan wants for it. Either may be nil.
func (in inputs) actionFor(s selection.Selection, node string, np *infra.NodePartitioning, wanted *infra.NodeSpec) action {
	_, selected := s.Matches[node]
	switch {
	case np == nil && wanted == nil:
		return wait
	case np == nil:
		return create
	case !metav1.IsControlledBy(np, s.Plan):
		return adopt
	case np.Status.Phase == infra.NodeDraining && np.Spec.Drain.Force != s.Plan.Spec.Drain.Force:
		return updateForce
	case np.Status.Phase.Active() || state.RollingBack(np) || s.Invalid != "":
		return keep
	case np.DeletionTimestamp != nil:
		return wait
	case !selected && in.outlastsSelection(s, np):
		return keep
	case !selected:
		return remove
	case wanted == nil && state.NotStarted(np):
		return replace
	case wanted == nil:
		return wait
	case state.NotStarted(np) && wanted.NodeUID == np.Spec.NodeUID:
		if equality.Semantic.DeepEqual(*wanted, np.Spec) {
			return keep
		}
		return update
	}
	if s.Plan.Spec.OnDrift == infra.Repair && state.HasDrifted(in.nodes[node], np) {
		return replace
	}
	// An edit to a referenced profile does not re-partition a finished node. Another reference does, and so does another inline profile.
	sameReference := equality.Semantic.DeepEqual(wanted.ProfileRef, np.Spec.ProfileRef)
	if sameReference && (wanted.ProfileRef != nil || wanted.DesiredHash == np.Spec.DesiredHash) && wanted.NodeUID == np.Spec.NodeUID {
		return keep
	}
	return replace
}

// outlastsSelection says whether an admin still needs to see a result, although the plan no longer selects its node. That is so for a
// success that itself changed the labels that the rule selects by, and for a failure whose node is still held or was deleted midway.
func (in inputs) outlastsSelection(s selection.Selection, np *infra.NodePartitioning) bool {
	if owner, owned := in.owners[np.Spec.NodeName]; np.Spec.DryRun || owned && owner != s.Plan.Name {
		return false
	}
	node := in.nodes[np.Spec.NodeName]
	switch np.Status.Phase {
	case infra.NodeSucceeded:
		return node != nil && node.UID == np.Spec.NodeUID &&
			slices.ContainsFunc(s.Plan.Spec.Rules, func(rule infra.Rule) bool { return selection.MatchesButForLayout(node, rule) })
	case infra.NodeFailed:
		h, held := state.HoldOn(node)
		deletedMidway := node == nil && state.Condition(np, infra.ConditionReady).Reason == state.ReasonNodeDeleted
		return held && (h.UID == np.UID || h.UID == "") || deletedMidway
	default:
		return false
	}
}

// wantedSpec returns the spec that a node's NodePartitioning should have. It returns nil if the plan does not select the node,
// or if the referenced profile is missing and the existing NodePartitioning, which may be nil, has no copy of it.
func (in inputs) wantedSpec(s selection.Selection, node string, existing *infra.NodePartitioning) *infra.NodeSpec {
	match, selected := s.Matches[node]
	if !selected {
		return nil
	}
	spec := &infra.NodeSpec{
		PlanRef: infra.Reference{Name: s.Plan.Name}, NodeName: node, NodeUID: match.Node.UID,
		DryRun: s.Plan.Spec.DryRun, ProfileRef: match.Rule.ProfileRef, Patience: s.Plan.Spec.Patience, OnFailure: s.Plan.Spec.OnFailure,
	}
	switch ref := match.Rule.ProfileRef; {
	case ref == nil:
		spec.Profile = *match.Rule.Profile
	case in.profiles[ref.Name] != nil:
		spec.Profile = in.profiles[ref.Name].Spec
	case existing != nil && equality.Semantic.DeepEqual(existing.Spec.ProfileRef, ref):
		spec.Profile = existing.Spec.Profile
	default:
		return nil
	}
	spec.DesiredHash = profile.Hash(spec.Profile)
	return spec.DeepCopy()
}

// newNodePartitioning names the object <plan>-<node>. It adds a hash if that is too long or taken, as it can be
// because plan a with node b-c gives the same name as plan a-b with node c.
func (in inputs) newNodePartitioning(plan *infra.PartitioningPlan, spec infra.NodeSpec) *infra.NodePartitioning {
	name := plan.Name + "-" + spec.NodeName
	other := in.nps[name]
	if len(name) > validation.DNS1123SubdomainMaxLength || other != nil && !madeFor(other, plan) {
		name = state.NamePrefix(name) + "-" + state.ShortHash(plan.Name+"/"+spec.NodeName)
	}
	return &infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{keys.Plan: plan.Name}, OwnerReferences: []metav1.OwnerReference{ownerReference(plan)},
		},
		Spec: spec,
	}
}

// madeFor says whether Kaiwo made a NodePartitioning for a plan of this name, which need not be this very plan.
func madeFor(np *infra.NodePartitioning, plan *infra.PartitioningPlan) bool {
	return np.Spec.PlanRef.Name == plan.Name && np.Labels[keys.Plan] == plan.Name
}

func ownerReference(plan *infra.PartitioningPlan) metav1.OwnerReference {
	return *metav1.NewControllerRef(plan, infra.GroupVersion.WithKind("PartitioningPlan"))
}
