// Package partitioning rolls GPU layouts out to nodes. A plan makes one NodePartitioning
// for each of its nodes, and each of those goes through a list of steps.
package partitioning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningplans;partitioningprofiles,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningplans/finalizers,verbs=update
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=nodepartitionings,verbs=get;list;watch;create;update;patch;delete

// planController takes all plans in one pass, since which nodes one gets depends on the others.
type planController struct {
	client    client.Client
	recorder  events.EventRecorder
	inspector *inspect.Inspector
}

// world is what a pass over the plans knows, by name.
type world struct {
	nodes    map[string]*corev1.Node
	profiles map[string]*infra.PartitioningProfile
	parts    map[string]*infra.NodePartitioning
	owners   map[string]string
}

func (c *planController) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var plans infra.PartitioningPlanList
	if err := c.client.List(ctx, &plans); err != nil || len(plans.Items) == 0 {
		return reconcile.Result{}, err
	}
	var (
		nodes    corev1.NodeList
		profiles infra.PartitioningProfileList
		parts    infra.NodePartitioningList
	)
	for _, list := range []client.ObjectList{&nodes, &profiles, &parts} {
		if err := c.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return reconcile.Result{}, err
		}
	}
	selections, owners := selectNodes(plans.Items, nodes.Items, c.inspector)
	w := world{nodes: byName(nodes.Items), profiles: byName(profiles.Items), parts: byName(parts.Items), owners: owners}

	var failures []error
	var result reconcile.Result
	for _, s := range selections {
		if err := c.reconcile(ctx, w, s); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			result.RequeueAfter = planBatch
		} else if err != nil {
			failures = append(failures, fmt.Errorf("plan %s: %w", s.plan.Name, err))
		}
	}
	if len(failures) > 0 {
		return reconcile.Result{}, errors.Join(failures...)
	}
	return result, nil
}

// reconcile writes the status last: nodes start only once it shows the plan's generation.
func (c *planController) reconcile(ctx context.Context, w world, s selection) error {
	existing := map[string]*infra.NodePartitioning{}
	for _, part := range w.parts {
		if metav1.IsControlledBy(part, s.plan) {
			existing[part.Spec.NodeName] = part
		}
	}
	names := slices.Concat(slices.Collect(maps.Keys(existing)), slices.Collect(maps.Keys(s.wanted)))
	slices.Sort(names)

	t := tally{}
	for _, name := range slices.Compact(names) {
		part, wanted := existing[name], w.specFor(s, name, existing[name])
		var err error
		switch w.verdict(s, name, part, wanted) {
		case keep:
			t.count(part)
		case await:
			t.Pending++
		case create:
			t.Pending++
			err = client.IgnoreAlreadyExists(c.client.Create(ctx, w.newPart(s.plan, *wanted)))
		case update:
			t.Pending++
			updated := part.DeepCopy()
			updated.Spec = *wanted
			err = c.client.Update(ctx, updated)
		case force:
			t.count(part)
			updated := part.DeepCopy()
			updated.Spec.Drain.Force = s.plan.Spec.Drain.Force
			err = c.client.Update(ctx, updated)
		case replace:
			t.Pending++
			fallthrough
		case drop:
			err = c.client.Delete(ctx, part, client.Preconditions{UID: &part.UID, ResourceVersion: &part.ResourceVersion})
		}
		if err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
	}
	return c.saveStatus(ctx, w, s, t)
}

// specFor returns nil if the plan does not want the node, or its profile is missing and there is no copy.
func (w world) specFor(s selection, name string, part *infra.NodePartitioning) *infra.NodeSpec {
	a, wanted := s.wanted[name]
	if !wanted {
		return nil
	}
	spec := &infra.NodeSpec{
		PlanRef: infra.Reference{Name: s.plan.Name}, NodeName: name, NodeUID: a.node.UID,
		DryRun: s.plan.Spec.DryRun, ProfileRef: a.rule.ProfileRef, Patience: s.plan.Spec.Patience, OnFailure: s.plan.Spec.OnFailure,
	}
	switch ref := a.rule.ProfileRef; {
	case ref == nil:
		spec.Profile = *a.rule.Profile
	case w.profiles[ref.Name] != nil:
		spec.Profile = w.profiles[ref.Name].Spec
	case part != nil && equality.Semantic.DeepEqual(part.Spec.ProfileRef, ref):
		spec.Profile = part.Spec.Profile
	default:
		return nil
	}
	spec.DesiredHash = hashOf(spec.Profile)
	return spec.DeepCopy()
}

