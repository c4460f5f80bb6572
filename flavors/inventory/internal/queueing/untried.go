package queueing

import (
	"unique"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// untried has the pending Workloads that do not start, and of which Kueue has said nothing.
//
// Once Kueue 0.18 or later has turned a Workload away from a BestEffortFIFO queue, it sets all alike ones aside without trying them or
// writing their status, until something changes in the cluster. That is its feature gate SchedulingEquivalenceHashing.
type untried struct {
	// skipped are like a Workload that Kueue has turned away, so its answer is theirs too.
	skipped sets.Set[types.UID]
	// unanswered are not. Either Kueue has yet to come to them, or the one that it tried in their place has left the queue.
	unanswered []*Pending
	// answered counts the others, which Kueue has turned away itself.
	answered int
}

func (m *Model) findUntried() untried {
	found := untried{skipped: sets.New[types.UID]()}
	for queue, line := range m.lines {
		// Behind a blocker Kueue tries nothing at all.
		if queue.Strict() || m.next.blockers[queue] != nil {
			continue
		}
		turnedAway := sets.New[unique.Handle[string]]()
		for _, pending := range line {
			if pending.LastAttempt == records.NoRoom && m.next.admitted[pending] == nil {
				turnedAway.Insert(pending.Likeness)
				found.answered++
			}
		}
		for _, pending := range line {
			switch {
			case pending.LastAttempt != records.Untried || m.next.admitted[pending] != nil:
			case turnedAway.Has(pending.Likeness):
				found.skipped.Insert(pending.UID)
			default:
				found.unanswered = append(found.unanswered, pending)
			}
		}
	}
	return found
}

// Skipped says whether Kueue has not tried a Workload, but has found no room for one that is like it.
func (m *Model) Skipped(workload types.UID) bool {
	return m.untried.skipped.Has(workload)
}
