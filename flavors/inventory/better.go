package inventory

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// HasQueue says whether a ClusterQueue exists.
func (s *Snapshot) HasQueue(name string) bool {
	return s.queues[name] != nil
}

// Better ranks the solutions of one workload in two queues as the solver ranks pools, and the first wins a tie.
// What it returns has the candidates of both.
func (s *Snapshot) Better(first, second Solution) Solution {
	// A queue that lacks the pool has less to say than the one that has it, even if that is only that it is closed.
	lacks := func(solution Solution) bool {
		return solution.Refusal != nil && solution.Refusal.Reason == vram.NotInQueue
	}
	winner, loser := first, second
	if !lacks(second) && (lacks(first) || vram.Outranks(second.Result, first.Result, s.policy)) {
		winner, loser = second, first
	}
	// Each has the other's pools as out of reach.
	reached := func(c vram.Candidate) bool { return c.Reason != vram.NotInQueue }
	rows := slices.Clone(winner.Candidates)
	for _, c := range loser.Candidates {
		if at := slices.IndexFunc(rows, func(row vram.Candidate) bool { return row.Flavor == c.Flavor && row.Resource == c.Resource }); at >= 0 && reached(c) && !reached(rows[at]) {
			if rows[at] = c; c.Chosen {
				rows[at].Chosen, rows[at].Reason, rows[at].Message = false, "OtherQueue", "is in the other queue, and no better"
			}
		}
	}
	winner.Candidates = rows
	return winner
}
