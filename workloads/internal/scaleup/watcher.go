// Package scaleup notices when an autoscaler brings no node for work that holds quota in an ElasticPool.
//
// It then has that pool passed over for a while, and puts annotated work back in its queue, so that Kueue tries its other flavors and a
// gang lets go of the nodes that it has. KaiwoJobs and KaiwoServices give their quota back by themselves.
package scaleup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=elasticpools/status,verbs=patch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads,verbs=patch

// interval is the time between two looks. A KaiwoJob keeps its quota for a few of them after its deadline, so that it is seen.
const interval = 2 * time.Second

// longestPassOver is for how many of its startTimeouts a pool is passed over at most. It gets one for each pool that there is, or work
// would go back and forth between two that are sold out, and never try a third.
const longestPassOver = 3

// Watcher does that. Everything that it has begun is on record in the cluster, so it may stop at any time.
type Watcher struct {
	// Client reads from the cache.
	Client   client.Client
	Recorder events.EventRecorder
	Snapshot func(context.Context) (*inventory.Snapshot, error)
	Clock    clock.Clock

	// settled is set once no Workload is left half-way back to its queue. While there is no pool, there is then nothing to look at.
	settled bool
}

// Start looks until ctx ends.
func (w *Watcher) Start(ctx context.Context) error {
	for {
		if err := w.look(ctx); err != nil && ctx.Err() == nil {
			ctrl.Log.Error(err, "Watching the work that waits for new nodes")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-w.Clock.After(interval):
		}
	}
}

func (w *Watcher) look(ctx context.Context) error {
	snapshot, err := w.Snapshot(ctx)
	if err != nil || w.settled && snapshot.ElasticPoolCount() == 0 {
		return err
	}
	var workloads kueue.WorkloadList
	if err := w.Client.List(ctx, &workloads, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var errs []error
	var admitted []*kueue.Workload
	w.settled = true
	for i := range workloads.Items {
		if workload := &workloads.Items[i]; workload.Annotations[keys.Requeued] != "" {
			w.settled, errs = false, append(errs, w.reactivate(ctx, workload))
		} else if isUnfinished(workload) && len(snapshot.ElasticPoolsOf(workload)) > 0 {
			admitted = append(admitted, workload)
		}
	}
	pods, err := w.podsOf(ctx, admitted)
	if err != nil {
		return err
	}
	for _, workload := range admitted {
		errs = append(errs, w.checkDeadline(ctx, snapshot, workload, pods[client.ObjectKeyFromObject(workload)]))
	}
	for name, until := range snapshot.PassedOverPools() {
		if !w.Clock.Now().Before(until) {
			errs = append(errs, w.setPassedOver(ctx, name, nil))
		}
	}
	return errors.Join(errs...)
}

func isUnfinished(workload *kueue.Workload) bool {
	return ptr.Deref(workload.Spec.Active, true) && !is(workload, kueue.WorkloadFinished) && !is(workload, kueue.WorkloadEvicted)
}

func is(workload *kueue.Workload, condition string) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, condition)
}

// AwaitsChecks says whether a Workload holds quota, and may not start until the queue's admission checks have passed.
func AwaitsChecks(workload *kueue.Workload) bool {
	return is(workload, kueue.WorkloadQuotaReserved) && !is(workload, kueue.WorkloadAdmitted) && !is(workload, kueue.WorkloadEvicted)
}

