package workloads

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// survey is what a child, its pods and Kueue say.
type survey struct {
	observation

	// pods leaves out those that are being deleted.
	pods []corev1.Pod
	// queued are Kueue's Workloads for the child, or for each of its pods.
	queued []kueue.Workload
	gang   bool
}

func (p *pass) survey(ctx context.Context, current child) (survey, error) {
	s := survey{observation: current.observe(), gang: current.gang()}
	var pods corev1.PodList
	if err := p.client.List(ctx, &pods, client.MatchingFields{keys.RunID: p.run()}, client.UnsafeDisableDeepCopy); err != nil {
		return s, err
	}
	s.pods = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortFunc(s.pods, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })

	owners := []types.UID{current.object().GetUID()}
	if !s.gang {
		owners = nil
		for _, pod := range s.pods {
			if pod.Spec.NodeName == "" {
				owners = append(owners, pod.UID)
			}
		}
	}
	for _, owner := range owners {
		var workloads kueue.WorkloadList
		if err := p.client.List(ctx, &workloads, client.MatchingFields{keys.KueueJobUID: string(owner)}, client.UnsafeDisableDeepCopy); err != nil {
			return s, err
		}
		s.queued = append(s.queued, workloads.Items...)
	}
	return s, nil
}

// holdsQuota says whether any part of the child has been admitted.
func (s survey) holdsQuota() bool {
	if slices.ContainsFunc(s.queued, hasQuota) {
		return true
	}
	if s.gang {
		return !s.suspended
	}
	return slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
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

func hasQuota(w kueue.Workload) bool {
	return w.Status.Admission != nil
}
