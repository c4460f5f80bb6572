// Package policy is the controller of PartitioningPolicies, which re-partition nodes so that pending Workloads can start.
//
// A pass predicts the devices that each profile would give each node, and asks the planner which nodes to change. It saves those
// decisions in the policy's status, and only then makes a NodePartitioning for each, so a crash never repeats or loses one.
package policy

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningpolicies/status;partitioningpolicies/finalizers,verbs=update

// A pass runs when something has changed, and when a time that the last one waited for has come.
const (
	// restFactor times what a pass spent computing is the least wait before the next, which limits the controller to a twentieth of a core.
	restFactor = 19
	// maxRest caps that wait, since a pass also takes long if the machine is busy with other things.
	maxRest = 5 * time.Second
	// retryAfter is the wait after a pass that failed.
	retryAfter = time.Second
)

// Controller reconciles all policies in one pass, since they share nodes and pending Workloads.
type Controller struct {
	Client   client.Client
	Reporter report.Reporter
	Resolver *profile.Resolver
	Clock    clock.PassiveClock
	Cordons  *occupancy.CordonCheck
	// Snapshot returns the latest inventory of devices and pending Workloads.
	Snapshot func(context.Context) (*inventory.Snapshot, error)
	// NextSnapshot returns a channel that is closed once there is a newer one.
	NextSnapshot func() <-chan struct{}

	// restUntil is when the next pass may start.
	restUntil   time.Time
	predictions map[predictionKey]prediction
	// idleSince is by node name. It is kept only in memory, so after a restart every node has to be idle for idleFor again.
	idleSince map[string]time.Time
	// unwantedSince has, by node name, since when no plan has called for the change of a node that is emptying.
	unwantedSince map[string]time.Time
	// passedOver has, by name, the nodes that turned out to differ from the rest of their flavor. They are left alone for a while.
	passedOver map[string]passedOver
}

// passedOver says why a node is left alone, and until when.
type passedOver struct {
	message string
	until   time.Time
}

// inputs are what one pass reads, for all policies. The objects share memory with the cache, and must not be changed.
type inputs struct {
	now time.Time
	// wake is the earliest time at which a decision may turn out otherwise, although nothing has changed.
	wake time.Time
	// waited is how long the pass has waited for the API server.
	waited   time.Duration
	snapshot *inventory.Snapshot
	// nodes are sorted by name.
	nodes    []corev1.Node
	profiles map[string]*infra.PartitioningProfile
	nps      []infra.NodePartitioning
	// flavorDevices has the devices on one node of each generated flavor.
	flavorDevices map[string][]inspect.Devices
	// taken has the nodes that belong to a plan, or to a policy that came earlier in this pass.
	taken sets.Set[string]
	// incoming has, by node name, the devices that a change under way will bring, whichever plan or policy started it.
	incoming map[string][]inspect.Devices
}

// wakeAt asks for another pass at a time, unless that is past.
func (in *inputs) wakeAt(moment time.Time) {
	if moment.After(in.now) && moment.Before(in.wake) {
		in.wake = moment
	}
}

// Setup adds the controller to a manager.
func (c *Controller) Setup(mgr ctrl.Manager) error {
	c.predictions, c.passedOver = map[predictionKey]prediction{}, map[string]passedOver{}
	c.idleSince, c.unwantedSince = map[string]time.Time{}, map[string]time.Time{}
	return builder.ControllerManagedBy(mgr).Named("partitioning-policies").WithOptions(watches.Options(1)).
		Watches(&infra.PartitioningPolicy{}, watches.OnePass()).
		Watches(&infra.PartitioningPlan{}, watches.OnePass()).
		Watches(&infra.PartitioningProfile{}, watches.OnePass()).
		Watches(&infra.NodePartitioning{}, watches.OnePass()).
		Watches(&corev1.Node{}, watches.OnePass(), watches.IgnoreHeartbeats()).
		// The snapshot follows pods, Workloads, flavors and queues, and lags behind them.
		WatchesRawSource(watches.OnePassAfter(c.NextSnapshot)).
		Complete(c)
}

