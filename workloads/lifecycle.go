package workloads

import (
	"context"
	"fmt"
	"slices"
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
	if installed, err := p.watches.ensure(p.newChild()); err != nil {
		return err
	} else if !installed {
		p.wakeIn(retryInterval)
		p.reportRefusal(&vram.Refusal{Reason: reasonKubeRayNotFound, Message: "The cluster has no kind " + p.newChild().gvk().Kind + ". Have an admin install KubeRay, and turn on Kueue's integration for it."})
		return nil
	}
	current, err := p.findChild(ctx)
	if err != nil {
		return err
	}
	if p.status.Status == kaiwo.StateTerminating {
		return p.terminate(ctx, current)
	}
	ours := current != nil && metav1.IsControlledBy(current.object(), p)
	if known := p.status.Child; !ours && known != nil && !known.Replacing && p.typ == jobType {
		pods, err := p.pods(ctx)
		if err != nil || p.settleLostChild(known, pods) {
			return err
		}
	}
	switch {
	case ours:
		return p.follow(ctx, current)
	case current != nil:
		p.reportObstacle(p.nameTaken(current.gvk().Kind, p.GetName()))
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
func (p *pass) settleLostChild(known *kaiwo.ChildStatus, pods []corev1.Pod) bool {
	lost := func(how string) {
		p.reportOutcome(observation{
			outcome: kaiwo.StateFailed, finishedAt: metav1.Now(), reason: reasonChildLost,
			message: "Its child was deleted " + how + ". Its result is unknown, and it is not run again.",
		}, nil)
	}
	p.disruptions.recordIn(p.key, known, metav1.Now())
	switch last, waited := p.graveyard.find(p.key, known.UID); {
	case last != nil && last.outcome != "" && !p.failedByDisruption(*last):
		p.reportOutcome(*last, nil)
	case slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return len(pod.OwnerReferences) == 0 }):
		lost("and its pods were left to run")
	case len(pods) > 0:
		// The garbage collector is about to delete them, or to orphan them.
	case last != nil:
		p.notes = append(p.notes, note{corev1.EventTypeWarning, "ChildDeleted", "Its child was deleted before it finished, so it is made again."})
		known.Replacing = true
		return false
	case waited < deletionEventLag:
		p.wakeIn(deletionEventLag - waited)
	default:
		lost("while Kaiwo was not watching")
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

	s, err := p.decide(ctx, func(snapshot *inventory.Snapshot, d *draft) step {
		return step{Solution: d.solve(snapshot), draft: d, change: edit}
	})
	if err != nil {
		return err
	}
	if p.waits = true; s.Refusal != nil {
		p.status.Child, p.status.GPU = nil, nil
		p.reportRefusal(s.Refusal)
		return nil
	}
	p.status.GPU = s.Choice
	p.reportSchedulable()

	if obstacle, err := p.ensureClaims(ctx, s.draft.claims); obstacle != nil || err != nil {
		if p.inventory.Withdraw(p.run()); obstacle != nil {
			p.reportObstacle(*obstacle)
		}
		return err
	}
	made, err := p.prepare(ctx, s)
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
	if inventory.FromWorkload.Count(s.Result); s.Caveat != "" {
		p.notes = append(p.notes, note{corev1.EventTypeWarning, "Caveat", s.Caveat})
	}
	p.recordChild(made)
	p.report(kaiwo.StatePending, waitingFor(s.Shortage, nil, made))
	return nil
}

// prepare renders a child that is about to be written, and makes the claim templates that its pods name.
func (p *pass) prepare(ctx context.Context, s step) (child, error) {
	rendered, err := s.draft.render(s.Choices)
	if err != nil {
		return nil, err
	}
	var pods []*corev1.PodSpec
	for _, set := range workersOf(rendered) {
		pods = append(pods, &set.template.Spec)
	}
	// After a refusal the child is written all the same, and Kueue says which template it lacks.
	if err := p.templates.Prepare(ctx, p.GetNamespace(), pods); err != nil && !rejects(err) {
		return nil, err
	}
	return rendered, nil
}

// decide checks the workload and plans a step, whose choice others then count as waiting.
// A malformed workload gets a refusal and no change.
func (p *pass) decide(ctx context.Context, plan func(*inventory.Snapshot, *draft) step) (step, error) {
	latest, err := p.inventory.Snapshot(ctx)
	if err != nil {
		return step{}, err
	}
	d, errs := newDraft(p.workload, p.settings, latest.Catalogue())
	if len(errs) > 0 {
		var malformed step
		malformed.Refusal = &vram.Refusal{Reason: reasonInvalid, Message: errs.ToAggregate().Error()}
		return malformed, nil
	}
	var s step
	err = p.inventory.Decide(ctx, p.run(), func(snapshot *inventory.Snapshot) *inventory.Decision {
		if s = plan(snapshot, d); s.change != edit && s.change != move || s.Refusal != nil || s.Choice == nil {
			return nil
		}
		return &inventory.Decision{ClusterQueue: d.routeFor(snapshot, anyClaimed(s.Choices)).cluster, Choice: *s.Choice}
	})
	return s, err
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
	p.reportObstacle(p.nameTaken(existing.gvk().Kind, p.GetName()))
	return nil
}

func (p *pass) nameTaken(kind, name string) explanation {
	return explanation{reasonNameTaken, fmt.Sprintf("A %s called %s exists and does not belong to this %s. Delete it, or use another name.", kind, name, p.kind)}
}

// reportObstacle is for what keeps a child from being made, and may go away unseen.
func (p *pass) reportObstacle(why explanation) {
	p.status.Child, p.waits = nil, false
	p.wakeIn(retryInterval)
	p.report(kaiwo.StateError, why)
}

// rejects says whether the API server refuses an object itself, so that trying again at once is of no use.
func rejects(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// reportRejected shows why the API server did not take a child, and tries again later.
func (p *pass) reportRejected(ctx context.Context, rejected child, cause error) error {
	p.inventory.Withdraw(p.run())
	why := explanation{reasonChildRejected, fmt.Sprintf("The %s could not be created: %v", rejected.gvk().Kind, cause)}
	if rejects(cause) {
		p.reportObstacle(why)
		return nil
	}
	// A webhook or the API server is down, which passes.
	p.report(kaiwo.StatePending, why)
	if err := p.save(ctx); err != nil {
		return err
	}
	return fmt.Errorf("creating the %s: %w", rejected.gvk().Kind, cause)
}
