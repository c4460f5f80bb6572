package solve

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// otherQueue is why a pool lost that would have won in the queue that was not picked.
const otherQueue vram.Reason = "OtherQueue"

// BetterQueue picks between the solutions of one workload in two queues, by the order in which the solver ranks pools.
// The first wins a tie. What it returns lists the candidates of both.
func BetterQueue(first, second Solution, policy vram.Policy) Solution {
	// A queue that lacks the pool has less to say than the one that has it, even if that is only that it is closed.
	lacksPool := func(solution Solution) bool {
		return solution.Refusal != nil && solution.Refusal.Reason == vram.NotInQueue
	}
	winner, loser := first, second
	if !lacksPool(second) && (lacksPool(first) || vram.Outranks(second.Result, first.Result, policy)) {
		winner, loser = second, first
	}
	// Each solution lists the other queue's pools as out of reach, so those rows are replaced.
	rows := slices.Clone(winner.Candidates)
	for _, candidate := range loser.Candidates {
		at := slices.IndexFunc(rows, func(row vram.Candidate) bool {
			return row.Flavor == candidate.Flavor && row.Resource == candidate.Resource
		})
		if at < 0 || candidate.Reason == vram.NotInQueue || rows[at].Reason != vram.NotInQueue {
			continue
		}
		if candidate.Chosen {
			candidate.Chosen, candidate.Reason, candidate.Message = false, otherQueue, "is in the other queue, and no better"
			if loser.Grows && !winner.Grows {
				candidate.Message = "is in another queue, and has room only on nodes that would have to be added"
			}
		}
		rows[at] = candidate
	}
	winner.Candidates = rows
	return winner
}