// Reconcile makes one pass over all policies, the oldest first.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if left := c.restUntil.Sub(c.Clock.Now()); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	var list infra.PartitioningPolicyList
	if err := c.Client.List(ctx, &list); err != nil || len(list.Items) == 0 {
		clear(c.idleSince)
		clear(c.unwantedSince)
		return reconcile.Result{}, err
	}
	in, err := c.readInputs(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	policies := slices.DeleteFunc(list.Items, func(policy infra.PartitioningPolicy) bool { return policy.DeletionTimestamp != nil })
	slices.SortFunc(policies, func(a, b infra.PartitioningPolicy) int { return selection.OldestFirst(&a.ObjectMeta, &b.ObjectMeta) })
	// Every policy's earlier decisions must be counted as incoming before any policy makes new ones.
	passes := make([]*pass, len(policies))
	for i := range policies {
		passes[i] = c.newPass(ctx, in, &policies[i])
	}
	c.forgetOtherNodes(in, passes)
	if err := decide(ctx, passes); err != nil {
		return reconcile.Result{}, err
	}
	for _, p := range passes {
		err := p.save(ctx)
		if err != nil {
			in.wakeAt(in.now.Add(retryAfter))
		}
		if apierrors.IsConflict(err) {
			// The policy's real status may have decisions that this pass has not counted, so the younger policies wait too.
			break
		} else if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Following a policy", "policy", p.policy.Name)
		}
	}
	for _, cached := range c.predictions {
		in.wakeAt(cached.expires)
	}
	now := c.Clock.Now()
	c.restUntil = now.Add(min(restFactor*(now.Sub(in.now)-in.waited), maxRest))
	return reconcile.Result{RequeueAfter: max(in.wake.Sub(now), 0) + time.Millisecond}, nil
}

// forgetOtherNodes drops what is remembered of nodes to which it no longer applies.
func (c *Controller) forgetOtherNodes(in *inputs, passes []*pass) {
	// Only a valid policy watches its nodes for work, so the idle time of any other node is unknown and starts again.
	maps.DeleteFunc(c.idleSince, func(node string, _ time.Time) bool {
		return !slices.ContainsFunc(passes, func(p *pass) bool { return p.invalid == nil && p.memberByName[node] != nil })
	})
	maps.DeleteFunc(c.unwantedSince, func(node string, _ time.Time) bool {
		isEmptying := func(p *pass) bool { return p.memberByName[node] != nil && p.memberByName[node].emptying != nil }
		return !slices.ContainsFunc(passes, isEmptying)
	})
	maps.DeleteFunc(c.passedOver, func(_ string, node passedOver) bool {
		in.wakeAt(node.until)
		return in.now.After(node.until)
	})
}

func (c *Controller) readInputs(ctx context.Context) (*inputs, error) {
	snapshot, err := c.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	var (
		now             = c.Clock.Now()
		plans           infra.PartitioningPlanList
		nodes           corev1.NodeList
		profiles        infra.PartitioningProfileList
		nps             infra.NodePartitioningList
		resourceFlavors kueue.ResourceFlavorList
	)
	for _, list := range []client.ObjectList{&plans, &nodes, &profiles, &nps, &resourceFlavors} {
		if err := c.Client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(nodes.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	_, owners := selection.Assign(plans.Items, nodes.Items, c.Resolver.Inspector)
	in := &inputs{
		now: now, wake: now.Add(predictionLifetime), snapshot: snapshot,
		nodes: nodes.Items, profiles: state.ByName(profiles.Items), nps: nps.Items,
		flavorDevices: map[string][]inspect.Devices{}, taken: sets.KeySet(owners), incoming: map[string][]inspect.Devices{},
	}
	for i := range resourceFlavors.Items {
		if shape, ours := flavors.ShapeOf(&resourceFlavors.Items[i]); ours {
			in.flavorDevices[resourceFlavors.Items[i].Name] = shape.Devices
		}
	}
	for i := range nps.Items {
		if np := &nps.Items[i]; len(np.Status.Devices) > 0 && in.bringsDevices(np) {
			in.incoming[np.Spec.NodeName] = in.withRealSizes(inspect.FromAPI(np.Status.Devices))
		}
	}
	return in, nil
}

// bringsDevices says whether a NodePartitioning's devices count as on their way.
// They still do just after its success, since the snapshot may not show the node back in service yet.
func (in *inputs) bringsDevices(np *infra.NodePartitioning) bool {
	const snapshotLag = 15 * time.Second
	if ended := np.Status.CompletionTime; np.Status.Phase == infra.NodeSucceeded && !np.Spec.DryRun && ended != nil {
		in.wakeAt(ended.Add(snapshotLag))
		return in.now.Sub(ended.Time) < snapshotLag
	}
	return np.Status.Phase.Active() && !state.RollingBack(np) && !state.Emptying(np)
}
