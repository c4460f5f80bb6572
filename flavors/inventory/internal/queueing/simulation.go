package queueing

import (
	"cmp"
	"maps"
	"slices"
	"unique"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// outcome is the state once Kueue has admitted all that it can.
type outcome struct {
	admitted map[*Pending]*assignment
	// byRun has the same assignments for each KaiwoJob and KaiwoService.
	byRun map[string][]*assignment
	// blockers has, for each queue that is stuck behind a Workload, that Workload.
	blockers map[*Queue]*Pending

	quota *ledger
	nodes *nodeUsage
}

// simulation plays Kueue's scheduling cycles through, as in its pkg/scheduler/scheduler.go. In each cycle the head of every queue is
// given flavors, and then the heads are served in turn. Only admissions change the state, so a Workload that finds no room
// in one cycle finds none in a later one.
type simulation struct {
	outcome

	// emptyQuota and emptyNodes are the cluster without any admitted Workload. They tell work that must wait from work that cannot fit.
	emptyQuota *ledger
	emptyNodes *nodeUsage
}

// cursor is how far Kueue has come in one queue.
type cursor struct {
	line []*Pending
	// resume is where the head's search for flavors goes on. Kueue tries the nodes of one flavor in each cycle.
	resume flavorPositions
	// noRoom has the shapes that have been turned away, so that a thousand alike Workloads cost one attempt.
	noRoom map[unique.Handle[string]]bool
	// stuck is set once the head has been turned away and stays the head.
	stuck bool
}

// simulate returns what Kueue would admit. If gone is not nil, the work with those run IDs and all that is already leaving has ended.
// It may also name single pods, as namespace/name.
func (m *Model) simulate(gone map[string]bool) *outcome {
	s := m.newSimulation(gone)
	var cursors []*cursor
	// A head can go round its flavors for ever, or lose to another in every cycle. Two rounds without progress show that.
	maxIdleCycles := 0
	for queue, line := range m.lines {
		if len(gone) > 0 {
			line = slices.DeleteFunc(slices.Clone(line), func(p *Pending) bool { return gone[p.Run] && !p.Successor })
		}
		cursors = append(cursors, &cursor{line: line, noRoom: map[unique.Handle[string]]bool{}})
		maxIdleCycles = max(maxIdleCycles, 2*(len(queue.Flavors)+1))
	}
	for idleCycles := 0; ; idleCycles++ {
		cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return !s.findHead(c) })
		if idleCycles > maxIdleCycles || !slices.ContainsFunc(cursors, func(c *cursor) bool { return !c.stuck }) {
			break
		}
		if s.cycle(cursors) {
			idleCycles = 0
		}
	}
	for _, c := range cursors {
		s.blockers[c.line[0].Queue] = c.line[0]
	}
	return &s.outcome
}

// newSimulation starts from the cluster's present use, less the work that counts as ended. See simulate for gone.
func (m *Model) newSimulation(gone map[string]bool) *simulation {
	ended := func(run, pod string, leaving bool) bool { return gone != nil && (leaving || gone[run] || gone[pod]) }
	s := &simulation{
		outcome: outcome{
			admitted: map[*Pending]*assignment{}, byRun: map[string][]*assignment{}, blockers: map[*Queue]*Pending{},
			quota: newLedger((*quotaNode).limitsOf, maps.Clone(m.held)),
			nodes: newNodeUsage(func(use pools.Use) bool { return ended(use.Run, use.Pod, use.Leaving) }),
		},
		emptyQuota: newLedger((*quotaNode).limitsOf, nil),
		emptyNodes: newNodeUsage(func(use pools.Use) bool { return use.Booked || ended(use.Run, use.Pod, use.Leaving) }),
	}
	if gone == nil {
		return s
	}
	for _, workload := range m.set.Workloads {
		admission := workload.Admission
		if admission != nil && m.ByName[admission.ClusterQueue] != nil && ended(m.set.RunOf(workload), workload.Pod(), admission.Leaving) {
			s.chargeAll(m.ByName[admission.ClusterQueue], admission.Quota, -1)
		}
	}
	return s
}

// findHead passes over Workloads like those that had no room, and those of a job that is served. It says whether any is left.
func (s *simulation) findHead(c *cursor) bool {
	for len(c.line) > 0 && (c.noRoom[c.line[0].Shape] || s.serving(c.line[0]) != nil) {
		c.line, c.resume = c.line[1:], nil
	}
	return len(c.line) > 0
}

