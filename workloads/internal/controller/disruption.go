package controller

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

const (
	// blameWindow is how long after a pod's eviction a failure of its job is blamed on that. The peers of a lost pod fail when their
	// collective operations time out, by default within 30 minutes.
	blameWindow = time.Hour
	// Kueue pins an admitted pod to a node, and usually finds it another when that is drained. These are how long a pod may find no
	// node before its job goes back to the queue: after an eviction, and otherwise.
	strandedAfterDisruption = 10 * time.Second
	strandedOtherwise       = 2 * time.Minute
)

// disruption is the eviction of a KaiwoJob's pod. It is noted as the pod's event passes, since the pod may be gone before the next pass.
type disruption struct {
	// owner is the pod's controller. That is the child itself, or on Ray a cluster that the child made.
	owner          types.UID
	onRay          bool
	podCreated, at metav1.Time
}

// noteDisruption remembers a pod's eviction, if it shows one.
func (c *controller) noteDisruption(k key, pod *corev1.Pod) {
	owner := metav1.GetControllerOf(pod)
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(child.Disruptions, c.Type)
	})
	if owner != nil && i >= 0 && k.typ == parent.Job {
		c.disruptions.set(k, disruption{
			owner: owner.UID, onRay: owner.Kind == "RayCluster",
			podCreated: pod.CreationTimestamp, at: pod.Status.Conditions[i].LastTransitionTime,
		})
	}
}

// recordDisruption copies the last eviction into the status, where it outlives this process, if it was of the present child.
// A Ray pod's owner does not tell that, so it counts if it is no older than the child.
func (p *pass) recordDisruption(childCreated metav1.Time) {
	last, known := p.disruptions.get(p.key), p.Status.Child
	ofThisChild := last.owner == known.UID || last.onRay && !last.podCreated.Before(&childCreated)
	if ofThisChild && (known.Disrupted == nil || known.Disrupted.Before(&last.at)) {
		known.Disrupted = &last.at
	}
}

// disruptedShortlyBefore says whether a pod of the child was evicted less than blameWindow before a moment.
func (p *pass) disruptedShortlyBefore(moment time.Time) bool {
	at := p.Status.Child.Disrupted
	return at != nil && moment.Sub(at.Time) < blameWindow
}

// failedByDisruption says whether the cluster, and not the work, is to blame for a child's end.
func (p *pass) failedByDisruption(final child.Observation) bool {
	return final.Outcome == kaiwo.StateFailed && final.Reason != batchv1.JobReasonDeadlineExceeded &&
		p.disruptedShortlyBefore(p.finishedAt(final).Time)
}

// requeueIfDisrupted makes a child again if an eviction has failed it, or if it holds quota for a node on which its pod cannot start.
// It says whether it did.
func (p *pass) requeueIfDisrupted(ctx context.Context, state childState) (bool, error) {
	requeue := func(isMove bool, message string) (bool, error) {
		return true, p.replace(ctx, state.child, isMove, event{corev1.EventTypeWarning, reasonRequeued, message})
	}
	if p.failedByDisruption(state.Observation) {
		return requeue(false, "It failed after one of its pods was evicted, and is back in the queue.")
	}
	since := unschedulableSince(state.pods)
	if !state.child.Gang() || since.IsZero() || state.Outcome != "" || state.Succeeded > 0 {
		return false, nil
	}
	disrupted, gracePeriod := p.disruptedShortlyBefore(since), strandedAfterDisruption
	if !disrupted {
		// The cause may be the pod's own, so this counts towards maxMoves, and spares a job that has ready pods.
		if state.Ready > 0 || p.Status.Moves >= maxMoves {
			return false, nil
		}
		gracePeriod = strandedOtherwise
	}
	if left := gracePeriod - p.Clock.Since(since); left > 0 {
		p.wakeIn(left)
		return false, nil
	}
	return requeue(!disrupted, "It gave its quota back and is in the queue again. "+podTrouble(state.pods))
}

// unschedulableSince returns since when a pod has found no node. It is zero if every pod has one or has yet to look for one.
func unschedulableSince(pods []corev1.Pod) time.Time {
	for _, pod := range pods {
		if condition := unschedulable(pod); condition != nil {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// unschedulable returns the scheduler's condition if it finds no node for a pod, and else nil.
func unschedulable(pod corev1.Pod) *corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if !podspec.Finished(&pod) && condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return &condition
		}
	}
	return nil
}
