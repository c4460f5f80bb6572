package workloads

import (
	"context"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

const (
	// aftermath is how long after a disruption a failure is blamed on it. The
	// peers of a lost pod fail when their collectives time out, by default within 30 minutes.
	aftermath = time.Hour
	// Kueue pins an admitted pod to a node, and usually finds it another when that is drained.
	// These are how long it gets to, after a disruption and otherwise.
	strandedAfterDisruption = 10 * time.Second
	strandedOtherwise       = 2 * time.Minute
)

// disruptionLog notes disrupted pods as their events pass, since they may be gone before the next pass.
type disruptionLog struct {
	lock   sync.Mutex
	latest map[key]disruption
}

type disruption struct {
	// The pod's owner is the child itself, or on Ray something that the child made, which only its age tells.
	owner          types.UID
	onRay          bool
	podCreated, at metav1.Time
}

func (l *disruptionLog) note(k key, pod *corev1.Pod) {
	owner := metav1.GetControllerOf(pod)
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(disruptions, c.Type)
	})
	if owner == nil || i < 0 || k.typ != jobType {
		return
	}
	l.lock.Lock()
	defer l.lock.Unlock()
	if l.latest == nil {
		l.latest = map[key]disruption{}
	}
	l.latest[k] = disruption{owner.UID, owner.Kind == "RayCluster", pod.CreationTimestamp, pod.Status.Conditions[i].LastTransitionTime}
}

// recordIn copies what is known of a child into its status, where it outlives this process.
func (l *disruptionLog) recordIn(k key, child *kaiwo.ChildStatus, created metav1.Time) {
	l.lock.Lock()
	defer l.lock.Unlock()
	last := l.latest[k]
	if its := last.owner == child.UID || last.onRay && !last.podCreated.Before(&created); its && (child.Disrupted == nil || child.Disrupted.Before(&last.at)) {
		child.Disrupted = &last.at
	}
}

func (l *disruptionLog) forget(k key) {
	l.lock.Lock()
	defer l.lock.Unlock()
	delete(l.latest, k)
}

func (p *pass) disruptedShortlyBefore(moment time.Time) bool {
	at := p.status.Child.Disrupted
	return at != nil && moment.Sub(at.Time) < aftermath
}

// failedByDisruption says whether the cluster, and not the work, is to blame for a child's end.
func (p *pass) failedByDisruption(final observation) bool {
	return final.outcome == kaiwo.StateFailed && final.reason != batchv1.JobReasonDeadlineExceeded && p.disruptedShortlyBefore(final.finishedAt.Time)
}

// requeueIfDisrupted makes a child again that a disruption has failed, or that holds quota
// for a node on which its pod cannot start. It says whether it did.
func (p *pass) requeueIfDisrupted(ctx context.Context, current child, seen survey) (bool, error) {
	if p.failedByDisruption(seen.observation) {
		return true, p.replace(ctx, current, step{change: edit}, note{corev1.EventTypeWarning, reasonRequeued, "It failed after one of its pods was evicted, and is back in the queue."})
	}
	since := unschedulableSince(seen.pods)
	if !current.gang() || since.IsZero() || seen.outcome != "" || seen.succeeded > 0 {
		return false, nil
	}
	s, patience := step{change: edit}, strandedAfterDisruption
	if !p.disruptedShortlyBefore(since) {
		// The cause may be the pod's own, so this is bounded as moves are, and spares a job that is at work.
		if s, patience = (step{change: move}), strandedOtherwise; seen.ready > 0 || p.status.Moves >= maxMoves {
			return false, nil
		}
	}
	if left := patience - time.Since(since); left > 0 {
		p.wakeIn(left)
		return false, nil
	}
	return true, p.replace(ctx, current, s, note{corev1.EventTypeWarning, reasonRequeued, "It gave its quota back and is in the queue again. " + podTrouble(seen.pods)})
}

// unschedulableSince is zero if every pod has a node or has yet to look for one.
func unschedulableSince(pods []corev1.Pod) time.Time {
	for _, pod := range pods {
		if condition := unschedulable(pod); condition != nil {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

func unschedulable(pod corev1.Pod) *corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if !ended(pod) && condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return &condition
		}
	}
	return nil
}
