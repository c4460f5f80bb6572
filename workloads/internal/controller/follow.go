package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// follow looks after a child that exists, and reports how it is doing.
func (p *pass) follow(ctx context.Context, current child.Child) error {
	if err := p.revertOthersEdits(ctx, current); err != nil {
		return err
	}
	p.recordChild(current)
	p.Status.Child.Replacing = false // Until this pass decides so again.
	state, err := p.stateOf(ctx, current)
	if err != nil {
		return err
	}
	if err := p.recordUse(ctx, state); err != nil {
		return err
	}
	p.recordProgress(state.Observation)
	if suspended, err := p.followSuspension(ctx, state); suspended || err != nil {
		return err
	}
	if err := p.keepService(ctx, current); err != nil {
		return err
	}
	if waits, err := p.continueBackOff(ctx, state); waits || err != nil {
		return err
	}
	if state.Outcome == "" && current.Object().GetDeletionTimestamp() == nil {
		if state.blockage, err = p.findBlockage(ctx, state); err != nil {
			return err
		}
	}
	if requeued, err := p.requeueIfDisrupted(ctx, state); requeued {
		return err
	}
	if state.rollout, err = p.rolloutOf(ctx, current); err != nil {
		return err
	}
	if busy, err := p.finishRolloutSteps(ctx, state); busy || err != nil {
		return err
	}
	if gaveUp, err := p.giveUpIfBlocked(ctx, state); gaveUp || err != nil {
		return err
	}
	if state.Outcome != "" {
		state.Message = podFailure(state.pods, current, state.Message)
		p.reportOutcome(state.Observation)
		return nil
	}
	if current.Object().GetDeletionTimestamp() != nil {
		// KubeRay's finalizer holds a child that is being replaced, and a standby may have the quota for the next.
		return p.keepStandbys(ctx)
	}
	if err := p.queueAfreshIfWorkloadIsGone(ctx, state); err != nil {
		return err
	}
	held, err := p.holdEditForDownload(ctx, state)
	if err == nil && !held {
		err = p.editOrMove(ctx, state)
	}
	if err != nil || p.Status.Child == nil || p.Status.Child.Replacing {
		return err
	}
	return p.checkDuration(ctx, state)
}

// editOrMove carries the parent's edits to its child, and moves a child that waits to a pool with room.
func (p *pass) editOrMove(ctx context.Context, state childState) error {
	madeFrom := state.child.Object().GetAnnotations()
	needsNewPods := madeFrom[keys.SpecHash] != p.SpecHash()
	edited := needsNewPods || p.Type == parent.Service && madeFrom[keys.Revision] != p.Revision()
	var d decision
	var err error
	switch {
	case edited && p.Type == parent.Job && (!state.Suspended || !state.Untouched) && (p.saved.Started() || !state.neverRan()):
		p.reportBlockedEdit(state, "It came after the job had started.")
		return nil
	case edited:
		d, err = p.decide(ctx, func(snapshot *inventory.Snapshot, draft *render.Draft) decision {
			return p.decideOnEdit(snapshot, draft, state, needsNewPods)
		})
		// What becomes of an edit depends on the whole child, so this parent is in a group of its own on the waiting list.
		p.waitsFor = p.RunID()
	case state.rollout.underWay():
		return p.rollOut(ctx, state)
	case state.waiting():
		if p.mayHaveStandbys(state) {
			if err := p.keepStandbys(ctx); err != nil {
				return err
			}
			p.forgetStandbysOfAnotherPriority(state)
		}
		if admitted := p.admittedStandby(); admitted != nil {
			return p.handOver(ctx, state, admitted)
		}
		d, err = p.decideWhileWaiting(ctx, state)
	default:
		p.passedOverSince.forget(p.key)
		p.reportProgress(state, nil)
		return nil
	}
	switch {
	case err != nil:
		return err
	case d.action != leaveAlone:
		return p.apply(ctx, state, d)
	case d.Refusal == nil:
		p.reportProgress(state, d.Shortage)
		p.keepReasonUnlessFirst()
	case !state.holdsQuota():
		p.reportRefusal(d.Refusal)
		if d.Refusal.Reason == inventory.ZeroRequests {
			// Unlike any other child that cannot run, this one would hold up its whole queue.
			return p.deleteForReplacement(ctx, state.child)
		}
	case edited:
		p.reportBlockedEdit(state, d.Refusal.Message)
	default:
		p.reportProgress(state, d.Refusal)
	}
	return nil
}

