package controller

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// deletionEventLag is how long after a child is found missing its deletion event may still arrive.
const deletionEventLag = 5 * time.Second

// deletedChild is the last state of a KaiwoJob's child, taken from its deletion event. With it, a Job that finishes and is cleaned up
// between two passes still gives its result. A finalizer would do that too, but would keep a deleted Job's pods on their GPUs while
// Kaiwo is down.
type deletedChild struct {
	uid     types.UID
	created metav1.Time
	// last is nil if the child was found missing, at the time missed, and no event has come.
	last   *child.Observation
	missed time.Time
}

// mayReplaceDeletedChild decides about a KaiwoJob whose child somebody else has deleted. The child may be made again only if it is
// known not to have finished. Otherwise this reports the job's end, or waits to learn more.
func (p *pass) mayReplaceDeletedChild(pods []corev1.Pod) bool {
	known := p.Status.Child
	deleted := p.deleted.update(p.key, func(deleted deletedChild) deletedChild {
		if deleted.uid != known.UID {
			return deletedChild{uid: known.UID, missed: p.Clock.Now()}
		}
		return deleted
	})
	if deleted.last != nil {
		p.recordDisruption(deleted.created)
	}
	reportLost := func(how string) {
		message := "Its child was deleted " + how + ". Its result is unknown, and it is not run again."
		p.reportOutcome(child.Observation{Outcome: kaiwo.StateFailed, Reason: reasonChildLost, Message: message})
	}
	switch last, waited := deleted.last, p.Clock.Since(deleted.missed); {
	case last != nil && last.Outcome != "" && !p.failedByDisruption(*last):
		p.reportOutcome(*last)
	case slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return len(pod.OwnerReferences) == 0 }):
		reportLost("and its pods were left to run")
	case len(pods) > 0:
		// The garbage collector is about to delete the pods or to orphan them, and either is an event.
	case last != nil:
		p.events = append(p.events, event{
			corev1.EventTypeWarning, "ChildDeleted", "Its child was deleted before it finished, so it is made again.",
		})
		known.Replacing = true
		return true
	case waited < deletionEventLag:
		p.wakeIn(deletionEventLag - waited)
	default:
		reportLost("while Kaiwo was not watching")
	}
	return false
}
