package partitioning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

const (
	// planBatch is how long a pass over the plans waits for more changes.
	planBatch = 50 * time.Millisecond
	// dryRunBatch is longer, since a dry run asks the API server about every pod.
	dryRunBatch = 5 * time.Second
	nodeWorkers = 4
	maxBackoff  = 10 * time.Second
)

// The cache's indexes.
const (
	byNode    = "node"
	byWaiting = "waiting"
	byPlan    = "plan"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the controllers to a manager. Pods in ownNamespace are never drained.
func Setup(ctx context.Context, mgr ctrl.Manager, s settings.Settings, inv *inventory.Inventory, ownNamespace string) error {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	recorder := mgr.GetEventRecorder("kaiwo")
	resolver, err := newResolver(mgr.GetClient(), mgr.GetAPIReader(), s)
	if err != nil {
		return err
	}
	options := func(workers int) controller.Options {
		return controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](conflictDelay, maxBackoff),
			// With several workers, the priority queue of controller-runtime 0.23 can deadlock as it shuts down.
			UsePriorityQueue: new(false),
		}
	}
	noHeartbeats := builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})

	onePass := onAnyEvent(func(_ context.Context, _ client.Object, queue workQueue) {
		queue.AddAfter(requestFor("all"), planBatch)
	})
	plansErr := builder.ControllerManagedBy(mgr).Named("partitioning-plans").WithOptions(options(1)).
		Watches(&infra.PartitioningPlan{}, onePass).
		Watches(&infra.PartitioningProfile{}, onePass).
		Watches(&infra.NodePartitioning{}, onePass).
		Watches(&corev1.Node{}, onePass, noHeartbeats).
		Complete(&planController{client: mgr.GetClient(), recorder: recorder, inspector: resolver.inspector})

	policiesErr := builder.ControllerManagedBy(mgr).Named("partitioning-policies").WithOptions(options(1)).
		Watches(&infra.PartitioningPolicy{}, onePass).
		Complete(&policyController{
			resolver: resolver, client: mgr.GetClient(), recorder: recorder, inventory: inv.Snapshot,
			forecasts: map[forecastKey]forecast{}, idleSince: map[string]time.Time{}, unfit: map[string]forecast{},
		})

	c := &nodeController{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: recorder,
		resolver: resolver, excluded: s.Excluded(), ownNamespace: ownNamespace,
	}
	waiting := onAnyEvent(c.wakeWaiting)
	nodesErr := builder.ControllerManagedBy(mgr).Named("partitioning-nodes").WithOptions(options(nodeWorkers)).
		Watches(&infra.NodePartitioning{}, onAnyEvent(func(ctx context.Context, object client.Object, queue workQueue) {
			if part, ok := object.(*infra.NodePartitioning); ok {
				queue.Add(requestFor(part.Spec.NodeName))
				if part.Status.Phase == infra.NodeFailed {
					c.wakeWaiting(ctx, part, queue)
				}
			}
		})).
		Watches(&corev1.Node{}, onAnyEvent(func(ctx context.Context, node client.Object, queue workQueue) {
			if c.concerns(ctx, node) {
				queue.Add(requestFor(node.GetName()))
			}
			c.wakeWaiting(ctx, node, queue)
		}), noHeartbeats).
		Watches(&corev1.Pod{}, onAnyEvent(c.wakeNodeOfPod)).
		Watches(&corev1.Event{}, onAnyEvent(func(_ context.Context, object client.Object, queue workQueue) {
			if report, ok := object.(*corev1.Event); ok && report.Source.Host != "" {
				queue.Add(requestFor(report.Source.Host))
			}
		})).
		Watches(&infra.PartitioningPlan{}, waiting).
		Watches(&policyv1.PodDisruptionBudget{}, waiting).
		Watches(&appsv1.DaemonSet{}, waiting, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(c)
	return errors.Join(plansErr, policiesErr, nodesErr)
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		index(ctx, indexer, &corev1.Pod{}, driver.ByNode, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		index(ctx, indexer, &corev1.Pod{}, byWork, func(pod *corev1.Pod) string { return onlyIf(isWork(pod), pod.Spec.NodeName) }),
		indexer.IndexField(ctx, &kueue.Workload{}, byWork, assignedHosts),
		index(ctx, indexer, &infra.NodePartitioning{}, byRollback, func(part *infra.NodePartitioning) string { return onlyIf(turnedBack(part), part.Spec.PlanRef.Name) }),
		index(ctx, indexer, &corev1.Node{}, byPlan, func(node *corev1.Node) string { return node.Labels[keys.Plan] }),
		index(ctx, indexer, &infra.NodePartitioning{}, byNode, func(part *infra.NodePartitioning) string { return part.Spec.NodeName }),
		index(ctx, indexer, &infra.NodePartitioning{}, byWaiting, func(part *infra.NodePartitioning) string {
			return onlyIf(part.Status.Phase == infra.NodePending || part.Status.Phase == infra.NodeDraining || part.Spec.DryRun, "true")
		}),
	)
}

