package workloads

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// survey is what a child, its pods and Kueue say.
type survey struct {
	observation

	pods []corev1.Pod
	// queued are Kueue's Workloads for the child, or for each of its pods.
	queued []kueue.Workload
	gang   bool
}

func (p *pass) survey(ctx context.Context, current child) (survey, error) {
	s := survey{observation: current.observe(), gang: current.gang()}
	var err error
	if s.pods, err = p.pods(ctx); err != nil {
		return s, err
	}
	if s.gang {
		return s, p.addQueued(ctx, &s, current.gvk().Kind, current.object())
	}
	for i := range s.pods {
		if pod := &s.pods[i]; pod.Spec.NodeName == "" {
			if err := p.addQueued(ctx, &s, "Pod", pod); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

// pods lists the workload's pods by name, without those that are being deleted.
func (p *pass) pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := p.client.List(ctx, &list, client.InNamespace(p.GetNamespace()), client.MatchingFields{byRun: p.run()}, client.UnsafeDisableDeepCopy)
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods, err
}

func (p *pass) addQueued(ctx context.Context, s *survey, kind string, owner client.Object) error {
	named, err := p.queuedFor(ctx, kind, owner.GetName())
	s.queued = append(s.queued, slices.DeleteFunc(named, func(w kueue.Workload) bool { return !metav1.IsControlledBy(&w, owner) })...)
	return err
}

// queuedFor lists Kueue's Workloads for an object, and for any earlier one of its name.
func (p *pass) queuedFor(ctx context.Context, kind, name string) ([]kueue.Workload, error) {
	var workloads kueue.WorkloadList
	err := p.client.List(ctx, &workloads, client.InNamespace(p.GetNamespace()), client.MatchingFields{byOwner: kind + "/" + name}, client.UnsafeDisableDeepCopy)
	return workloads.Items, err
}

// holdsQuota says whether any part of the child has been admitted.
func (s survey) holdsQuota() bool {
	if slices.ContainsFunc(s.queued, hasQuota) {
		return true
	}
	if s.gang {
		return !s.suspended
	}
	return slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && !ended(pod) })
}

// waiting says whether any part of the child waits for Kueue.
func (s survey) waiting() bool {
	if s.gang {
		return s.suspended
	}
	return s.firstWaiting() != nil || s.wanted > 0 && !s.holdsQuota()
}

// firstWaiting returns a Workload that has not been admitted, or nil.
func (s survey) firstWaiting() *kueue.Workload {
	for i := range s.queued {
		if w := &s.queued[i]; !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted) || meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadEvicted) {
			return w
		}
	}
	return nil
}

// turnedAway says whether Kueue has tried the child and found no room. Until then it may be about to admit it.
func (s survey) turnedAway() bool {
	w := s.firstWaiting()
	return w != nil && meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved)
}

// abandoned returns Kueue's reason if it has given up on a child that has not finished.
func (s survey) abandoned() *metav1.Condition {
	for _, w := range s.queued {
		if finished := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished); s.suspended && finished != nil && finished.Status == metav1.ConditionTrue {
			return finished
		}
	}
	return nil
}

func hasQuota(w kueue.Workload) bool {
	return w.Status.Admission != nil && !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished)
}

func ended(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
