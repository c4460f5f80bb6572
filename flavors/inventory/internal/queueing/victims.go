package queueing

import (
	"slices"
	"sort"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// Victims picks the fewest KaiwoJobs and KaiwoServices to end so that one more Workload that waits for GPUs in a queue can start.
// Expendable has the run IDs that may be ended, and earlier ones are picked first. The run IDs in ending, and all that Kueue is evicting,
// count as gone already. Nothing is ended for the run IDs in blocked.
//
// Ending a run cannot be undone, so the model's prediction is not enough: the Workload must also be one that Kueue itself has tried and
// found no room for.
func (m *Model) Victims(queue *Queue, expendable, ending, blocked []string) []string {
	waiters := slices.DeleteFunc(m.turnedAway(queue), func(waiter *Pending) bool { return slices.Contains(blocked, waiter.Run) })
	if len(waiters) == 0 || len(expendable) == 0 {
		return nil
	}
	without := func(runs []string) *outcome {
		gone := map[string]bool{}
		for _, run := range slices.Concat(runs, ending) {
			gone[run] = true
		}
		return m.simulate(gone)
	}
	anyway, withoutAll := without(nil), without(expendable)
	for _, waiter := range waiters {
		if anyway.serving(waiter) != nil || m.holdsStandbyQuota(waiter) || slices.Contains(ending, waiter.Run) {
			continue
		}
		runs, best := expendable, withoutAll
		if slices.Contains(expendable, waiter.Run) {
			// A service must not end for the sake of its own next pod.
			runs = slices.DeleteFunc(slices.Clone(expendable), func(run string) bool { return run == waiter.Run })
			best = without(runs)
		}
		if best.runs(waiter) {
			return fewest(runs, func(some []string) bool { return without(some).runs(waiter) })
		}
	}
	return nil
}

// holdsStandbyQuota says whether a standby of a Workload's job has been admitted, so that the job is about to start.
func (m *Model) holdsStandbyQuota(pending *Pending) bool {
	return pending.hasAlternatives && slices.ContainsFunc(m.runs[pending.Run], func(w *records.Workload) bool { return w.Admission != nil })
}

// turnedAway lists the Workloads of a queue that want GPUs and for which Kueue has found no room.
func (m *Model) turnedAway(queue *Queue) []*Pending {
	var waiters []*Pending
	for _, pending := range m.lines[queue] {
		if pending.LastAttempt == records.NoRoom && pending.WantsGPUs() && (!queue.Strict() || m.surelyFirst(pending)) {
			waiters = append(waiters, pending)
		}
	}
	return waiters
}

// runs says whether a Workload is admitted and all its pods have a node.
func (o *outcome) runs(pending *Pending) bool {
	a := o.serving(pending)
	return a != nil && a.allOnNodes
}

// fewest reduces a list that is enough to a part from which nothing can be left out, keeping earlier elements rather than later ones.
// The last element of the shortest prefix that is enough cannot be left out, and a binary search finds it in few trials.
func fewest(all []string, enough func([]string) bool) []string {
	var needed []string
	for {
		length := sort.Search(len(all), func(length int) bool { return enough(slices.Concat(all[:length], needed)) })
		if length == 0 {
			return needed
		}
		all, needed = all[:length-1], slices.Insert(needed, 0, all[length-1])
	}
}