type verdict int

const (
	keep verdict = iota
	// await counts a node that has no NodePartitioning of its own yet.
	await
	create
	update
	// force passes drain.force on to a node that is draining, the one edit that a started node takes.
	force
	// replace deletes a NodePartitioning that will be made again, and drop one that will not.
	replace
	drop
)

func (w world) verdict(s selection, name string, part *infra.NodePartitioning, wanted *infra.NodeSpec) verdict {
	_, selected := s.wanted[name]
	switch {
	case part == nil && wanted == nil:
		return await
	case part == nil:
		return create
	case part.Status.Phase == infra.NodeDraining && part.Spec.Drain.Force != s.plan.Spec.Drain.Force:
		return force
	case part.Status.Phase.Active() || rollingBack(part) || s.invalid != "":
		return keep
	case part.DeletionTimestamp != nil:
		return await
	case !selected && w.stillReports(s, part):
		return keep
	case !selected:
		return drop
	case wanted == nil && open(part):
		return replace
	case wanted == nil:
		return await
	case open(part) && wanted.NodeUID == part.Spec.NodeUID:
		if equality.Semantic.DeepEqual(*wanted, part.Spec) {
			return keep
		}
		return update
	}
	// An edit to a referenced profile does not re-partition. Another reference, or another inline profile, does.
	sameProfile := equality.Semantic.DeepEqual(wanted.ProfileRef, part.Spec.ProfileRef) && (wanted.ProfileRef != nil || wanted.DesiredHash == part.Spec.DesiredHash)
	if sameProfile && wanted.NodeUID == part.Spec.NodeUID {
		return keep
	}
	return replace
}

// stillReports says whether a result has to stay in sight although the plan no longer selects its node.
func (w world) stillReports(s selection, part *infra.NodePartitioning) bool {
	node := w.nodes[part.Spec.NodeName]
	if owner, owned := w.owners[part.Spec.NodeName]; part.Spec.DryRun || owned && owner != s.plan.Name {
		return false
	}
	if part.Status.Phase == infra.NodeSucceeded {
		return node != nil && node.UID == part.Spec.NodeUID && slices.ContainsFunc(s.plan.Spec.Rules, func(rule infra.Rule) bool { return outgrew(node, rule) })
	}
	h, held := holdOn(node)
	return part.Status.Phase == infra.NodeFailed && (held && (h.Run == part.UID || h.Run == "") || node == nil && conditionOf(part, infra.ConditionReady).Reason == reasonNodeDeleted)
}

func (w world) newPart(plan *infra.PartitioningPlan, spec infra.NodeSpec) *infra.NodePartitioning {
	name := plan.Name + "-" + spec.NodeName
	// Plan a with node b-c has the same name as plan a-b with node c.
	if other := w.parts[name]; len(name) > validation.DNS1123SubdomainMaxLength || other != nil && other.Spec.PlanRef != spec.PlanRef {
		name = strings.TrimRight(fmt.Sprintf("%.200s", name), ".-") + "-" + shortHash(plan.Name+"/"+spec.NodeName)
	}
	return &infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{keys.Plan: plan.Name},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(plan, infra.GroupVersion.WithKind("PartitioningPlan"))},
		},
		Spec: spec,
	}
}

func byName[T any, P interface {
	*T
	metav1.Object
}](objects []T) map[string]*T {
	named := make(map[string]*T, len(objects))
	for i := range objects {
		named[P(&objects[i]).GetName()] = &objects[i]
	}
	return named
}
