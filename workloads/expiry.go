package workloads

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// endingLasts is how long an ended workload still counts as giving its GPUs back,
// so that a snapshot that lags does not cost a second one its run.
const endingLasts = time.Minute

// overdue holds the workloads that have run for their duration.
type overdue struct {
	lock    sync.Mutex
	expired map[key]expiry
	// ending has the time at which each run was last seen to end.
	ending map[string]time.Time
}

type expiry struct {
	run string
	at  time.Time
}

// mustYield lists a workload as overdue, and says whether it is among the fewest whose end lets waiting work start.
func (o *overdue) mustYield(k key, own expiry, snapshot *inventory.Snapshot) bool {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.expired[k] = own
	maps.DeleteFunc(o.ending, func(_ string, at time.Time) bool { return time.Since(at) > endingLasts })

	queue := snapshot.QueueHolding(own.run)
	var expendable []string
	for _, e := range slices.SortedFunc(maps.Values(o.expired), func(a, b expiry) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.run, b.run)) }) {
		if _, ends := o.ending[e.run]; !ends && snapshot.QueueHolding(e.run) == queue {
			expendable = append(expendable, e.run)
		}
	}
	if slices.Contains(snapshot.Victims(queue, expendable, slices.Collect(maps.Keys(o.ending))), own.run) {
		o.ending[own.run] = time.Now()
	}
	_, ends := o.ending[own.run]
	return ends
}

func (o *overdue) markEnding(run string) {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.ending[run] = time.Now()
}

func (o *overdue) forget(k key) {
	o.lock.Lock()
	defer o.lock.Unlock()
	delete(o.expired, k)
}

// checkDuration keeps the condition Preemptable, and starts to end the workload if it must yield.
func (p *pass) checkDuration(ctx context.Context, seen survey) error {
	child := p.status.Child
	if !seen.holdsQuota() {
		child.RunningSince = nil
	} else if child.RunningSince == nil && p.status.Status == kaiwo.StateRunning && seen.ready > 0 {
		child.RunningSince = new(metav1.Now().Rfc3339Copy())
	}
	if p.spec.Duration == nil {
		p.overdue.forget(p.key)
		p.removeCondition(kaiwo.ConditionPreemptable)
		return nil
	}
	limit := p.spec.Duration.Duration
	safe := func() {
		p.overdue.forget(p.key)
		p.setCondition(kaiwo.ConditionPreemptable, false, explanation{"WithinDuration", fmt.Sprintf("It is safe for its first %s of running.", limit)})
	}
	if child.RunningSince == nil {
		safe()
		return nil
	}
	started := child.RunningSince.Time
	// The times are whole seconds, rounded down.
	if left := time.Until(started.Add(limit + time.Second)); left > 0 {
		safe()
		p.wakeIn(left)
		return nil
	}

	p.waits = true
	p.setCondition(kaiwo.ConditionPreemptable, true, explanation{"DurationExceeded", fmt.Sprintf("It has run for %s, and is ended if that lets waiting GPU work in its queue start.", limit)})
	snapshot, err := p.inventory.Snapshot(ctx)
	if err == nil && p.overdue.mustYield(p.key, expiry{p.run(), started.Add(limit)}, snapshot) {
		// The child is deleted in the next pass, once this is saved.
		p.report(kaiwo.StateTerminating, explanation{reasonYielded, fmt.Sprintf("It ran past its duration of %s, and gives its GPUs to work that waits in its queue.", limit)})
	}
	return err
}

// terminate deletes the child, and is done when its pods are gone.
func (p *pass) terminate(ctx context.Context, current child) error {
	p.overdue.markEnding(p.run())
	if current != nil && metav1.IsControlledBy(current.object(), p) {
		if current.object().GetDeletionTimestamp() != nil {
			return nil
		}
		return client.IgnoreNotFound(p.client.Delete(ctx, current.object(),
			client.PropagationPolicy(metav1.DeletePropagationForeground), client.Preconditions{UID: new(current.object().GetUID())}))
	}
	p.reportOutcome(observation{
		outcome: kaiwo.StateTerminated, finishedAt: metav1.Now().Rfc3339Copy(), reason: reasonYielded,
		message: "It ran past its duration, and gave its GPUs to work that waited in its queue.",
	}, nil)
	return nil
}
