package workloads

import (
	"cmp"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxMoves bounds how often a workload gives up its place in the queue for a pool that has room.
const maxMoves = 3

// step is what to do about a child, with the solver's answer that goes with it.
type step struct {
	inventory.Solution

	draft  *draft
	change change
}

type change int

const (
	nothing change = iota
	// touchUp changes the child and leaves its pods alone.
	touchUp
	edit
	move
)

// planEdit keeps a service's choice where it can, so that a new image stays on the same GPUs.
func (p *pass) planEdit(snapshot *inventory.Snapshot, d *draft, current child, reshaped bool) step {
	leavePods := step{draft: d, change: touchUp}
	if leavePods.Choices = choicesOf(current); !reshaped {
		return leavePods
	}
	if p.typ == jobType {
		// Even if the new spec is refused: the old one must not run.
		return step{Solution: d.solve(snapshot), draft: d, change: edit}
	}
	if record, found := recordOf(current); found && record.Answers(d.request) && !current.gang() {
		if again := d.recheck(snapshot, current, 1); again.Refusal == nil {
			record.Defaults, record.Replicas = again.Choice.Defaults, replicasOf(current)
			return step{Solution: inventory.Solution{Result: vram.Result{Choice: &record.Choice}, Choices: []*kaiwo.Choice{&record.Choice}}, draft: d, change: edit}
		}
	}
	solution := d.solve(snapshot)
	if !current.gang() && current.observe().ready > 0 {
		// Kueue lets no Deployment change its queue while it runs.
		solution = d.solveIn(snapshot, anyClaimed(choicesOf(current)))
	}
	switch {
	case solution.Refusal == nil:
		return step{Solution: solution, draft: d, change: edit}
	case !current.gang() && p.spec.Replicas != nil && *p.spec.Replicas < replicasOf(current):
		// GPUs are given back even while the rest of the edit cannot run.
		return leavePods
	default:
		return step{Solution: solution, draft: d}
	}
}

// planWait finds out what the child waits for, and whether another choice would spare it that.
func (p *pass) planWait(snapshot *inventory.Snapshot, d *draft, current child, seen survey) step {
	stay := step{Solution: d.recheck(snapshot, current, replicasOf(current)), draft: d}
	movable, gone := !seen.holdsQuota() && seen.untouched, stay.Refusal != nil
	if cause := seen.abandoned(); cause != nil {
		if movable && !gone && p.status.Moves < maxMoves {
			return step{Solution: d.solve(snapshot), draft: d, change: move}
		}
		stay.Refusal = cmp.Or(stay.Refusal, &vram.Refusal{Reason: reasonChildRejected, Message: "Kueue could not start it: " + cause.Message})
		return stay
	}
	if !gone && !seen.gang && seen.holdsQuota() {
		// It is the next pod that waits.
		stay.Solution = d.recheck(snapshot, current, 1)
	}
	if p.status.GPU == nil || !gone && (!movable || stay.Shortage == nil || !seen.turnedAway() || p.status.Moves >= maxMoves) {
		return stay
	}
	switch other := d.solve(snapshot); {
	case other.Refusal != nil && gone:
		// This one speaks of the whole cluster, and not of the pool that is gone.
		stay.Refusal = other.Refusal
	case other.Refusal == nil && movable && (gone || other.Shortage == nil && !vram.SameDevices(*other.Choice, *p.status.GPU)):
		return step{Solution: other, draft: d, change: move}
	}
	return stay
}
