// Package plan is the controller of PartitioningPlans. It keeps one NodePartitioning for each node that a plan selects,
// and sums their phases up in the plan's status. It never touches a node.
package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningplans;partitioningprofiles,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningplans/finalizers;partitioningplans/status,verbs=update
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=nodepartitionings,verbs=get;list;watch;create;update;patch;delete

// Controller reconciles all plans in one pass, since the nodes that one gets depend on the others.
type Controller struct {
	// Client reads from the cache, and Live from the API server.
	Client    client.Client
	Live      client.Reader
	Reporter  report.Reporter
	Inspector *inspect.Inspector
}

// inputs are the objects that one pass reads, by name. They share memory with the cache, and must not be changed.
type inputs struct {
	nodes    map[string]*corev1.Node
	profiles map[string]*infra.PartitioningProfile
	nps      map[string]*infra.NodePartitioning
	// owners has the name of each node's plan.
	owners map[string]string
}

// Setup adds the controller to a manager.
func (c *Controller) Setup(mgr ctrl.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("partitioning-plans").WithOptions(watches.Options(1)).
		Watches(&infra.PartitioningPlan{}, watches.OnePass()).
		Watches(&infra.PartitioningProfile{}, watches.OnePass()).
		Watches(&infra.NodePartitioning{}, watches.OnePass()).
		Watches(&corev1.Node{}, watches.OnePass(), watches.IgnoreHeartbeats()).
		Complete(c)
}

// Reconcile makes one pass over all plans.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var plans infra.PartitioningPlanList
	if err := c.Client.List(ctx, &plans); err != nil || len(plans.Items) == 0 {
		return reconcile.Result{}, err
	}
	var (
		nodes    corev1.NodeList
		profiles infra.PartitioningProfileList
		nps      infra.NodePartitioningList
	)
	for _, list := range []client.ObjectList{&nodes, &profiles, &nps} {
		if err := c.Client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return reconcile.Result{}, err
		}
	}
	selections, owners := selection.Assign(plans.Items, nodes.Items, c.Inspector)
	in := inputs{nodes: state.ByName(nodes.Items), profiles: state.ByName(profiles.Items), nps: state.ByName(nps.Items), owners: owners}

	var failures []error
	var result reconcile.Result
	for _, s := range selections {
		if err := c.reconcilePlan(ctx, in, s); isStale(err) {
			result.RequeueAfter = watches.BatchDelay
		} else if err != nil {
			failures = append(failures, fmt.Errorf("plan %s: %w", s.Plan.Name, err))
		}
	}
	if len(failures) > 0 {
		return reconcile.Result{}, errors.Join(failures...)
	}
	return result, nil
}

// isStale says whether a write failed only because the cache was behind.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

// reconcilePlan brings a plan's NodePartitionings up to date, and writes its status last.
// If the API server refuses the write for one node, the other nodes still get theirs, and the status names the refusal.
func (c *Controller) reconcilePlan(ctx context.Context, in inputs, s selection.Selection) error {
	existing, err := c.ownedBy(ctx, in, s.Plan)
	if err != nil {
		return err
	}
	names := slices.Concat(slices.Collect(maps.Keys(existing)), slices.Collect(maps.Keys(s.Matches)))
	slices.Sort(names)

	var t tally
	for _, name := range slices.Compact(names) {
		np := existing[name]
		wanted := in.wantedSpec(s, name, np)
		next := in.actionFor(s, name, np, wanted)
		if next == keep || next == adopt || next == updateForce {
			t.count(np)
		} else if next != remove {
			t.Pending++
		}
		err := c.carryOut(ctx, in, s.Plan, next, np, wanted)
		if isStale(err) {
			return err
		}
		if err != nil {
			t.refusals = append(t.refusals, fmt.Errorf("node %s: %w", name, err))
		}
		// A node that has not started could do so with the old spec, if its write failed or if it is only being adopted.
		t.outdated = t.outdated || np != nil && state.NotStarted(np) && (err != nil || next == adopt)
	}
	if err := c.saveStatus(ctx, in, s, t); err != nil {
		return err
	}
	return errors.Join(t.refusals...)
}

// carryOut makes the write that an action calls for, if any.
func (c *Controller) carryOut(
	ctx context.Context, in inputs, plan *infra.PartitioningPlan, next action, np *infra.NodePartitioning, wanted *infra.NodeSpec,
) error {
	switch next {
	case create:
		return client.IgnoreAlreadyExists(c.Client.Create(ctx, in.newNodePartitioning(plan, *wanted)))
	case adopt:
		adopted := np.DeepCopy()
		adopted.OwnerReferences = append(adopted.OwnerReferences, ownerReference(plan))
		return c.Client.Update(ctx, adopted)
	case update:
		updated := np.DeepCopy()
		updated.Spec = *wanted
		return c.Client.Update(ctx, updated)
	case updateForce:
		updated := np.DeepCopy()
		updated.Spec.Drain.Force = plan.Spec.Drain.Force
		return c.Client.Update(ctx, updated)
	case replace, remove:
		return c.Client.Delete(ctx, np, client.Preconditions{UID: &np.UID, ResourceVersion: &np.ResourceVersion})
	default:
		return nil
	}
}

// ownedBy returns a plan's NodePartitionings by node name. These include the orphans that an earlier plan
// of its name left behind when it was deleted with --cascade=orphan, which this one adopts.
func (c *Controller) ownedBy(ctx context.Context, in inputs, plan *infra.PartitioningPlan) (map[string]*infra.NodePartitioning, error) {
	owned := map[string]*infra.NodePartitioning{}
	for _, np := range in.nps {
		if metav1.IsControlledBy(np, plan) {
			owned[np.Spec.NodeName] = np
		} else if madeFor(np, plan) && metav1.GetControllerOf(np) == nil && np.DeletionTimestamp == nil {
			// The cache may show the orphan before it shows that this very plan is the one being deleted.
			var live infra.PartitioningPlan
			if err := c.Live.Get(ctx, client.ObjectKeyFromObject(plan), &live); err != nil {
				return nil, err
			}
			if live.UID != plan.UID || live.DeletionTimestamp != nil {
				plans := schema.GroupResource{Resource: "partitioningplans"}
				return nil, apierrors.NewConflict(plans, plan.Name, errors.New("the cache is behind"))
			}
			owned[np.Spec.NodeName] = np
		}
	}
	return owned, nil
}