func onlyIf(wanted bool, value string) string {
	if wanted {
		return value
	}
	return ""
}

// index leaves out the objects whose value is empty.
func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, kind T, name string, value func(T) string) error {
	return indexer.IndexField(ctx, kind, name, func(object client.Object) []string {
		if typed, ok := object.(T); ok && value(typed) != "" {
			return []string{value(typed)}
		}
		return nil
	})
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

func onAnyEvent(react func(context.Context, client.Object, workQueue)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue workQueue) { react(ctx, e.Object, queue) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue workQueue) { react(ctx, e.ObjectNew, queue) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue workQueue) { react(ctx, e.Object, queue) },
	}
}

func nodeChanged(e event.UpdateEvent) bool {
	before, _ := e.ObjectOld.(*corev1.Node)
	after, _ := e.ObjectNew.(*corev1.Node)
	return before.UID != after.UID || flavors.Usable(before) != flavors.Usable(after) ||
		!maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		!equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable) ||
		!equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity)
}

// concerns spares a pass over the many nodes that no plan has selected.
func (c *nodeController) concerns(ctx context.Context, object client.Object) bool {
	node, _ := object.(*corev1.Node)
	_, held := holdOn(node)
	var parts infra.NodePartitioningList
	return held || c.client.List(ctx, &parts, client.MatchingFields{byNode: node.Name}, client.UnsafeDisableDeepCopy) != nil || len(parts.Items) > 0
}

func (c *nodeController) wakeNodeOfPod(ctx context.Context, object client.Object, queue workQueue) {
	pod, ok := object.(*corev1.Pod)
	var parts infra.NodePartitioningList
	if !ok || c.client.List(ctx, &parts, client.MatchingFields{byNode: pod.Spec.NodeName}, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	if slices.ContainsFunc(parts.Items, func(part infra.NodePartitioning) bool { return part.Status.Phase.Active() || open(&part) }) {
		queue.Add(requestFor(pod.Spec.NodeName))
	}
}

// wakeWaiting queues the nodes that wait for something beyond themselves: a slot, a budget, or another node.
// It gathers changes first, so that a burst of them lists those nodes once.
func (c *nodeController) wakeWaiting(ctx context.Context, _ client.Object, queue workQueue) {
	if !c.waking.CompareAndSwap(false, true) {
		return
	}
	ctx = context.WithoutCancel(ctx) // A handler's context ends with its event.
	time.AfterFunc(planBatch, func() {
		c.waking.Store(false)
		var parts infra.NodePartitioningList
		if c.client.List(ctx, &parts, client.MatchingFields{byWaiting: "true"}, client.UnsafeDisableDeepCopy) != nil {
			return // The manager is stopping.
		}
		slices.SortFunc(parts.Items, func(a, b infra.NodePartitioning) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
		for _, part := range parts.Items {
			if part.Spec.DryRun {
				queue.AddAfter(requestFor(part.Spec.NodeName), dryRunBatch)
			} else {
				queue.Add(requestFor(part.Spec.NodeName))
			}
		}
	})
}
