package flavors

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
)

// batchFor is how long a pass waits for more changes, so that a burst of nodes costs few passes.
const batchFor = 200 * time.Millisecond

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// requestPass schedules a pass of the flavor controller over the whole cluster. It always uses the same key, so that
// passes never overlap.
func requestPass(queue requestQueue) {
	queue.AddAfter(reconcile.Request{NamespacedName: types.NamespacedName{Name: "cluster"}}, batchFor)
}

// passWhen returns a handler that requests a pass when an object is created or deleted, or when changed is true for an update.
func passWhen[T client.Object](changed func(before, after T) bool) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, queue requestQueue) { requestPass(queue) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, queue requestQueue) { requestPass(queue) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue requestQueue) {
			// A watch that was broken for a while shows a replaced object as an update.
			if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || changed(e.ObjectOld.(T), e.ObjectNew.(T)) {
				requestPass(queue)
			}
		},
	}
}

// annotationsRead are the annotations of a node that the flavor controller reads or writes.
var annotationsRead = []string{keys.Problem, keys.Degraded, keys.Applied, keys.Claimable, keys.Verified, inspect.HAMiAnnotation}

// nodeChanged reports whether a node changed in anything that the flavor controller reads or writes. A heartbeat does not count.
func nodeChanged(before, after *corev1.Node) bool {
	annotationChanged := func(key string) bool { return before.Annotations[key] != after.Annotations[key] }
	return !maps.Equal(before.Labels, after.Labels) ||
		hasTaint(before.Spec.Taints, keys.TaintGPU) != hasTaint(after.Spec.Taints, keys.TaintGPU) ||
		slices.ContainsFunc(annotationsRead, annotationChanged) ||
		countsTowardsQuota(before) != countsTowardsQuota(after) || frozen(before) != frozen(after) ||
		!maps.EqualFunc(before.Status.Capacity, after.Status.Capacity, resource.Quantity.Equal) ||
		!maps.EqualFunc(before.Status.Allocatable, after.Status.Allocatable, resource.Quantity.Equal)
}

// queueChanged reports whether a ClusterQueue changed in a way that needs a pass. It ignores the counts in the status,
// which change with every workload.
func queueChanged(before, after *kueue.ClusterQueue) bool {
	return before.Generation != after.Generation || Managed(before) != Managed(after) ||
		!maps.Equal(before.Annotations, after.Annotations) ||
		(Managed(after) || quota.Asks(after)) &&
			(statusIsCurrent(before) != statusIsCurrent(after) || !reservedFlavors(before).Equal(reservedFlavors(after)))
}

func resourceVersionChanged(before, after client.Object) bool {
	return before.GetResourceVersion() != after.GetResourceVersion()
}