// podsOf returns the pods of some Workloads that have not ended and are not being deleted.
func (w *Watcher) podsOf(ctx context.Context, workloads []*kueue.Workload) (map[client.ObjectKey][]*corev1.Pod, error) {
	byWorkload, namespaces := map[client.ObjectKey][]*corev1.Pod{}, map[string]bool{}
	for _, workload := range workloads {
		namespaces[workload.Namespace] = true
	}
	for namespace := range namespaces {
		var pods corev1.PodList
		if err := w.Client.List(ctx, &pods, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for i := range pods.Items {
			pod := &pods.Items[i]
			if name := pod.Annotations[kueue.WorkloadAnnotation]; name != "" && pod.DeletionTimestamp == nil && !podspec.Finished(pod) {
				key := client.ObjectKey{Namespace: namespace, Name: name}
				byWorkload[key] = append(byWorkload[key], pod)
			}
		}
	}
	return byWorkload, nil
}

// checkDeadline acts on a Workload for which a pool has had its startTimeout.
func (w *Watcher) checkDeadline(ctx context.Context, snapshot *inventory.Snapshot, workload *kueue.Workload, pods []*corev1.Pod) error {
	for podSet, pool := range snapshot.ElasticPoolsOf(workload) {
		since, waits := waitingSince(workload, podSet, pods)
		// Counted from the deadline, work that cannot be put back in its queue has the pool passed over once, and not while it waits.
		deadline, now := since.Add(pool.StartTimeout), w.Clock.Now()
		until := deadline.Add(pool.StartTimeout * time.Duration(min(snapshot.ElasticPoolCount(), longestPassOver))).Truncate(time.Second)
		switch {
		case !waits || now.Before(deadline):
		case !pool.Full && !pool.Picky && until.After(now) && until.After(pool.PassedOverUntil):
			declared := &corev1.ObjectReference{APIVersion: infra.GroupVersion.String(), Kind: "ElasticPool", Name: pool.Name}
			w.Recorder.Eventf(declared, nil, corev1.EventTypeWarning, "NoNodeCame", "PassOver",
				"No node came for Workload %s/%s.", workload.Namespace, workload.Name)
			return w.setPassedOver(ctx, pool.Name, new(metav1.NewTime(until)))
		case pool.OwnFlavor && mayRequeue(workload, pods):
			return w.deactivate(ctx, workload, pool)
		}
	}
	return nil
}

// waitingSince returns since when a pod set has waited for a node, if it does.
func waitingSince(workload *kueue.Workload, podSet string, pods []*corev1.Pod) (since time.Time, waits bool) {
	if AwaitsChecks(workload) {
		return meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved).LastTransitionTime.Time, true
	}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && pod.Labels[keys.KueuePodSet] == podSet && (!waits || pod.CreationTimestamp.Time.Before(since)) {
			since, waits = pod.CreationTimestamp.Time, true
		}
	}
	return since, waits
}

// mayRequeue says whether a Workload is of an annotated object, and can go back to its queue at no loss.
//
// A pod that is queued by itself would be deleted. And if some pods of a Job have finished, the rest are no gang, and their work counts.
func mayRequeue(workload *kueue.Workload, pods []*corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(workload)
	isAnnotated := slices.ContainsFunc(workload.Spec.PodSets, func(set kueue.PodSet) bool {
		return metav1.HasAnnotation(set.Template.ObjectMeta, keys.GPUChoice) && set.Template.Labels[keys.RunID] == ""
	})
	works := len(workload.Status.ReclaimablePods) > 0 && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != ""
	})
	return owner != nil && owner.Kind != "Pod" && isAnnotated && !works
}

// setPassedOver sets or clears the time until which a pool is passed over. The controller of the flavors does the rest.
func (w *Watcher) setPassedOver(ctx context.Context, name string, until *metav1.Time) error {
	value, _ := json.Marshal(until) // A time always encodes.
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status": {"passedOverUntil": %s}}`, value))
	pool := &infra.ElasticPool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := w.Client.Status().Patch(ctx, pool, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting passedOverUntil of the ElasticPool %s: %w", name, err)
	}
	return nil
}

// deactivate makes Kueue take a Workload's quota back and suspend its job.
func (w *Watcher) deactivate(ctx context.Context, workload *kueue.Workload, pool inventory.ElasticPool) error {
	changed := workload.DeepCopy()
	changed.Spec.Active, w.settled = new(false), false
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, keys.Requeued, pool.Name)
	if err := w.patch(ctx, workload, changed); err != nil {
		return err
	}
	owner := metav1.GetControllerOfNoCopy(workload)
	job := &corev1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: workload.Namespace, Name: owner.Name, UID: owner.UID,
	}
	w.Recorder.Eventf(job, nil, corev1.EventTypeWarning, "Requeued", "Requeue",
		"It got no node of ElasticPool %s within %s, and goes back to its queue.", pool.Name, pool.StartTimeout)
	return nil
}

// reactivate puts a Workload that deactivate has stopped back in its queue, once it has lost its quota.
func (w *Watcher) reactivate(ctx context.Context, workload *kueue.Workload) error {
	if workload.Status.Admission != nil && !ptr.Deref(workload.Spec.Active, true) {
		return nil
	}
	changed := workload.DeepCopy()
	changed.Spec.Active = new(true)
	delete(changed.Annotations, keys.Requeued)
	return w.patch(ctx, workload, changed)
}

func (w *Watcher) patch(ctx context.Context, from, to *kueue.Workload) error {
	err := w.Client.Patch(ctx, to, client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("putting the Workload %s/%s back in its queue: %w", from.Namespace, from.Name, err)
	}
	return nil
}
