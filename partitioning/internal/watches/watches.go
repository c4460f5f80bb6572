// Package watches connects the partitioning controllers to the cache: their event handlers, work queue options and indexes.
package watches

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

const (
	// BatchDelay is how long a controller waits for more changes, so that a burst of them costs one pass.
	BatchDelay = 50 * time.Millisecond
	// RetryDelay is the first wait after a failed pass. It is short, since a node may be out of service meanwhile.
	RetryDelay    = 20 * time.Millisecond
	maxRetryDelay = 10 * time.Second
)

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options returns the options of a controller with so many workers.
func Options(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](RetryDelay, maxRetryDelay),
		// With several workers, the priority queue of controller-runtime 0.23 can deadlock as it shuts down.
		UsePriorityQueue: new(false),
	}
}

// Request returns the work queue's key for a cluster-scoped object.
func Request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

// OnAnyEvent returns a handler that calls react with each object that is created, updated or deleted.
func OnAnyEvent(react func(context.Context, client.Object, Queue)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue Queue) { react(ctx, e.Object, queue) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue Queue) { react(ctx, e.ObjectNew, queue) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue Queue) { react(ctx, e.Object, queue) },
	}
}

// OnePass returns the handler for a controller that reconciles all its objects in one pass, and so has a single key.
func OnePass() handler.EventHandler {
	return OnAnyEvent(func(_ context.Context, _ client.Object, queue Queue) { queue.AddAfter(Request("all"), BatchDelay) })
}

// OnePassAfter returns a source that asks for such a pass whenever a channel from next is closed.
func OnePassAfter(next func() <-chan struct{}) source.Source {
	return source.Func(func(ctx context.Context, queue Queue) error {
		go func() {
			for ctx.Err() == nil {
				closed := next()
				queue.AddAfter(Request("all"), BatchDelay)
				select {
				case <-closed:
				case <-ctx.Done():
				}
			}
		}()
		return nil
	})
}

// IgnoreHeartbeats drops the updates of a Node that change nothing that partitioning reads.
func IgnoreHeartbeats() builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})
}

func nodeChanged(e event.UpdateEvent) bool {
	before, _ := e.ObjectOld.(*corev1.Node)
	after, _ := e.ObjectNew.(*corev1.Node)
	return before.UID != after.UID || state.IsReady(before) != state.IsReady(after) || state.BootID(before) != state.BootID(after) ||
		!maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		!equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable) ||
		!equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity)
}

// Index adds a cache index with one value for each object. Objects whose value is empty are left out.
func Index[T client.Object](ctx context.Context, indexer client.FieldIndexer, kind T, name string, valueOf func(T) string) error {
	return indexer.IndexField(ctx, kind, name, func(object client.Object) []string {
		typed, _ := object.(T)
		if value := valueOf(typed); value != "" {
			return []string{value}
		}
		return nil
	})
}
