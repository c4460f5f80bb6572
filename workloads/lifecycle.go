package workloads

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// retryInterval is for obstacles that no watch reports, such as a stranger's object or a ResourceQuota.
const retryInterval = 10 * time.Second

func (p *pass) reconcile(ctx context.Context) error {
	current, err := p.findChild(ctx)
	if err != nil {
		return err
	}
	ours := current != nil && metav1.IsControlledBy(current.object(), p)
	if !ours && p.settleLostChild() {
		return nil
	}
	switch {
	case ours:
		return p.follow(ctx, current)
	case current != nil:
		p.reportNameTaken(current)
		return nil
	}
	return p.create(ctx)
}

// findChild returns the object of the child's name, ours or not, or nil.
func (p *pass) findChild(ctx context.Context) (child, error) {
	found := p.newChild()
	err := p.client.Get(ctx, p.key.NamespacedName, found.object())
	if known := p.status.Child; known != nil && (known.Replacing || apierrors.IsNotFound(err) || err == nil && found.object().GetUID() != known.UID) {
		found = p.newChild()
		err = p.live.Get(ctx, p.key.NamespacedName, found.object())
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return found, nil
}

// settleLostChild deals with a child that someone else deleted, and says whether that ends the pass.
// It must not run again if it finished, or may have.
func (p *pass) settleLostChild() bool {
	known := p.status.Child
	if known == nil || known.Replacing || p.typ != jobType {
		return false
	}
	last, waited := p.graveyard.find(p.key, known.UID)
	switch {
	case last != nil && last.outcome != "":
		p.reportOutcome(*last, nil)
	case last != nil:
		p.notes = append(p.notes, note{corev1.EventTypeWarning, "ChildDeleted", "Its child was deleted before it finished, so it is made again."})
		known.Replacing = true
		return false
	case waited < deletionEventLag:
		p.lookAgain = deletionEventLag - waited
	default:
		p.reportOutcome(observation{
			outcome: kaiwo.StateFailed, finishedAt: metav1.Now(), reason: reasonChildLost,
			message: "Its child was deleted while Kaiwo was not watching. It may have finished, so it is not run again.",
		}, nil)
	}
	return true
}

func (p *pass) create(ctx context.Context) error {
	// Kueue finds a Workload by its owner's name, and would start the new child on the old one's quota and nodes.
	kind := p.newChild().gvk().Kind
	if leftOver, err := p.queuedFor(ctx, kind, p.GetName()); err != nil || len(leftOver) > 0 {
		p.report(kaiwo.StatePending, explanation{string(vram.Queued), "It waits for Kueue's Workload for an earlier " + kind + " of its name to go."})
		return err
	}

	var d *draft
	var result vram.Result
	err := p.decide(ctx, func(snapshot *inventory.Snapshot, checked *draft) *kaiwo.Choice {
		if d, result = checked, checked.solve(snapshot); result.Refusal != nil {
			return nil
		}
		return result.Choice
	})
	if d == nil {
		return err
	}
	p.waits = true
	if result.Refusal != nil {
		p.status.Child, p.status.GPU = nil, nil
		p.reportRefusal(result.Refusal)
		return nil
	}

	made, err := d.render(result.Choice)
	if err != nil {
		return err
	}
	switch err := p.client.Create(ctx, made.object()); {
	case apierrors.IsAlreadyExists(err):
		return p.meetExisting(ctx)
	case err != nil:
		p.status.Child = nil
		return p.reportRejected(ctx, made, err)
	}
	p.recordChild(made)
	p.reportSchedulable()
	p.report(kaiwo.StatePending, waitingFor(result.Shortage, nil, made))
	return nil
}

// decide checks the workload and lets choose make a choice, which others then count as waiting.
// If the workload is malformed it reports that, and does not call choose.
func (p *pass) decide(ctx context.Context, choose func(*inventory.Snapshot, *draft) *kaiwo.Choice) error {
	latest, err := p.inventory.Snapshot(ctx)
	if err != nil {
		return err
	}
	d, errs := newDraft(p.workload, p.settings, latest.Catalogue())
	if len(errs) > 0 {
		p.reportRefusal(&vram.Refusal{Reason: reasonInvalid, Message: errs.ToAggregate().Error()})
		return nil
	}
	return p.inventory.Decide(ctx, p.run(), func(snapshot *inventory.Snapshot) *inventory.Decision {
		if choice := choose(snapshot, d); choice != nil {
			return &inventory.Decision{ClusterQueue: d.target(snapshot).ClusterQueue, Choice: *choice}
		}
		return nil
	})
}

// meetExisting handles an object that the cache did not show: a stranger's, or our own that is too new.
func (p *pass) meetExisting(ctx context.Context) error {
	p.inventory.Withdraw(p.run())
	existing := p.newChild()
	if err := p.live.Get(ctx, p.key.NamespacedName, existing.object()); err != nil {
		return fmt.Errorf("reading the existing %s: %w", existing.gvk().Kind, err)
	}
	if metav1.IsControlledBy(existing.object(), p) {
		return p.follow(ctx, existing)
	}
	p.reportNameTaken(existing)
	return nil
}

func (p *pass) reportNameTaken(other child) {
	p.status.Child, p.lookAgain = nil, retryInterval
	p.report(kaiwo.StateError, explanation{reasonNameTaken, fmt.Sprintf(
		"A %s called %s exists and does not belong to this %s. Delete it, or use another name.", other.gvk().Kind, p.GetName(), p.kind)})
}

// reportRejected shows why the API server did not take a child, and tries again later.
func (p *pass) reportRejected(ctx context.Context, rejected child, cause error) error {
	p.inventory.Withdraw(p.run())
	why := explanation{reasonChildRejected, fmt.Sprintf("The %s could not be created: %v", rejected.gvk().Kind, cause)}
	if apierrors.IsInvalid(cause) || apierrors.IsForbidden(cause) || apierrors.IsBadRequest(cause) {
		p.waits, p.lookAgain = false, retryInterval
		p.report(kaiwo.StateError, why)
		return nil
	}
	// A webhook or the API server is down, which passes.
	p.report(kaiwo.StatePending, why)
	if err := p.save(ctx); err != nil {
		return err
	}
	return fmt.Errorf("creating the %s: %w", rejected.gvk().Kind, cause)
}
