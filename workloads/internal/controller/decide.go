package controller

import (
	"cmp"
	"context"
	"time"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// maxMoves bounds how often a parent gives up its place in the queue for a pool that has room.
const maxMoves = 3

// passedOverPatience is how long Kueue may leave a child waiting in a pool that seems to have room, before the child looks elsewhere.
// Kueue also counts what other pods take of a node's CPU and memory.
const passedOverPatience = 10 * time.Second

// decision is what to do about a child, with the solver's answer that goes with it.
type decision struct {
	inventory.Solution

	action action
	// draft is nil if the parent is malformed.
	draft *render.Draft
	// standby names the Workload that the action takeStandby takes.
	standby string
}

// action is what a decision does to the child.
type action int

const (
	leaveAlone action = iota
	// keepPods edits the child and leaves its pod template as it is.
	keepPods
	// applyEdit gives the child the parent's present spec, or makes it in the first place.
	applyEdit
	// move gives a waiting child another choice.
	move
	// takeStandby makes the child with the choice of a standby that has been admitted.
	takeStandby
)

// decider works out a decision. It changes nothing, so it may be called more than once.
type decider func(*inventory.Snapshot, *render.Draft) decision

// withDraft runs a decider on the parent's draft. A malformed parent gets a refusal, and its child is left alone.
func (p *pass) withDraft(snapshot *inventory.Snapshot, decide decider) decision {
	draft, errs := render.NewDraft(p.Parent, p.Settings, snapshot)
	if len(errs) > 0 {
		var d decision
		d.Refusal = &vram.Refusal{Reason: reasonInvalid, Message: errs.ToAggregate().Error()}
		return d
	}
	d := decide(snapshot, draft)
	d.draft = draft
	return d
}

// decide makes a decision while no other parent does. If it takes devices that are free, they are reserved for this parent.
func (p *pass) decide(ctx context.Context, decide decider) (decision, error) {
	var err error
	d := p.withDraft(p.snapshot, func(_ *inventory.Snapshot, draft *render.Draft) (d decision) {
		err = p.Inventory.Decide(ctx, p.RunID(), func(snapshot *inventory.Snapshot) *inventory.Decision {
			d = decide(snapshot, draft)
			if d.action != applyEdit && d.action != move || d.Choice == nil || d.Refusal != nil || d.Shortage != nil {
				return nil
			}
			return &inventory.Decision{ClusterQueue: draft.QueueFor(snapshot, d.Choices), Choice: *d.Choice}
		})
		return d
	})
	return d, err
}

// solverInput is equal for parents whose drafts would get the same answers from the solver.
func (p *pass) solverInput(d decision) string {
	if d.draft == nil {
		return p.RunID()
	}
	return d.draft.SolverInput(p.snapshot)
}

// decideOnEdit decides how an edit reaches the child. A service keeps its choice where it can, so that a new image stays on its GPUs.
func (p *pass) decideOnEdit(snapshot *inventory.Snapshot, draft *render.Draft, state childState, needsNewPods bool) decision {
	current := state.child
	samePods := decision{Solution: inventory.Solution{ClusterQueue: p.queueOf(current), Choices: child.Choices(current)}, action: keepPods}
	if !needsNewPods {
		return samePods
	}
	if p.Type == parent.Job {
		// This holds even if the new spec is refused, since the old one must not run.
		return decision{Solution: draft.Solve(snapshot), action: applyEdit}
	}
	if record, found := child.Record(current); found && draft.MayKeep(record) && !current.Gang() {
		if again := draft.Recheck(snapshot, current, 1); again.Refusal == nil {
			choice := &record.Choice
			choice.Defaults, choice.Replicas = again.Choice.Defaults, child.Replicas(current)
			return decision{
				Solution: inventory.Solution{Result: vram.Result{Choice: choice}, Choices: []*kaiwo.Choice{choice}},
				action:   applyEdit,
			}
		}
	}
	if state.admittedWorkload() != nil {
		draft = draft.InPlace()
	}
	if kept, found := sameGPUsForCluster(snapshot, draft, state); found {
		return decision{Solution: kept, action: applyEdit}
	}
	solution := draft.Solve(snapshot)
	if !current.Gang() && state.Ready > 0 {
		// Kueue lets no Deployment change its queue while it runs.
		solution = draft.SolveIn(snapshot, draft.LaneOf(current))
	}
	switch {
	case solution.Refusal == nil:
		return decision{Solution: solution, action: applyEdit}
	case !current.Gang() && p.Spec.Replicas != nil && *p.Spec.Replicas < child.Replicas(current):
		// GPUs are given back even while the rest of the edit cannot run.
		return samePods
	}
	return decision{Solution: solution}
}

// decideWhileWaiting finds out what a child waits for, and moves it if another choice would spare it that.
//
// Nearly always the child stays. That is worked out without the inventory's lock on decisions, so that
// thousands of waiting parents hold up no new one.
func (p *pass) decideWhileWaiting(ctx context.Context, state childState) (decision, error) {
	passedOver := p.passedOverSince.get(p.key)
	lasting := !passedOver.IsZero() && p.Clock.Since(passedOver) >= passedOverPatience
	decide := func(snapshot *inventory.Snapshot, draft *render.Draft) decision {
		return p.stayOrMove(snapshot, draft, state, lasting)
	}
	d := p.withDraft(p.snapshot.Without(p.RunID()), decide)
	var err error
	if d.action == leaveAlone && d.Refusal == nil {
		p.notePassedOver(state, d.Shortage == nil)
		err = p.addStandby(ctx, state)
	} else if d.action != leaveAlone {
		p.passedOverSince.forget(p.key)
		d, err = p.decide(ctx, decide)
		if lasting && d.action == move && p.Status.GPU != nil && state.child.Gang() {
			p.movingFrom.set(p.key, p.choicesHeld())
		}
		// If another parent's reservation is in the way, no event says when that ends.
		p.wakeIn(time.Second)
	}
	lacks := cmp.Or(d.Refusal, d.Shortage)
	if lacks != nil && (explanation{string(lacks.Reason), lacks.Message}).isContention() {
		// Which kind of contention it is makes no difference to those behind the first in line.
		lacks = &vram.Refusal{}
	}
	p.waitsFor = parent.Hash(
		p.solverInput(d), child.Choices(state.child), child.Replicas(state.child), lacks, d.OthersWait, p.standbysState(state),
		state.holdsQuota(), state.Untouched, state.turnedAway(), state.lastAttempt(), p.Status.Moves < maxMoves, lasting)
	return d, err
}

// notePassedOver keeps track of how long Kueue has left a child waiting although its pool seems to have room.
func (p *pass) notePassedOver(state childState, hasRoom bool) {
	if !hasRoom || state.lastAttempt() != inventory.NoRoom {
		p.passedOverSince.forget(p.key)
		return
	}
	since := p.passedOverSince.update(p.key, func(since time.Time) time.Time { return cmp.Or(since, p.Clock.Now()) })
	if left := passedOverPatience - p.Clock.Since(since); left > 0 {
		p.wakeIn(left)
	}
}

// stayOrMove decides whether a waiting child keeps its choice. It moves if Kueue has given up on it, if it no longer fits, or if Kueue has
// turned it away and another pool has room for which it can have no standby. PassedOver is set if the model's room has proved false.
func (p *pass) stayOrMove(snapshot *inventory.Snapshot, draft *render.Draft, state childState, passedOver bool) decision {
	stay := decision{Solution: draft.RecheckAsMade(snapshot, state.child, child.Replicas(state.child))}
	movable, unfit, movesLeft := !state.holdsQuota() && state.Untouched, stay.Refusal != nil, p.Status.Moves < maxMoves
	if cause := state.abandoned(); cause != nil {
		if movable && !unfit && movesLeft {
			return decision{Solution: draft.Solve(snapshot), action: move}
		}
		stay.Refusal = cmp.Or(stay.Refusal, &vram.Refusal{
			Reason: render.ChildRejected, Message: "Kueue could not start it: " + cause.Message,
		})
		return stay
	}
	if !unfit && !state.child.Gang() && state.holdsQuota() {
		// Some pods of the Deployment run, so what waits is the next one.
		stay.Solution = draft.RecheckAsMade(snapshot, state.child, 1)
	}
	// Until Kueue has turned the child away, it may be about to admit it where it is. If it preempts for it, it will.
	turnedAway := state.turnedAway() && state.lastAttempt() != inventory.Preempting && (len(p.standbys) == 0 || p.allFoundNoRoom(state))
	wantsRoom := movable && movesLeft && (stay.Shortage != nil || passedOver) && turnedAway && p.Status.GPU != nil
	var other inventory.Solution
	switch {
	case unfit:
		other = draft.Solve(snapshot)
	case wantsRoom && stay.OthersWait:
		// The flavor of a Ray head has filled up, which holds up the standbys too.
		other = draft.Solve(snapshot)
	case wantsRoom && !p.waitsWithStandbys(state) && snapshot.RanksByRoom():
		other = draft.SolveOther(snapshot, p.choicesHeld())
	default:
		return stay
	}
	otherDevices := other.Choice != nil && p.Status.GPU != nil && !vram.SameDevices(*other.Choice, *p.Status.GPU)
	switch {
	case other.Refusal != nil && unfit:
		// This refusal speaks of the whole cluster, and not only of the child's pool.
		stay.Refusal = other.Refusal
	case other.Refusal != nil || !movable:
	case unfit && (otherDevices || movesLeft), (otherDevices || stay.OthersWait) && other.Shortage == nil:
		// On the same devices, what helps is another flavor for the head, or defaults that allow for a new DaemonSet or LimitRange.
		return decision{Solution: other, action: move}
	}
	return stay
}
