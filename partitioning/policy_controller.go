package partitioning

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=partitioningpolicies/status;partitioningpolicies/finalizers,verbs=update

// policyInterval is the least time between passes. A policy goes by clocks, so it looks at the caches and waits for no event.
const policyInterval = time.Second

// policyController takes all policies in one pass, since they share nodes and waiting work.
type policyController struct {
	resolver
	client    client.Client
	recorder  events.EventRecorder
	inventory func(context.Context) (*inventory.Snapshot, error)
	forecasts map[forecastKey]forecast
	// idleSince is by node. After a restart every node has to prove idle again.
	idleSince map[string]time.Time
	// unfit holds the nodes that failed a last check, for a while.
	unfit map[string]forecast
}

// cluster is what a pass over the policies knows.
type cluster struct {
	now      time.Time
	snapshot *inventory.Snapshot
	nodes    []corev1.Node
	profiles map[string]*infra.PartitioningProfile
	parts    []infra.NodePartitioning
	// devices are by flavor.
	devices map[string][]inspect.Devices
	// taken has the nodes of plans, and of the policies so far.
	taken sets.Set[string]
	// incoming has the nodes that are getting new devices, whoever gives them.
	incoming map[string][]inspect.Devices
}

func (c *policyController) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var policies infra.PartitioningPolicyList
	if err := c.client.List(ctx, &policies); err != nil || len(policies.Items) == 0 {
		clear(c.idleSince)
		return reconcile.Result{}, err
	}
	seen, err := c.observe(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	live := slices.DeleteFunc(policies.Items, func(policy infra.PartitioningPolicy) bool { return policy.DeletionTimestamp != nil })
	slices.SortFunc(live, func(a, b infra.PartitioningPolicy) int { return byAge(&a.ObjectMeta, &b.ObjectMeta) })
	passes := make([]*policyPass, len(live))
	for i := range live {
		passes[i] = c.newPass(ctx, seen, &live[i])
	}
	maps.DeleteFunc(c.idleSince, func(node string, _ time.Time) bool {
		return !slices.ContainsFunc(passes, func(p *policyPass) bool { return p.invalid == nil && p.byName[node] != nil })
	})
	maps.DeleteFunc(c.unfit, func(_ string, f forecast) bool { return seen.now.After(f.expires) })
	for _, p := range passes {
		if err := p.run(ctx); apierrors.IsConflict(err) {
			// It may have decided on devices that this pass does not count.
			break
		} else if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Following a policy", "policy", p.policy.Name)
		}
	}
	// Resting in proportion caps this at a twentieth of a core.
	return reconcile.Result{RequeueAfter: min(max(policyInterval, 19*time.Since(seen.now)), 30*policyInterval)}, nil
}

func (c *policyController) observe(ctx context.Context) (*cluster, error) {
	snapshot, err := c.inventory(ctx)
	if err != nil {
		return nil, err
	}
	var (
		started  = time.Now()
		plans    infra.PartitioningPlanList
		nodes    corev1.NodeList
		profiles infra.PartitioningProfileList
		parts    infra.NodePartitioningList
		shapes   kueue.ResourceFlavorList
	)
	for _, list := range []client.ObjectList{&plans, &nodes, &profiles, &parts, &shapes} {
		if err := c.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(nodes.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	_, owners := selectNodes(plans.Items, nodes.Items, c.inspector)
	seen := &cluster{
		now: started, snapshot: snapshot, nodes: nodes.Items, profiles: byName(profiles.Items), parts: parts.Items,
		devices: map[string][]inspect.Devices{}, taken: sets.KeySet(owners), incoming: map[string][]inspect.Devices{},
	}
	for i := range shapes.Items {
		if shape, ours := flavors.ShapeOf(&shapes.Items[i]); ours {
			seen.devices[shapes.Items[i].Name] = shape.Devices
		}
	}
	for i := range parts.Items {
		if part := &parts.Items[i]; len(part.Status.Devices) > 0 && isIncoming(part, started) {
			seen.incoming[part.Spec.NodeName] = seen.actual(inspect.FromAPI(part.Status.Devices))
		}
	}
	return seen, nil
}

// isIncoming stays true for a little after a success, since the snapshot may not show the node's return yet.
func isIncoming(part *infra.NodePartitioning, now time.Time) bool {
	const snapshotLag = 15 * time.Second
	ended := part.Status.CompletionTime
	return part.Status.Phase.Active() && !rollingBack(part) ||
		part.Status.Phase == infra.NodeSucceeded && !part.Spec.DryRun && ended != nil && now.Sub(ended.Time) < snapshotLag
}