// apply changes the child as decided: in place if its kind allows that, and else by making it again.
func (p *pass) apply(ctx context.Context, state childState, d decision) error {
	if p.needsSuccessor(state, d) {
		return p.replaceBySuccessor(ctx, state, d)
	}
	current, editable := state.child.(child.Editable)
	if !editable || current.Gang() && d.action != keepPods {
		return p.replace(ctx, state.child, d.action == move, p.eventFor(d))
	}
	obstacle, err := p.ensureCompanions(ctx, d.draft.Companions)
	if obstacle == nil && err == nil {
		obstacle, err = p.patch(ctx, current, d)
	}
	if obstacle != nil || err != nil {
		p.Inventory.Withdraw(p.RunID())
		if obstacle != nil {
			p.waitsFor = ""
			p.wakeIn(retryInterval)
			p.reportBlockedEdit(state, obstacle.message)
		}
		return err
	}
	if d.action != keepPods {
		inventory.FromWorkload.Count(d.Result)
	}
	if d.action == applyEdit {
		p.Status.Retry = nil // It was other pods that failed to start.
	}
	if d.action == move {
		p.Status.Moves++
		p.events = append(p.events, p.eventFor(d))
	}
	p.recordChild(current)
	state.Observation = current.Observe()
	p.reportProgress(state, d.Shortage)
	return nil
}

// patch edits the child in place. It returns why the API server refuses the edit, if it does.
func (p *pass) patch(ctx context.Context, current child.Editable, d decision) (*explanation, error) {
	rendered, err := p.render(ctx, d)
	if err != nil {
		return nil, err
	}
	if kept, err := p.keepsAutoscaledReplicas(ctx, current, child.Replicas(rendered)); err != nil {
		return nil, err
	} else if kept {
		rendered.Scale(child.Replicas(current))
	}
	object, before := current.Object(), copyOf(current.Object())
	if d.action == keepPods {
		rendered.Object().GetAnnotations()[keys.SpecHash] = object.GetAnnotations()[keys.SpecHash]
	}
	object.SetLabels(merged(object.GetLabels(), rendered.Object().GetLabels()))
	object.SetAnnotations(merged(object.GetAnnotations(), rendered.Object().GetAnnotations()))
	current.Adopt(rendered, d.action == keepPods)
	if err := p.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); isRejection(err) {
		return &explanation{reasonEditBlocked, err.Error()}, nil
	} else if err != nil {
		return nil, fmt.Errorf("updating the %s: %w", p.childKind(), err)
	}
	return nil, nil
}

// replace deletes a child and makes another, because Kueue does not see an edit to a waiting child's affinity.
func (p *pass) replace(ctx context.Context, current child.Child, isMove bool, why event) error {
	if err := p.deleteForReplacement(ctx, current); err != nil {
		return err
	}
	if isMove {
		p.Status.Moves++
	}
	p.events, p.waitsFor = append(p.events, why), ""
	return p.create(ctx)
}

// deleteForReplacement deletes a child in whose place another will be made.
func (p *pass) deleteForReplacement(ctx context.Context, current child.Child) error {
	// This is saved first. Otherwise a crash would leave a parent whose child has vanished, and which must not run again.
	p.Status.Child.Replacing = true
	err := p.save(ctx)
	if err == nil {
		object := current.Object()
		// The preconditions fail if Kueue has started the child meanwhile.
		err = client.IgnoreNotFound(p.Client.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground),
			client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}))
	}
	if err != nil {
		return fmt.Errorf("replacing the %s: %w", p.childKind(), err)
	}
	return nil
}

// eventFor returns the event that tells the user of an edit or a move.
func (p *pass) eventFor(d decision) event {
	if d.action == applyEdit {
		return event{corev1.EventTypeNormal, "Edited", "Its child is made again from the edited spec."}
	}
	if describe(p.Status.GPU) == describe(d.Choice) {
		return event{corev1.EventTypeNormal, "Moved", "Its child is made again, for the nodes and the namespace's rules as they are now."}
	}
	return event{corev1.EventTypeNormal, "Moved", fmt.Sprintf("Moved from %s to %s.", describe(p.Status.GPU), describe(d.Choice))}
}
