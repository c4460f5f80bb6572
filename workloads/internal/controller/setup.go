package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// workers is how many parents are reconciled at once.
const workers = 8

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, deps Dependencies) error {
	for _, index := range indexes {
		if err := mgr.GetFieldIndexer().IndexField(ctx, index.kind, index.name, index.values); err != nil {
			return fmt.Errorf("indexing the cache: %w", err)
		}
	}
	c := newController(deps)
	watches := builder.TypedControllerManagedBy[key](mgr).Named("workloads").
		Watches(&kaiwo.KaiwoJob{}, c.onParent(parent.Job)).
		Watches(&kaiwo.KaiwoService{}, c.onParent(parent.Service)).
		Watches(&corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(c.parentOfPod)).
		Watches(&corev1.Service{}, onLabelled()).
		Watches(&batchv1.Job{}, onLabelled()). // This one is for downloads, which do not have their parent's name.
		Watches(&kueue.Workload{}, handler.TypedEnqueueRequestsFromMapFunc(c.parentOfWorkload)).
		WatchesRawSource(source.TypedFunc[key](func(ctx context.Context, queue workQueue) error {
			c.waiting.wakeThrough(queue.Add)
			go c.wakeWaiting(ctx, queue.Len)
			return nil
		}))
	for _, kind := range child.Kinds {
		if !kind.OnRay {
			watches = watches.Watches(kind.New().Object(), c.onChild(kind))
		}
	}
	built, err := watches.
		WithOptions(ctrlcontroller.TypedOptions[key]{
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
	late := &lateWatches{mapper: mgr.GetRESTMapper(), started: map[schema.GroupVersionKind]bool{}, start: func(kind child.Kind) error {
		return built.Watch(source.TypedKind(mgr.GetCache(), kind.New().Object(), c.onChild(kind)))
	}}
	c.watchKind = late.ensure
	return err
}

// The names of the cache's indexes.
const (
	// byRun finds pods by their run ID.
	byRun = "run"
	// byOwner finds Kueue's Workloads by their owner's kind and name.
	byOwner = "owner"
	// byStandby finds standbys by their parent's type and name.
	byStandby = "standby"
	// byYielding finds the parents that bear on who is ended for waiting work, by the two values below.
	byYielding = "yielding"
	// mayYieldValue is for those that could be ended or have been, and blockedValue for those whose pods have failed to start.
	mayYieldValue, blockedValue = "mayYield", "blocked"
)

var indexes = []struct {
	kind   client.Object
	name   string
	values client.IndexerFunc
}{
	{&corev1.Pod{}, byRun, func(pod client.Object) []string {
		if run := pod.GetLabels()[keys.RunID]; run != "" {
			return []string{run}
		}
		return nil
	}},
	{&kueue.Workload{}, byOwner, func(workload client.Object) []string {
		if owner := metav1.GetControllerOf(workload); owner != nil {
			return []string{owner.Kind + "/" + owner.Name}
		}
		return nil
	}},
	{&kueue.Workload{}, byStandby, func(workload client.Object) []string {
		if labels := workload.GetLabels(); labels[keys.Standby] != "" {
			return []string{labels[keys.Type] + "/" + labels[keys.Name]}
		}
		return nil
	}},
	{&kaiwo.KaiwoJob{}, byYielding, indexYielding},
	{&kaiwo.KaiwoService{}, byYielding, indexYielding},
}

func indexYielding(object client.Object) (values []string) {
	p := parent.Of(object)
	if mayYield(p) {
		values = append(values, mayYieldValue)
	}
	if p.Status.Retry != nil || readyOf(p.Status).reason == reasonPodsNotStarting {
		values = append(values, blockedValue)
	}
	return values
}
