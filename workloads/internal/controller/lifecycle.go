package controller

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby"
)

// retryInterval is how often an obstacle is looked at that no watch reports, such as somebody else's object or a ResourceQuota.
const retryInterval = 10 * time.Second

// reconcile finds the parent's child, and makes it or follows it.
func (p *pass) reconcile(ctx context.Context) error {
	if installed, err := p.watchKind(child.KindFor(p.Parent)); err != nil {
		return err
	} else if !installed {
		p.wakeIn(retryInterval)
		p.reportRefusal(&vram.Refusal{Reason: reasonKubeRayNotFound, Message: fmt.Sprintf(
			"The cluster has no kind %s. Have an admin install KubeRay, and turn on Kueue's integration for it.", p.childKind())})
		return nil
	}
	current, err := p.findChild(ctx)
	if err != nil {
		return err
	}
	if p.StartsAgain() {
		if gone, err := p.endAttempt(ctx, current); !gone {
			return err
		}
	}
	if p.Status.Status == kaiwo.StateTerminating {
		return p.terminate(ctx, current)
	}
	if ends, err := p.endIfUnattended(ctx); ends {
		return err
	}
	return p.followOrCreate(ctx, current)
}

// followOrCreate looks after the parent's child, or makes one if it should have one.
func (p *pass) followOrCreate(ctx context.Context, current child.Child) error {
	ours := current != nil && metav1.IsControlledBy(current.Object(), p)
	if !ours && p.Type == parent.Job {
		if err := p.recallUnrecordedChild(ctx); err != nil {
			return err
		}
	}
	if known := p.Status.Child; !ours && known != nil && !known.Replacing && p.Type == parent.Job {
		pods, err := p.pods(ctx)
		if err != nil || !p.mayReplaceDeletedChild(pods) {
			return err
		}
	}
	if ours {
		return p.follow(ctx, current)
	}
	p.stopMeters(p.now())
	switch {
	case p.Spec.Suspend:
		p.Status.GPU = nil
		p.reportSuspended()
		return p.stopDownload(ctx)
	case p.backingOff():
		return nil
	case current != nil:
		p.reportObstacle(p.nameTaken(p.childKind(), p.GetName()))
		return nil
	}
	return p.create(ctx)
}

func (p *pass) newChild() child.Child {
	return child.KindFor(p.Parent).New()
}

func (p *pass) childKind() string {
	return p.newChild().GVK().Kind
}

