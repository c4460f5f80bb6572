package workloads

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// follow reports how the child stands.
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

	if err := p.steer(ctx, current, seen); err != nil || p.status.Child == nil || p.status.Child.Replacing {
		return err
	}
	return p.checkDuration(ctx, seen)
}

// steer carries edits to a live child, and moves it while it waits.
func (p *pass) steer(ctx context.Context, current child, seen survey) error {
	madeFrom := current.object().GetAnnotations()
	reshaped := madeFrom[keys.SpecHash] != p.specHash()
	edited := reshaped || p.typ == serviceType && madeFrom[keys.Revision] != p.revision()
	if p.waits = edited || seen.waiting(); !p.waits {
		p.reportProgress(current, seen, nil)
		return nil
	}
	if edited && p.typ == jobType && (!seen.suspended || !seen.untouched) {
		p.reportBlockedEdit(current, seen, "It came after the job had started.")
		return nil
	}

	s, err := p.decide(ctx, func(snapshot *inventory.Snapshot, d *draft) step {
		if edited {
			return p.planEdit(snapshot, d, current, reshaped)
		}
		return p.planWait(snapshot, d, current, seen)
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

func (p *pass) apply(ctx context.Context, current child, seen survey, s step) error {
	target, inPlace := current.(editable)
	if !inPlace || current.gang() && s.change != touchUp {
		return p.replace(ctx, current, s, p.noteOf(s))
	}
	obstacle, err := p.ensureClaims(ctx, s.draft.claims)
	if obstacle == nil && err == nil {
		obstacle, err = p.patch(ctx, target, s)
	}
	if obstacle != nil || err != nil {
		if p.inventory.Withdraw(p.run()); obstacle != nil {
			p.waits = false
			p.wakeIn(retryInterval)
			p.reportBlockedEdit(current, seen, obstacle.message)
		}
		return err
	}
	if s.change != touchUp {
		inventory.FromWorkload.Count(s.Result)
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

// patch returns why the API server refuses the edit, if it does.
func (p *pass) patch(ctx context.Context, current editable, s step) (*explanation, error) {
	rendered, err := p.prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	object, before := current.object(), copyOf(current.object())
	if s.change == touchUp {
		rendered.object().GetAnnotations()[keys.SpecHash] = object.GetAnnotations()[keys.SpecHash]
	}
	object.SetLabels(merged(object.GetLabels(), rendered.object().GetLabels()))
	object.SetAnnotations(merged(object.GetAnnotations(), rendered.object().GetAnnotations()))
	current.adopt(rendered, s.change == touchUp)
	if err := p.client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); rejects(err) {
		return &explanation{reasonEditBlocked, err.Error()}, nil
	} else if err != nil {
		return nil, fmt.Errorf("updating the %s: %w", current.gvk().Kind, err)
	}
	return nil, nil
}

// replace deletes a child and makes another, because Kueue does not see an edit to its affinity.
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
