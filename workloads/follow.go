package workloads

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxMoves bounds how often a workload gives up its place in the queue for a pool that has room.
const maxMoves = 3

// follow reports how the child stands, carries edits to it, and moves it while it waits.
func (p *pass) follow(ctx context.Context, current child) error {
	p.recordChild(current)
	p.status.Child.Replacing = false // Until this pass decides so again.
	seen, err := p.survey(ctx, current)
	if err != nil {
		return err
	}
	if requeued, err := p.requeueIfDisrupted(ctx, current, seen); requeued {
		return err
	}
	if seen.outcome != "" {
		p.reportOutcome(seen.observation, seen.pods)
		return nil
	}
	if current.object().GetDeletionTimestamp() != nil {
		return nil
	}

	_, inPlace := current.(editable)
	madeFrom := current.object().GetAnnotations()
	reshaped := madeFrom[keys.SpecHash] != p.specHash()
	edited := reshaped || inPlace && madeFrom[keys.Revision] != p.revision()
	if p.waits = edited || seen.waiting(); !p.waits {
		p.reportProgress(current, seen, nil)
		return nil
	}
	if edited && !inPlace && (!seen.suspended || !seen.untouched) {
		p.reportBlockedEdit(current, seen, "It came after the job had started.")
		return nil
	}

	s, err := p.decide(ctx, func(snapshot *inventory.Snapshot, d *draft) step {
		if edited {
			return p.planEdit(snapshot, d, current, reshaped)
		}
		return p.planWait(snapshot, d, current, seen, !seen.holdsQuota() && (inPlace || seen.untouched))
	})
	switch {
	case err != nil:
		return err
	case s.change != nothing:
		return p.apply(ctx, current, seen, s)
	case s.Refusal == nil:
		p.reportProgress(current, seen, s.Shortage)
	case !seen.holdsQuota():
		p.reportRefusal(s.Refusal)
	case edited:
		p.reportBlockedEdit(current, seen, s.Refusal.Message)
	default:
		p.reportProgress(current, seen, s.Refusal)
	}
	return nil
}

// step is what to do about a child, with the solver's result that goes with it.
type step struct {
	vram.Result

	draft  *draft
	change change
}

type change int

const (
	nothing change = iota
	// rescale changes the child and leaves its pods alone.
	rescale
	edit
	move
)

// planEdit keeps the choice where it can, so that a new image stays on the same GPUs.
func (p *pass) planEdit(snapshot *inventory.Snapshot, d *draft, current child, reshaped bool) step {
	if !reshaped {
		return step{Result: vram.Result{Choice: p.status.GPU}, draft: d, change: rescale}
	}
	if _, inPlace := current.(editable); !inPlace {
		// Even if the new spec is refused: the old one must not run.
		return step{Result: d.solve(snapshot), draft: d, change: edit}
	}
	if record, found := recordOf(current); found && record.Answers(d.request) {
		if again := d.recheck(snapshot, &record.Choice, 1); again.Refusal == nil {
			record.Defaults, record.Replicas = again.Choice.Defaults, current.replicas()
			return step{Result: vram.Result{Choice: &record.Choice}, draft: d, change: edit}
		}
	}
	switch result := d.solve(snapshot); {
	case result.Refusal == nil:
		return step{Result: result, draft: d, change: edit}
	case p.spec.Replicas != nil && *p.spec.Replicas < current.replicas():
		// GPUs are given back even while the rest of the edit cannot run.
		return step{Result: vram.Result{Choice: p.status.GPU}, draft: d, change: rescale}
	default:
		return step{Result: result, draft: d}
	}
}

// planWait finds out what the child waits for, and whether another choice would spare it that.
func (p *pass) planWait(snapshot *inventory.Snapshot, d *draft, current child, seen survey, movable bool) step {
	stay := step{Result: d.recheck(snapshot, p.status.GPU, current.replicas()), draft: d}
	if cause := seen.abandoned(); cause != nil {
		if movable && p.status.Moves < maxMoves && stay.Refusal == nil {
			return step{Result: d.solve(snapshot), draft: d, change: move}
		}
		stay.Refusal = cmp.Or(stay.Refusal, &vram.Refusal{Reason: reasonChildRejected, Message: "Kueue could not start it: " + cause.Message})
		return stay
	}
	gone := stay.Refusal != nil
	if !gone && seen.holdsQuota() {
		stay.Result = d.recheck(snapshot, p.status.GPU, 1)
	}
	if p.status.GPU == nil || !gone && (!movable || stay.Shortage == nil || !seen.turnedAway() || p.status.Moves >= maxMoves) {
		return stay
	}
	switch other := d.solve(snapshot); {
	case other.Refusal != nil && gone:
		// This one speaks of the whole cluster, and not of the pool that is gone.
		stay.Refusal = other.Refusal
	case other.Refusal == nil && movable && (gone || other.Shortage == nil && !vram.SameDevices(*other.Choice, *p.status.GPU)):
		return step{Result: other, draft: d, change: move}
	}
	return stay
}

func (p *pass) apply(ctx context.Context, current child, seen survey, s step) error {
	target, inPlace := current.(editable)
	if !inPlace {
		return p.replace(ctx, current, s, p.noteOf(s))
	}
	rendered, err := s.draft.render(s.Choice)
	if err != nil {
		return err
	}
	object := current.object()
	if s.change == rescale {
		rendered.object().GetAnnotations()[keys.SpecHash] = object.GetAnnotations()[keys.SpecHash]
	}
	object.SetLabels(merged(object.GetLabels(), rendered.object().GetLabels()))
	object.SetAnnotations(merged(object.GetAnnotations(), rendered.object().GetAnnotations()))
	target.adopt(rendered, s.change == rescale)
	if err := p.client.Update(ctx, object); apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		p.inventory.Withdraw(p.run())
		p.waits, p.lookAgain = false, retryInterval
		p.reportBlockedEdit(current, seen, err.Error())
		return nil
	} else if err != nil {
		return fmt.Errorf("updating the %s: %w", current.gvk().Kind, err)
	}
	if s.change == move {
		p.status.Moves++
		p.notes = append(p.notes, p.noteOf(s))
	}
	p.recordChild(current)
	seen.observation = current.observe()
	p.reportProgress(current, seen, s.Shortage)
	return nil
}

// replace deletes a waiting child and makes another, because Kueue does not see an edit to its affinity.
func (p *pass) replace(ctx context.Context, current child, s step, why note) error {
	// Saved first, or a crash would leave a workload whose child has vanished, and which must not run again.
	p.status.Child.Replacing = true
	if before := workloadOf(p.saved).status.Child; s.change == move && (before == nil || !before.Replacing) {
		p.status.Moves++
	}
	err := p.save(ctx)
	if object := current.object(); err == nil {
		// The preconditions fail if Kueue has started the child meanwhile.
		err = client.IgnoreNotFound(p.client.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground),
			client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}))
	}
	if err != nil {
		p.inventory.Withdraw(p.run())
		return fmt.Errorf("replacing the %s: %w", current.gvk().Kind, err)
	}
	p.notes = append(p.notes, why)
	return p.create(ctx)
}

func (p *pass) noteOf(s step) note {
	if s.change == edit {
		return note{corev1.EventTypeNormal, "Edited", "Its child is made again from the edited spec."}
	}
	return note{corev1.EventTypeNormal, "Moved", fmt.Sprintf("Moved from %s to %s.", describe(p.status.GPU), describe(s.Choice))}
}
