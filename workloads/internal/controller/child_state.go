package controller

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// childState is a child with what it, its pods and Kueue say of it.
type childState struct {
	child.Observation

	child child.Child
	// pods are in order of name, without those that are being deleted.
	pods []corev1.Pod
	// workloads are Kueue's: that of a gang, or else those of the pods that have no node yet.
	workloads []kueue.Workload
	// blockage is nil unless something keeps a pod from starting.
	blockage *blockage
	// rollout is empty unless a Deployment has pods of more than one template.
	rollout rollout
	// snapshot knows of the Workloads that Kueue has turned away without saying so.
	snapshot *inventory.Snapshot
}

// stateOf gathers a child's status, its pods and its Kueue Workloads from the cache.
func (p *pass) stateOf(ctx context.Context, current child.Child) (childState, error) {
	pods, err := p.pods(ctx)
	if err != nil {
		return childState{}, err
	}
	state := childState{Observation: current.Observe(), child: current, pods: pods, snapshot: p.snapshot}
	if p.OnRay {
		// KubeRay goes on calling a cluster ready when it has lost a worker.
		state.Ready = min(state.Ready, int32(len(state.unfinished()))-state.submitters())
	}
	addWorkloads := func(kind string, owner client.Object) error {
		named, err := p.workloadsFor(ctx, kind, owner.GetName())
		own := slices.DeleteFunc(named, func(w kueue.Workload) bool { return !metav1.IsControlledBy(&w, owner) })
		state.workloads = append(state.workloads, own...)
		return err
	}
	if current.Gang() {
		if err := addWorkloads(p.childKind(), current.Object()); err != nil || len(state.workloads) > 0 {
			return state, err
		}
		// Kueue has yet to make the child the owner of the standby that it was made for.
		standbys, err := p.labelledStandbys(ctx)
		state.workloads = slices.DeleteFunc(standbys, func(w kueue.Workload) bool { return w.Name != p.prebuilt })
		return state, err
	}
	for i := range pods {
		if pods[i].Spec.NodeName == "" {
			if err := addWorkloads("Pod", &pods[i]); err != nil {
				return state, err
			}
		}
	}
	return state, nil
}

// pods lists the parent's pods in order of name, without those that are being deleted. They are the cache's own, and must not be changed.
func (p *pass) pods(ctx context.Context) ([]corev1.Pod, error) {
	return p.podsOfRun(ctx, p.RunID())
}

func (p *pass) podsOfRun(ctx context.Context, run string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := p.Client.List(ctx, &list,
		client.InNamespace(p.GetNamespace()), client.MatchingFields{byRun: run}, client.UnsafeDisableDeepCopy)
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods, err
}

// workloadsFor lists Kueue's Workloads for an object, and for any earlier one of its name.
func (p *pass) workloadsFor(ctx context.Context, kind, name string) ([]kueue.Workload, error) {
	var list kueue.WorkloadList
	err := p.Client.List(ctx, &list,
		client.InNamespace(p.GetNamespace()), client.MatchingFields{byOwner: kind + "/" + name}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// holdsQuota says whether any part of the child has been admitted.
func (s childState) holdsQuota() bool {
	hasQuota := func(w kueue.Workload) bool { return w.Status.Admission != nil && !is(&w, kueue.WorkloadFinished) }
	if slices.ContainsFunc(s.workloads, hasQuota) {
		return true
	}
	if s.child.Gang() {
		return !s.Suspended
	}
	return slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && !podspec.Finished(&pod) })
}

// waiting says whether any part of the child waits for Kueue. A gang that is admitted does not, even before Kueue has resumed it.
func (s childState) waiting() bool {
	if s.child.Gang() {
		return s.Suspended && (!s.holdsQuota() || s.firstPending() != nil)
	}
	return s.firstPending() != nil || s.Wanted > 0 && !s.holdsQuota() && s.blockage == nil
}

// firstPending returns a Workload that has not been admitted or is being evicted, or nil.
func (s childState) firstPending() *kueue.Workload {
	for i := range s.workloads {
		if w := &s.workloads[i]; !is(w, kueue.WorkloadAdmitted) || is(w, kueue.WorkloadEvicted) {
			return w
		}
	}
	return nil
}

// turnedAway says whether Kueue has tried the child and not admitted it.
func (s childState) turnedAway() bool {
	w := s.firstPending()
	return w != nil &&
		(meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved) || s.lastAttempt() == inventory.NoRoom)
}

// lastAttempt is what came of Kueue's last attempt to admit the child. It is zero if there has been none.
func (s childState) lastAttempt() (attempt inventory.Attempt) {
	if w := s.firstPending(); w != nil {
		attempt = s.snapshot.LastAttempt(w)
	}
	return attempt
}

// abandoned returns Kueue's reason if it has given up on a child that has not finished.
func (s childState) abandoned() *metav1.Condition {
	for _, w := range s.workloads {
		if s.Suspended && is(&w, kueue.WorkloadFinished) {
			return meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished)
		}
	}
	return nil
}

// unfinished lists the pods that have not ended.
func (s childState) unfinished() []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(pod corev1.Pod) bool { return podspec.Finished(&pod) })
}

// submitters counts the unfinished pods that submit a Ray job. They belong to a batch Job, and the cluster's own do not.
func (s childState) submitters() (count int32) {
	for _, pod := range s.unfinished() {
		if owner := metav1.GetControllerOfNoCopy(&pod); owner != nil && owner.Kind == "Job" {
			count++
		}
	}
	return count
}

// neverRan says whether the child has done no work, so that it can be made again at no loss.
func (s childState) neverRan() bool {
	ran := func(pod corev1.Pod) bool { return working(pod) || podspec.Finished(&pod) }
	return s.Succeeded == 0 && !slices.ContainsFunc(s.pods, ran)
}

// finishing says whether a job's pods have done their work, and only its result is still to come.
func (s childState) finishing() bool {
	return s.Finishing || len(s.pods) > 0 && s.child.Gang() &&
		!slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
}

// is says whether a condition of a Workload is true.
func is(w *kueue.Workload, condition string) bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, condition)
}
