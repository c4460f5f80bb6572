package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches"
)

const (
	workers = 4
	// dryRunDelay spaces out the passes over a dry run, each of which asks the API server about every pod on the node.
	dryRunDelay = 5 * time.Second
)

// These are the controller's cache indexes.
const (
	// byNode indexes NodePartitionings by the name of their node.
	byNode = "node"
	// byWaiting has the value "true" for the NodePartitionings that may be waiting for something beyond their own node.
	byWaiting = "waiting"
	// byEmptying has the value "true" for those that wait for the work on their node to end.
	byEmptying = "emptying"
	// byRollback indexes the NodePartitionings whose rollback has started by the name of their plan.
	byRollback = "rollback"
	// byPlan indexes held Nodes by the name of their plan.
	byPlan = "plan"
)

// Setup adds the controller and its indexes to a manager.
func (c *Controller) Setup(ctx context.Context, mgr ctrl.Manager) error {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	wakeWaiting := watches.OnAnyEvent(c.wakeWaiting)
	return builder.ControllerManagedBy(mgr).Named("partitioning-nodes").WithOptions(watches.Options(workers)).
		Watches(&infra.NodePartitioning{}, watches.OnAnyEvent(c.onNodePartitioning)).
		Watches(&corev1.Node{}, watches.OnAnyEvent(c.onNode), watches.IgnoreHeartbeats()).
		Watches(&corev1.Pod{}, watches.OnAnyEvent(c.onPod)).
		Watches(&kueue.Workload{}, watches.OnAnyEvent(c.onWorkload)).
		Watches(&corev1.Event{}, watches.OnAnyEvent(onManagerResult)).
		Watches(&infra.PartitioningPlan{}, wakeWaiting).
		Watches(&policyv1.PodDisruptionBudget{}, wakeWaiting).
		Watches(&appsv1.DaemonSet{}, wakeWaiting, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(c)
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	kind := &infra.NodePartitioning{}
	return errors.Join(
		watches.Index(ctx, indexer, &corev1.Node{}, byPlan, func(node *corev1.Node) string { return node.Labels[keys.Plan] }),
		watches.Index(ctx, indexer, kind, byNode, func(np *infra.NodePartitioning) string { return np.Spec.NodeName }),
		watches.Index(ctx, indexer, kind, byRollback, func(np *infra.NodePartitioning) string {
			if state.RollbackStarted(np) {
				return np.Spec.PlanRef.Name
			}
			return ""
		}),
		watches.Index(ctx, indexer, kind, byEmptying, func(np *infra.NodePartitioning) string {
			if state.Emptying(np) {
				return "true"
			}
			return ""
		}),
		watches.Index(ctx, indexer, kind, byWaiting, func(np *infra.NodePartitioning) string {
			if np.Status.Phase == infra.NodePending || np.Status.Phase == infra.NodeDraining && !state.Emptying(np) || np.Spec.DryRun {
				return "true"
			}
			return ""
		}),
	)
}

// onNodePartitioning queues its node. A failure also wakes the waiting nodes, since it changes what they wait for.
func (c *Controller) onNodePartitioning(ctx context.Context, object client.Object, queue watches.Queue) {
	if np, ok := object.(*infra.NodePartitioning); ok {
		queue.Add(watches.Request(np.Spec.NodeName))
		if np.Status.Phase == infra.NodeFailed {
			c.wakeWaiting(ctx, np, queue)
		}
	}
}

// onNode queues a node only if it is held, was verified or has a NodePartitioning, which most nodes do not.
func (c *Controller) onNode(ctx context.Context, object client.Object, queue watches.Queue) {
	node, _ := object.(*corev1.Node)
	_, held := state.HoldOn(node)
	if nps, err := c.listCached(ctx, byNode, node.Name); held || node.Annotations[keys.Verified] != "" || err != nil || len(nps) > 0 {
		queue.Add(watches.Request(node.Name))
	}
	c.wakeWaiting(ctx, node, queue)
}

// onPod queues the pod's node, if that is being verified again or has a NodePartitioning that has not ended.
func (c *Controller) onPod(ctx context.Context, object client.Object, queue watches.Queue) {
	pod, _ := object.(*corev1.Pod)
	nps, _ := c.listCached(ctx, byNode, pod.Spec.NodeName) // It fails only while the manager stops.
	var node corev1.Node
	rechecking := driver.DaemonSetOf(pod) != "" &&
		c.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy) == nil &&
		state.VerifiedOn(&node).Rechecking()
	unfinished := func(np infra.NodePartitioning) bool { return np.Status.Phase.Active() || state.NotStarted(&np) }
	if rechecking || slices.ContainsFunc(nps, unfinished) {
		queue.Add(watches.Request(pod.Spec.NodeName))
	}
}

// onWorkload wakes the nodes that are emptying, since the Workload may have just been given one, or be the last thing that one waits for.
func (c *Controller) onWorkload(ctx context.Context, workload client.Object, queue watches.Queue) {
	emptying, _ := c.listCached(ctx, byEmptying, "true") // It fails only while the manager stops.
	for _, np := range emptying {
		var node corev1.Node
		if c.Client.Get(ctx, client.ObjectKey{Name: np.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy) != nil {
			continue
		}
		user, _ := occupancy.CachedUser(ctx, c.Client, &node, managers.OfNode(&node))
		if user == "" || slices.Contains(occupancy.AssignedHosts(workload), node.Labels[corev1.LabelHostname]) {
			queue.Add(watches.Request(node.Name))
		}
	}
}

// onManagerResult queues the node that an Event comes from. The cache has only the Events of managers.ResultEvents.
func onManagerResult(_ context.Context, object client.Object, queue watches.Queue) {
	if result, ok := object.(*corev1.Event); ok && result.Source.Host != "" {
		queue.Add(watches.Request(result.Source.Host))
	}
}

// wakeWaiting queues the nodes that wait for something beyond themselves: a slot, a PodDisruptionBudget or another node.
// It does so after a short delay, so that a burst of changes lists those nodes only once.
func (c *Controller) wakeWaiting(ctx context.Context, _ client.Object, queue watches.Queue) {
	if !c.wakeScheduled.CompareAndSwap(false, true) {
		return
	}
	ctx = context.WithoutCancel(ctx) // A handler's context ends with its event.
	c.Clock.AfterFunc(watches.BatchDelay, func() {
		c.wakeScheduled.Store(false)
		waiting, _ := c.listCached(ctx, byWaiting, "true") // It fails only while the manager stops.
		slices.SortFunc(waiting, func(a, b infra.NodePartitioning) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
		for _, np := range waiting {
			if np.Spec.DryRun {
				queue.AddAfter(watches.Request(np.Spec.NodeName), dryRunDelay)
			} else {
				queue.Add(watches.Request(np.Spec.NodeName))
			}
		}
	})
}

// listCached looks NodePartitionings up in an index. They share memory with the cache, and must not be changed.
func (c *Controller) listCached(ctx context.Context, index, value string) ([]infra.NodePartitioning, error) {
	var nps infra.NodePartitioningList
	err := c.Client.List(ctx, &nps, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	return nps.Items, err
}
