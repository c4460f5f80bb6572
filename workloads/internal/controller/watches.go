package controller

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlevent "sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

type (
	workQueue    = workqueue.TypedRateLimitingInterface[key]
	eventHandler = handler.TypedEventHandler[client.Object, key]
)

// onNamesake queues the parent of a type that has an object's namespace and name.
func onNamesake(typ parent.Type) eventHandler {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []key {
		return []key{{client.ObjectKeyFromObject(object), typ}}
	})
}

// onLabelled queues the parent that an object's labels name.
func onLabelled() eventHandler {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []key { return labelledParent(object) })
}

// onParent queues a parent. If that was deleted, it also gives back the devices that were reserved for it.
func (c *controller) onParent(typ parent.Type) eventHandler {
	return withDeletions(onNamesake(typ), func(e ctrlevent.DeleteEvent) { c.Inventory.Withdraw(string(e.Object.GetUID())) })
}

// onChild queues a child's parent, and remembers the last state of a KaiwoJob's child that was deleted.
func (c *controller) onChild(kind child.Kind) eventHandler {
	return withDeletions(onNamesake(kind.Parent), func(e ctrlevent.DeleteEvent) {
		// After a gap in the watch, the last state that is known is final only if it is finished.
		if last := kind.Wrap(e.Object).Observe(); kind.Parent == parent.Job && (!e.DeleteStateUnknown || last.Outcome != "") {
			c.deleted.set(key{client.ObjectKeyFromObject(e.Object), kind.Parent}, deletedChild{
				uid: e.Object.GetUID(), created: e.Object.GetCreationTimestamp(), last: &last,
			})
		}
	})
}

// withDeletions adds a step before a handler's own for deletions.
func withDeletions(enqueue eventHandler, onDelete func(ctrlevent.DeleteEvent)) eventHandler {
	return handler.TypedFuncs[client.Object, key]{
		CreateFunc: enqueue.Create,
		UpdateFunc: enqueue.Update,
		DeleteFunc: func(ctx context.Context, e ctrlevent.DeleteEvent, queue workQueue) {
			onDelete(e)
			enqueue.Delete(ctx, e, queue)
		},
	}
}

// parentOfPod finds a pod's parent by its labels. It also notes if the pod was evicted.
func (c *controller) parentOfPod(_ context.Context, object client.Object) []key {
	parents := labelledParent(object)
	if pod, ok := object.(*corev1.Pod); ok && len(parents) > 0 {
		c.noteDisruption(parents[0], pod)
	}
	return parents
}

func labelledParent(object client.Object) []key {
	typ := parent.Type(object.GetLabels()[keys.Type])
	if typ != parent.Job && typ != parent.Service {
		return nil
	}
	return []key{{types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[keys.Name]}, typ}}
}

// parentOfWorkload finds the parent behind a Kueue Workload, which is a standby, or belongs to a child or to one of a child's pods.
func (c *controller) parentOfWorkload(ctx context.Context, workload client.Object) []key {
	if workload.GetLabels()[keys.Standby] != "" {
		return labelledParent(workload)
	}
	owner := metav1.GetControllerOf(workload)
	if owner == nil {
		return nil
	}
	name := types.NamespacedName{Namespace: workload.GetNamespace(), Name: owner.Name}
	if owner.Kind != "Pod" {
		return []key{{name, parent.Job}, {name, parent.Service}}
	}
	var pod corev1.Pod
	if c.Client.Get(ctx, name, &pod, client.UnsafeDisableDeepCopy) != nil {
		return nil // The pod's own event queues the parent.
	}
	parents := labelledParent(&pod)
	c.notePodPreemption(parents, workload)
	return parents
}

// lateWatches starts the watch on one of KubeRay's kinds when a parent first needs it, so that KubeRay can be absent, or be installed
// while Kaiwo runs.
type lateWatches struct {
	mapper meta.RESTMapper
	start  func(child.Kind) error

	lock    sync.Mutex
	started map[schema.GroupVersionKind]bool
}

// ensure says whether the cluster has a kind, which is watched from then on.
func (l *lateWatches) ensure(kind child.Kind) (installed bool, err error) {
	l.lock.Lock()
	defer l.lock.Unlock()
	gvk := kind.New().GVK()
	if !kind.OnRay || l.started[gvk] {
		return true, nil
	}
	if _, err := l.mapper.RESTMapping(gvk.GroupKind(), gvk.Version); meta.IsNoMatchError(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("looking for the kind %s: %w", gvk.Kind, err)
	}
	if err := l.start(kind); err != nil {
		return false, fmt.Errorf("watching the kind %s: %w", gvk.Kind, err)
	}
	l.started[gvk] = true
	return true, nil
}
