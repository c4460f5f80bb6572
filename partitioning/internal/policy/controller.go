// Package policy is the controller of PartitioningPolicies, which re-partition idle nodes so that pending Workloads can start.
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
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningpolicies/status;partitioningpolicies/finalizers,verbs=update

// The controller polls the cache, because most of what a policy waits for is the passing of time.
const (
	minInterval = time.Second
	maxInterval = 30 * time.Second
	// restFactor times the duration of a pass is the wait before the next, which limits the controller to a twentieth of a core.
	restFactor = 19
)

// Controller reconciles all policies in one pass, since they share nodes and pending Workloads.
type Controller struct {
	Client   client.Client
	Reporter report.Reporter
	Resolver *profile.Resolver
	Clock    clock.PassiveClock
	// Snapshot returns the latest inventory of devices and pending Workloads.
	Snapshot func(context.Context) (*inventory.Snapshot, error)

	predictions map[predictionKey]prediction
	// idleSince is by node name. It is kept only in memory, so after a restart every node has to be idle for idleFor again.
	idleSince map[string]time.Time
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
	now      time.Time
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

// Setup adds the controller to a manager.
func (c *Controller) Setup(mgr ctrl.Manager) error {
	c.predictions, c.idleSince, c.passedOver = map[predictionKey]prediction{}, map[string]time.Time{}, map[string]passedOver{}
	return builder.ControllerManagedBy(mgr).Named("partitioning-policies").WithOptions(watches.Options(1)).
		Watches(&infra.PartitioningPolicy{}, watches.OnePass()).
		Complete(c)
}

// Reconcile makes one pass over all policies, the oldest first.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var list infra.PartitioningPolicyList
	if err := c.Client.List(ctx, &list); err != nil || len(list.Items) == 0 {
		clear(c.idleSince)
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
	// Only a valid policy watches its nodes for work, so the idle time of any other node is unknown and starts again.
	maps.DeleteFunc(c.idleSince, func(node string, _ time.Time) bool {
		return !slices.ContainsFunc(passes, func(p *pass) bool { return p.invalid == nil && p.memberByName[node] != nil })
	})
	maps.DeleteFunc(c.passedOver, func(_ string, node passedOver) bool { return in.now.After(node.until) })
	for _, p := range passes {
		if err := p.run(ctx); apierrors.IsConflict(err) {
			// The policy's real status may have decisions that this pass has not counted, so the younger policies wait too.
			break
		} else if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Following a policy", "policy", p.policy.Name)
		}
	}
	return reconcile.Result{RequeueAfter: min(max(minInterval, restFactor*c.Clock.Since(in.now)), maxInterval)}, nil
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
		now: now, snapshot: snapshot, nodes: nodes.Items, profiles: state.ByName(profiles.Items), nps: nps.Items,
		flavorDevices: map[string][]inspect.Devices{}, taken: sets.KeySet(owners), incoming: map[string][]inspect.Devices{},
	}
	for i := range resourceFlavors.Items {
		if shape, ours := flavors.ShapeOf(&resourceFlavors.Items[i]); ours {
			in.flavorDevices[resourceFlavors.Items[i].Name] = shape.Devices
		}
	}
	for i := range nps.Items {
		if np := &nps.Items[i]; len(np.Status.Devices) > 0 && bringsDevices(np, now) {
			in.incoming[np.Spec.NodeName] = in.withRealSizes(inspect.FromAPI(np.Status.Devices))
		}
	}
	return in, nil
}

// bringsDevices says whether a NodePartitioning's devices count as on their way.
// They still do just after its success, since the snapshot may not show the node back in service yet.
func bringsDevices(np *infra.NodePartitioning, now time.Time) bool {
	const snapshotLag = 15 * time.Second
	ended := np.Status.CompletionTime
	return np.Status.Phase.Active() && !state.RollingBack(np) ||
		np.Status.Phase == infra.NodeSucceeded && !np.Spec.DryRun && ended != nil && now.Sub(ended.Time) < snapshotLag
}
