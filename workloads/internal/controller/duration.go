package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// endingLasts is how long a parent that was ended still counts as giving its GPUs back. A cache or a snapshot that lags must not cost
// a second parent its run.
const endingLasts = time.Minute

// endingRuns holds the run IDs that this process has just picked to end, until the cache shows that in their status.
// Its lock makes the picks take turns.
type endingRuns struct {
	sync.Mutex

	since map[string]time.Time
}

// overdueAt returns when a parent will have run for its duration. It is zero if it has none, or is not running.
func overdueAt(p *parent.Parent) time.Time {
	if p.Spec.Duration == nil || p.Status.Child == nil || p.Status.Child.RunningSince == nil || p.Status.Status.Finished() {
		return time.Time{}
	}
	// The start is rounded down to a second, so one is added.
	return p.Status.Child.RunningSince.Add(durationLeft(p) + time.Second)
}

// durationLeft is what a parent's earlier spells of running have left of its duration.
func durationLeft(p *parent.Parent) time.Duration {
	return p.Spec.Duration.Duration - time.Duration(p.Status.Duration)*time.Second
}

// mayYield says whether a parent could be ended for waiting work, or has been. The cache has an index of these.
func mayYield(p *parent.Parent) bool {
	return !overdueAt(p).IsZero() || p.Status.Status == kaiwo.StateTerminating || p.Status.Status == kaiwo.StateTerminated
}

// checkDuration keeps the condition Preemptable, and starts to end a parent that has run for its duration and must yield.
func (p *pass) checkDuration(ctx context.Context, state childState) error {
	p.recordRunning(state)
	if p.Spec.Duration == nil {
		meta.RemoveStatusCondition(&p.Status.Conditions, kaiwo.ConditionPreemptable)
		return nil
	}
	limit, overdue := p.Spec.Duration.Duration, overdueAt(p.Parent)
	if left := overdue.Sub(p.Clock.Now()); overdue.IsZero() && durationLeft(p.Parent) >= 0 || left > 0 {
		p.setCondition(kaiwo.ConditionPreemptable, false,
			explanation{"WithinDuration", fmt.Sprintf("It is safe for its first %s of running.", limit)})
		if left > 0 {
			p.wakeIn(left)
		}
		return nil
	}

	p.setCondition(kaiwo.ConditionPreemptable, true, explanation{"DurationExceeded", fmt.Sprintf(
		"It has run for %s, and is ended if that lets waiting GPU work in its queue start.", limit)})
	if overdue.IsZero() {
		return nil
	}
	queue := p.snapshot.QueueHolding(p.RunID())
	p.waitsFor += "overdue in " + queue
	yields, err := p.mustYield(ctx, queue)
	if yields {
		// The child is deleted in the next pass, once this is saved.
		p.report(kaiwo.StateTerminating, explanation{reasonYielded, fmt.Sprintf(
			"It ran past its duration of %s, and gives its GPUs to work that waits in its queue.", limit)})
	}
	return err
}

// mustYield says whether the parent is among the fewest overdue ones whose end lets waiting work start, and wakes the others that are.
// Who is overdue and who is ending already is read from their statuses, so a new leader comes to the same answer.
func (p *pass) mustYield(ctx context.Context, queue string) (bool, error) {
	p.ending.Lock()
	defer p.ending.Unlock()
	others, err := p.listByYielding(ctx, mayYieldValue)
	if err != nil {
		return false, err
	}
	blocked, err := p.listByYielding(ctx, blockedValue)
	if err != nil {
		return false, err
	}
	// If this parent was picked before, saving that has failed, and it is decided again.
	maps.DeleteFunc(p.ending.since, func(run string, since time.Time) bool {
		return run == p.RunID() || p.Clock.Since(since) > endingLasts
	})
	ending, overdue := slices.Collect(maps.Keys(p.ending.since)), []*parent.Parent{p.Parent}
	for _, other := range others {
		switch run, status := other.RunID(), other.Status; {
		case run == p.RunID() || slices.Contains(ending, run):
		case status.Status == kaiwo.StateTerminated:
			if status.CompletionTime != nil && p.Clock.Since(status.CompletionTime.Time) <= endingLasts {
				ending = append(ending, run)
			}
		case status.Status == kaiwo.StateTerminating || other.GetDeletionTimestamp() != nil:
			ending = append(ending, run)
		case !overdueAt(other).After(p.Clock.Now()) && p.snapshot.QueueHolding(run) == queue:
			overdue = append(overdue, other)
		}
	}
	slices.SortFunc(overdue, func(a, b *parent.Parent) int {
		return cmp.Or(overdueAt(a).Compare(overdueAt(b)), cmp.Compare(a.RunID(), b.RunID()))
	})

	victims := p.snapshot.WithBlocked(runIDs(blocked)).Victims(queue, runIDs(overdue), ending)
	for _, one := range overdue {
		if one != p.Parent && slices.Contains(victims, one.RunID()) {
			p.waiting.wake(keyOf(one))
		}
	}
	if !slices.Contains(victims, p.RunID()) {
		return false, nil
	}
	p.ending.since[p.RunID()] = p.Clock.Now()
	return true, nil
}

func runIDs(parents []*parent.Parent) []string {
	runs := make([]string, len(parents))
	for i, one := range parents {
		runs[i] = one.RunID()
	}
	return runs
}

// listByYielding lists the parents with a value in that index. They are the cache's own, and must not be changed.
func (c *controller) listByYielding(ctx context.Context, value string) ([]*parent.Parent, error) {
	var jobs kaiwo.KaiwoJobList
	var services kaiwo.KaiwoServiceList
	indexed := []client.ListOption{client.MatchingFields{byYielding: value}, client.UnsafeDisableDeepCopy}
	err := errors.Join(c.Client.List(ctx, &jobs, indexed...), c.Client.List(ctx, &services, indexed...))
	var all []*parent.Parent
	for i := range jobs.Items {
		all = append(all, parent.Of(&jobs.Items[i]))
	}
	for i := range services.Items {
		all = append(all, parent.Of(&services.Items[i]))
	}
	return all, err
}

// terminate deletes the child of a parent that is being ended, and reports the end once the child and its pods are gone.
// A job that completes meanwhile keeps that result.
func (p *pass) terminate(ctx context.Context, current child.Child) error {
	if current == nil || !metav1.IsControlledBy(current.Object(), p) {
		message := "It ran past its duration, and gave its GPUs to work that waited in its queue."
		final := child.Observation{Outcome: kaiwo.StateTerminated, Reason: reasonYielded, Message: message}
		if readyOf(p.Status) == unattended {
			final.Reason, final.Message = unattended.reason, unattended.message
		}
		deleted := p.deleted.get(p.key)
		if deleted.last != nil && deleted.uid == p.lastChildren.get(p.key).uid && deleted.last.Outcome == kaiwo.StateComplete {
			final = *deleted.last
		}
		p.reportOutcome(final)
		return nil
	}
	p.recordChild(current)
	state, err := p.stateOf(ctx, current)
	switch object := current.Object(); {
	case err != nil:
		return err
	case state.Outcome == kaiwo.StateComplete:
		p.reportOutcome(state.Observation)
		return nil
	case object.GetDeletionTimestamp() != nil || state.finishing() && state.Outcome == "":
		return nil
	default:
		// The resource version makes sure that the child has not completed since it was read.
		return client.IgnoreNotFound(p.Client.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationForeground),
			client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}))
	}
}