// serving returns what a Workload is given, or what another of its job is given in its place. It is nil if neither is admitted.
func (o *outcome) serving(pending *Pending) *assignment {
	if others := o.byRun[pending.Run]; pending.hasAlternatives && len(others) > 0 {
		return others[0]
	}
	return o.admitted[pending]
}

// cycle serves the head of each queue once, and says whether any queue got further.
func (s *simulation) cycle(cursors []*cursor) (progress bool) {
	type turn struct {
		*assignment

		cursor *cursor
	}
	turns := make([]turn, len(cursors))
	for i, c := range cursors {
		turns[i] = turn{s.assign(c.line[0], c.resume), c}
	}
	slices.SortFunc(turns, func(a, b turn) int {
		return cmp.Or(cmp.Compare(a.borrowing, b.borrowing), compareByPriority(a.pending, b.pending))
	})

	var reservations []*assignment
	for i, t := range turns {
		if t.fit == fits && (!s.hasQuotaFor(t.assignment) || s.serving(t.pending) != nil) {
			// An earlier head took the quota, or was of the same job. This one starts over in the next cycle.
			t.cursor.resume = nil
			continue
		}
		if t.fit == fits && !s.nodes.haveRoomFor(t.bookings) {
			s.place(t.assignment)
		}
		if t.fit == fits {
			s.admit(t.assignment)
			t.cursor.line, t.cursor.resume, progress = t.cursor.line[1:], nil, true
			continue
		}
		// A reservation lasts for one cycle, so it matters only if a later head could start.
		if slices.ContainsFunc(turns[i+1:], func(later turn) bool { return later.fit == fits }) {
			reservations = append(reservations, s.reserve(t.assignment))
		}
		progress = t.cursor.turnAway(t.assignment) || progress
	}
	for _, reserved := range reservations {
		s.take(reserved, -1)
	}
	return progress
}

// turnAway moves a queue on after its head has found no room, and says whether that is progress.
func (c *cursor) turnAway(a *assignment) bool {
	c.resume = a.resume
	switch {
	case len(a.resume) > 0, c.stuck:
		return false
	case a.pending.Queue.Strict() || a.pending.goesFirst():
		c.stuck = true
		return true
	}
	if a.pending.LastAttempt != records.Refused {
		c.noRoom[a.pending.Shape] = true
	}
	c.line = c.line[1:]
	return true
}

func (s *simulation) hasQuotaFor(a *assignment) bool {
	for key, amount := range a.quota {
		if amount > s.quota.available(a.pending.Queue.node, key) {
			return false
		}
	}
	return true
}

func (s *simulation) admit(a *assignment) {
	s.take(a, 1)
	s.admitted[a.pending] = a
	if run := a.pending.Run; run != "" {
		s.byRun[run] = append(s.byRun[run], a)
	}
}

// take charges an assignment's quota and nodes with a sign of 1, and gives them back with -1.
func (s *simulation) take(a *assignment, sign int64) {
	s.chargeAll(a.pending.Queue, a.quota, sign)
	s.nodes.book(a.bookings, sign)
}

func (s *simulation) chargeAll(queue *Queue, amounts map[records.FlavorResource]int64, sign int64) {
	for key, amount := range amounts {
		s.quota.charge(queue.node, key, sign*amount)
	}
}

// reserve keeps the later heads of this cycle off what a waiting head will need, and returns what it took. Kueue does that unless the
// head's queue can take its quota back from any borrower. As a StrictFIFO head is in every cycle, its reservation is a lasting one.
func (s *simulation) reserve(a *assignment) *assignment {
	queue := a.pending.Queue
	reserved := &assignment{pending: a.pending, quota: map[records.FlavorResource]int64{}}
	if a.fit != mustWait || queue.Spec.Preemption != nil && queue.Spec.Preemption.ReclaimWithinCohort == kueue.PreemptionPolicyAny {
		return reserved
	}
	bookings, _, ok := s.emptyNodes.placeAll(a.sets)
	if !ok {
		return reserved
	}
	reserved.bookings = slices.DeleteFunc(bookings, func(b booking) bool { return !b.byKueue })
	for key, amount := range a.quota {
		limits := queue.node.limitsOf(key)
		unused := limits.nominal - s.quota.balance(queue.node, key).used
		if a.borrowing > 0 {
			unused += limits.borrowing
		}
		reserved.quota[key] = max(0, min(amount, unused))
	}
	s.take(reserved, 1)
	return reserved
}
