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
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

const (
	// blameWindow is how long after a pod's eviction a failure of its job is blamed on that. The peers of a lost pod fail when their
	// collective operations time out, by default within 30 minutes.
	blameWindow = time.Hour
	// Kueue pins an admitted pod to a node, and usually finds it another when that is drained. This is how long a pod may find no
	// node after an eviction before its job goes back to the queue.
	strandedAfterDisruption = 10 * time.Second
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

// failedByDisruption says whether the cluster, and not the work, is to blame for a child's end, so that it should run again.
// A Job with finished pods never does, since a new one would repeat their work.
func (p *pass) failedByDisruption(final child.Observation) bool {
	return final.Outcome == kaiwo.StateFailed && final.Succeeded == 0 && final.Reason != batchv1.JobReasonDeadlineExceeded &&
		(final.Evicted || p.disruptedShortlyBefore(p.finishedAt(final).Time))
}

// requeueIfDisrupted makes a child again if an eviction has failed it, or has left it with quota for a node that its pod cannot use.
// It says whether it did.
func (p *pass) requeueIfDisrupted(ctx context.Context, state childState) (bool, error) {
	requeue := func(message string) (bool, error) {
		return true, p.replace(ctx, state.child, false, event{corev1.EventTypeWarning, reasonRequeued, message})
	}
	if p.failedByDisruption(state.Observation) {
		return requeue("It failed after one of its pods was evicted, and is back in the queue.")
	}
	b := state.blockage
	if b == nil || b.pod == nil || unschedulable(b.pod) == nil || !state.child.Gang() || state.Succeeded > 0 {
		return false, nil
	}
	since := unschedulable(b.pod).LastTransitionTime.Time
	if !p.disruptedShortlyBefore(since) {
		return false, nil
	}
	if left := strandedAfterDisruption - p.Clock.Since(since); left > 0 {
		p.wakeIn(left)
		return false, nil
	}
	return requeue("It gave its quota back and is in the queue again. " + b.message)
}
