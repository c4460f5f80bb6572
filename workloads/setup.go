package workloads

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	controllerruntime "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/claims"
)

const workers = 8

type workQueue = workqueue.TypedRateLimitingInterface[key]

// CachedChildren keeps the Jobs and Deployments that are not ours out of the cache.
func CachedChildren() map[client.Object]cache.ByObject {
	hasRun, _ := labels.NewRequirement(keys.RunID, selection.Exists, nil) // The key is a valid constant.
	ours := cache.ByObject{Label: labels.NewSelector().Add(*hasRun)}
	return map[client.Object]cache.ByObject{&batchv1.Job{}: ours, &appsv1.Deployment{}: ours}
}

// Setup adds the controller for both kinds to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, s settings.Settings, inv *inventory.Inventory, templates *claims.Keeper) error {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	c := &controller{client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder("kaiwo"), inventory: inv, templates: templates, settings: s}
	c.overdue = &overdue{expired: map[key]expiry{}, ending: map[string]time.Time{}}
	built, err := builder.TypedControllerManagedBy[key](mgr).Named("workloads").
		Watches(&kaiwo.KaiwoJob{}, enqueueNamesake(jobType)).
		Watches(&kaiwo.KaiwoService{}, enqueueNamesake(serviceType)).
		Watches(&batchv1.Job{}, c.enqueueParent(jobType)).
		Watches(&appsv1.Deployment{}, c.enqueueParent(serviceType)).
		Watches(&corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(c.behindPod)).
		Watches(&kueue.Workload{}, handler.TypedEnqueueRequestsFromMapFunc(c.behindWorkload)).
		WatchesRawSource(source.TypedFunc[key](func(ctx context.Context, queue workQueue) error {
			go c.wakeWaiting(ctx, queue)
			return nil
		})).
		WithOptions(controllerruntime.TypedOptions[key]{
			MaxConcurrentReconciles: workers,
			// In controller-runtime 0.23 the priority queue can hang several workers at shutdown.
			UsePriorityQueue: new(false),
			RateLimiter:      workqueue.NewTypedItemExponentialFailureRateLimiter[key](50*time.Millisecond, retryInterval),
		}).
		WithLogConstructor(func(k *key) logr.Logger {
			log := mgr.GetLogger().WithValues("controller", "workloads")
			if k != nil {
				log = log.WithValues(string(k.typ), k.NamespacedName)
			}
			return log
		}).
		Build(c)
	c.watches = &lateWatches{
		mapper: mgr.GetRESTMapper(), started: map[schema.GroupVersionKind]bool{job{}.gvk(): true, deployment{}.gvk(): true},
		start: func(kind child) error {
			_, typ := childOf(kind.object())
			return built.Watch(source.TypedKind(mgr.GetCache(), kind.object(), c.enqueueParent(typ)))
		},
	}
	return err
}

// The indexes of pods and of Kueue's Workloads.
const (
	byRun   = "run"
	byOwner = "owner"
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(ctx, &corev1.Pod{}, byRun, func(pod client.Object) []string {
			if run := pod.GetLabels()[keys.RunID]; run != "" {
				return []string{run}
			}
			return nil
		}),
		indexer.IndexField(ctx, &kueue.Workload{}, byOwner, func(queued client.Object) []string {
			if owner := metav1.GetControllerOf(queued); owner != nil {
				return []string{owner.Kind + "/" + owner.Name}
			}
			return nil
		}),
	)
}

func enqueueNamesake(typ workloadType) handler.TypedEventHandler[client.Object, key] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []key {
		return []key{{client.ObjectKeyFromObject(object), typ}}
	})
}

func (c *controller) enqueueParent(typ workloadType) handler.TypedEventHandler[client.Object, key] {
	enqueue := enqueueNamesake(typ)
	return handler.TypedFuncs[client.Object, key]{
		CreateFunc: enqueue.Create,
		UpdateFunc: enqueue.Update,
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue workQueue) {
			if deleted, _ := childOf(e.Object); typ == jobType {
				// After a gap in the watch, the last state that we know is final only if it is finished.
				if last := deleted.observe(); !e.DeleteStateUnknown || last.outcome != "" {
					c.graveyard.bury(key{client.ObjectKeyFromObject(e.Object), typ}, e.Object.GetUID(), last)
				}
			}
			enqueue.Delete(ctx, e, queue)
		},
	}
}

func labelled(namespace string, podLabels map[string]string) []key {
	typ := workloadType(podLabels[keys.Type])
	if typ != jobType && typ != serviceType {
		return nil
	}
	return []key{{types.NamespacedName{Namespace: namespace, Name: podLabels[keys.Name]}, typ}}
}

func (c *controller) behindPod(_ context.Context, object client.Object) []key {
	behind := labelled(object.GetNamespace(), object.GetLabels())
	if pod, ok := object.(*corev1.Pod); ok && len(behind) > 0 {
		c.disruptions.note(behind[0], pod)
	}
	return behind
}

// behindWorkload maps a Kueue Workload, which belongs to a child or to one of its pods.
func (c *controller) behindWorkload(ctx context.Context, queued client.Object) []key {
	owner := metav1.GetControllerOf(queued)
	if owner == nil {
		return nil
	}
	name := types.NamespacedName{Namespace: queued.GetNamespace(), Name: owner.Name}
	if owner.Kind != "Pod" {
		return []key{{name, jobType}, {name, serviceType}}
	}
	var pod corev1.Pod
	if c.client.Get(ctx, name, &pod, client.UnsafeDisableDeepCopy) != nil {
		return nil // The pod's own event queues the workload.
	}
	return labelled(pod.Namespace, pod.Labels)
}

// wakeWaiting queues whatever waits when the inventory changes, and then rests in proportion.
func (c *controller) wakeWaiting(ctx context.Context, queue workQueue) {
	const restPerWorkload = 2 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.inventory.Changed():
		}
		waiting := c.waiting.oldestFirst()
		for _, k := range waiting {
			queue.Add(k)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(len(waiting)) * restPerWorkload):
		}
	}
}