// findChild returns the object that has the child's kind and name, whoever made it, or nil.
// It asks the API server itself whenever the cache and the status disagree, or the child is being replaced.
func (p *pass) findChild(ctx context.Context) (child.Child, error) {
	found := p.newChild()
	err := p.Client.Get(ctx, p.key.NamespacedName, found.Object())
	known := p.Status.Child
	if known != nil && (known.Replacing || apierrors.IsNotFound(err) || err == nil && found.Object().GetUID() != known.UID) {
		found = p.newChild()
		err = p.Live.Get(ctx, p.key.NamespacedName, found.Object())
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return found, nil
}

// create makes the parent's child, once it has its data.
func (p *pass) create(ctx context.Context) error {
	if p.Status.Retry != nil {
		p.Status.Retry.At = nil
	}
	p.stopMeters(p.now())
	p.prebuilt = ""
	if waits, err := p.awaitDownload(ctx); waits || err != nil {
		return err
	}
	return p.createChild(ctx)
}

// createChild solves the parent's request and makes its child.
func (p *pass) createChild(ctx context.Context) error {
	if err := p.keepStandbys(ctx); err != nil {
		return err
	}
	admitted := cmp.Or(p.successor(), p.admittedStandby())
	if admitted != nil {
		p.standbys = []standby.Standby{*admitted}
	}
	// Kueue finds a Workload by its owner's name, and would start the new child on the old one's quota and nodes.
	if leftOver, err := p.workloadsFor(ctx, p.childKind(), p.GetName()); err != nil || len(leftOver) > 0 {
		if admitted != nil {
			return err // This takes a moment, and is not worth a write.
		}
		message := "It waits for Kueue's Workload for an earlier " + p.childKind() + " of its name to go."
		p.report(kaiwo.StatePending, explanation{string(vram.Queued), message})
		return err
	}
	d, err := p.decide(ctx, func(snapshot *inventory.Snapshot, draft *render.Draft) decision {
		if admitted != nil {
			return decision{Solution: admitted.Solution, action: takeStandby, standby: admitted.Name}
		}
		if from := p.movingFrom.get(p.key); from != nil {
			if other := draft.SolveOther(snapshot, from); other.Refusal == nil {
				return decision{Solution: other, action: applyEdit}
			}
		}
		return decision{Solution: draft.Solve(snapshot), action: applyEdit}
	})
	p.movingFrom.forget(p.key)
	if err != nil {
		return err
	}
	if d.Refusal != nil {
		p.Status.Child, p.Status.GPU, p.waitsFor = nil, nil, p.solverInput(d)
		p.reportRefusal(d.Refusal)
		return nil
	}
	p.Status.GPU = d.Choice
	p.reportSchedulable()
	waits := whyWaiting(d.Shortage, nil, p.childKind())
	if err := p.recordCreation(ctx, waits); err != nil {
		return err
	}

	if obstacle, err := p.ensureCompanions(ctx, d.draft.Companions); obstacle != nil || err != nil {
		p.Inventory.Withdraw(p.RunID())
		if obstacle != nil {
			p.reportObstacle(*obstacle)
		}
		return err
	}
	made, err := p.render(ctx, d)
	if err != nil {
		return err
	}
	switch err := p.Client.Create(ctx, made.Object()); {
	case apierrors.IsAlreadyExists(err):
		return p.meetExisting(ctx)
	case err != nil:
		return p.reportRejected(ctx, err)
	}
	inventory.FromWorkload.Count(d.Result)
	if d.Caveat != "" {
		p.events = append(p.events, event{corev1.EventTypeWarning, "Caveat", d.Caveat})
	}
	p.noteStandbyTaken(d)
	// The child's own event brings the next pass, which puts the parent on the waiting list.
	p.recordChild(made)
	p.recordProgress(made.Observe())
	p.report(kaiwo.StatePending, waits)
	return nil
}

// noteStandbyTaken adds an event if a child runs on other GPUs than those that it first waited for.
func (p *pass) noteStandbyTaken(d decision) {
	if d.action == takeStandby && p.successor() == nil {
		message := "It runs on " + describe(d.Choice) + ", which was free first."
		p.events = append(p.events, event{corev1.EventTypeNormal, "StandbyAdmitted", message})
	}
}

// render completes a child that is about to be written, and makes the claim templates that its pods name.
func (p *pass) render(ctx context.Context, d decision) (child.Child, error) {
	rendered, err := d.draft.Render(d.Solution)
	if err != nil {
		return nil, err
	}
	if labels := rendered.Object().GetLabels(); d.action == takeStandby {
		labels[keys.KueuePrebuiltWorkload] = d.standby
	} else if standby.Named(labels) != "" {
		delete(labels, keys.KueuePrebuiltWorkload) // It was pasted from another job's child.
	}
	if p.Type == parent.Service {
		rendered.Object().GetLabels()[keys.AppliedHash] = notRecorded
	}
	var pods []*corev1.PodSpec
	for _, set := range child.Workers(rendered) {
		pods = append(pods, &set.Template.Spec)
	}
	// If a template is refused the child is written all the same, and Kueue says which template it lacks.
	if err := p.Templates.Prepare(ctx, p.GetNamespace(), pods); err != nil && !isRejection(err) {
		return nil, err
	}
	return rendered, nil
}

// meetExisting handles an object of the child's name that the cache did not show: somebody else's, or a child that is too new.
func (p *pass) meetExisting(ctx context.Context) error {
	p.Inventory.Withdraw(p.RunID())
	existing := p.newChild()
	if err := p.Live.Get(ctx, p.key.NamespacedName, existing.Object()); err != nil {
		return fmt.Errorf("reading the existing %s: %w", p.childKind(), err)
	}
	if metav1.IsControlledBy(existing.Object(), p) {
		return p.follow(ctx, existing)
	}
	p.reportObstacle(p.nameTaken(p.childKind(), p.GetName()))
	return nil
}

func (p *pass) nameTaken(kind, name string) explanation {
	return explanation{reasonNameTaken, fmt.Sprintf(
		"A %s called %s exists and does not belong to this %s. Use another name, "+
			"or delete that one if nothing needs it.", kind, name, p.Kind)}
}

// reportObstacle reports what keeps a child from being made, and may go away without any event.
func (p *pass) reportObstacle(why explanation) {
	p.forgetChild()
	p.waitsFor, p.standbys = "", nil
	p.wakeIn(retryInterval)
	p.report(kaiwo.StateError, why)
}

// isRejection says whether the API server refuses an object itself, so that trying again at once is of no use.
func isRejection(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// reportRejected shows why the API server did not take a child, which is tried again later.
func (p *pass) reportRejected(ctx context.Context, cause error) error {
	p.Inventory.Withdraw(p.RunID())
	why := explanation{reasonChildRejected, fmt.Sprintf("The %s could not be created: %v", p.childKind(), cause)}
	if isRejection(cause) {
		p.reportObstacle(why)
		return p.makeRoomForChild(ctx)
	}
	// A webhook or the API server is down, which passes.
	p.report(kaiwo.StatePending, why)
	if err := p.save(ctx); err != nil {
		return err
	}
	return fmt.Errorf("creating the %s: %w", p.childKind(), cause)
}
