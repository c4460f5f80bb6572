package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby"
)

// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads,verbs=get;create;patch;delete

const (
	maxStandbys = 3
	// failingPatience is how long a parent whose passes fail keeps its standbys, of which one may hold GPUs that nothing uses.
	failingPatience = time.Minute
)

// labelledStandbys lists the Workloads that are labelled as standbys of a parent of this name. They are the cache's own.
func (p *pass) labelledStandbys(ctx context.Context) ([]kueue.Workload, error) {
	var list kueue.WorkloadList
	err := p.Client.List(ctx, &list, client.InNamespace(p.key.Namespace),
		client.MatchingFields{byStandby: string(p.key.typ) + "/" + p.key.Name}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// keepStandbys finds the standbys that could still serve, and spares them at the end of the pass.
// Only a job's controller gives back the quota of an evicted Workload, so an evicted standby has to go.
func (p *pass) keepStandbys(ctx context.Context) error {
	workloads, err := p.labelledStandbys(ctx)
	p.standbys = nil
	for i := range workloads {
		w := &workloads[i]
		spent := metav1.GetControllerOf(w) != nil || w.Name == p.prebuilt || w.DeletionTimestamp != nil ||
			!ptr.Deref(w.Spec.Active, true) || is(w, kueue.WorkloadEvicted) || is(w, kueue.WorkloadFinished)
		if s, valid := standby.Of(p.Parent, w); valid && !spent {
			p.standbys = append(p.standbys, s)
		}
	}
	slices.SortFunc(p.standbys, func(a, b standby.Standby) int { return standby.Compare(a.Solution.Choice, b.Solution.Choice) })
	return err
}

// forgetStandbysOfAnotherPriority has the waiting standbys made again once someone has changed the priority of the child's Workload.
func (p *pass) forgetStandbysOfAnotherPriority(state childState) {
	own := state.firstPending()
	p.standbys = slices.DeleteFunc(p.standbys, func(s standby.Standby) bool {
		return own != nil && s.Status.Admission == nil && ptr.Deref(s.Spec.Priority, 0) != ptr.Deref(own.Spec.Priority, 0)
	})
}

// dropOtherStandbys deletes every standby that this pass has not kept, so that no path through it can leave one behind.
// One that a child has adopted is released instead.
func (p *pass) dropOtherStandbys(ctx context.Context) error {
	workloads, err := p.labelledStandbys(ctx)
	if err != nil {
		return err
	}
	for i := range workloads {
		w := &workloads[i]
		kept := w.Name == p.prebuilt || slices.ContainsFunc(p.standbys, func(s standby.Standby) bool { return s.Name == w.Name })
		if metav1.GetControllerOf(w) != nil {
			released := w.DeepCopy()
			standby.Release(released)
			err = p.Client.Patch(ctx, released, client.MergeFromWithOptions(w, client.MergeFromWithOptimisticLock{}))
		} else if !kept && w.DeletionTimestamp == nil {
			err = p.Client.Delete(ctx, w.DeepCopy(), client.Preconditions{UID: &w.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("dropping the standby %s: %w", w.Name, err)
		}
	}
	return nil
}

// dropStandbysIfFailing gives up a parent's standbys once its passes have failed for a while.
func (p *pass) dropStandbysIfFailing(ctx context.Context) error {
	if p.failingSince.get(p.key).IsZero() {
		p.failingSince.set(p.key, p.Clock.Now())
	}
	if p.Clock.Since(p.failingSince.get(p.key)) < failingPatience {
		return nil
	}
	p.standbys = nil
	return p.dropOtherStandbys(ctx)
}

// mayHaveStandbys says whether a waiting child could be replaced by one with another choice, at no loss and without Kueue's objection.
//
// A parent that has used up its moves has none, because a hand-over that goes wrong takes a move to mend.
func (p *pass) mayHaveStandbys(state childState) bool {
	if !state.child.Gang() || state.holdsQuota() || !state.Untouched || p.Status.GPU == nil || p.Status.Moves >= maxMoves ||
		len(child.Workers(state.child)) != 1 || p.SpreadsTotal() {
		return false
	}
	own := state.firstPending()
	return p.snapshot.AllowsStandbys(p.queueOf(state.child)) &&
		(own == nil || ptr.Deref(own.Spec.Active, true) && p.snapshot.LastAttempt(own) != inventory.Refused)
}

// waitsWithStandbys says whether any further choice that fits can get a standby, so that the child need not move to it.
func (p *pass) waitsWithStandbys(state childState) bool {
	return p.mayHaveStandbys(state) && len(p.standbys) < maxStandbys && p.standbyRefused.get(p.key) != state.child.Object().GetUID()
}

// choicesHeld lists the choices for which the child and its standbys wait.
func (p *pass) choicesHeld() []kaiwo.Choice {
	held := []kaiwo.Choice{*p.Status.GPU}
	for _, s := range p.standbys {
		held = append(held, *s.Solution.Choice)
	}
	return held
}

// allFoundNoRoom says whether Kueue has tried the child and each standby, and preempts for none of them.
func (p *pass) allFoundNoRoom(state childState) bool {
	return state.lastAttempt() == inventory.NoRoom &&
		!slices.ContainsFunc(p.standbys, func(s standby.Standby) bool { return p.snapshot.LastAttempt(s.Workload) != inventory.NoRoom })
}

// addStandby gives a waiting child a standby for the best choice that it lacks. They come one at a time, since each could preempt.
func (p *pass) addStandby(ctx context.Context, state childState) error {
	if !p.waitsWithStandbys(state) || !p.allFoundNoRoom(state) {
		return nil
	}
	d := p.withDraft(p.snapshot.Without(p.RunID()), func(snapshot *inventory.Snapshot, draft *render.Draft) decision {
		return decision{Solution: draft.SolveOther(snapshot, p.choicesHeld())}
	})
	if d.Refusal != nil || d.Choice == nil || !p.snapshot.AllowsStandbys(d.draft.QueueFor(p.snapshot, d.Choices)) {
		return nil
	}
	if p.awaitsTurn = !p.waiting.takeTurn(p.asWaiter(), p.snapshot.PoolsInQueues()); p.awaitsTurn {
		return nil
	}
	err := p.createStandby(ctx, state, d)
	if isRejection(err) {
		p.standbyRefused.set(p.key, state.child.Object().GetUID())
		p.Recorder.Eventf(p.Object, nil, corev1.EventTypeWarning, "StandbyRefused", "Reconcile", "%s", printable(fmt.Sprintf(
			"It cannot also wait for %s, and moves there if that has room first: %v", describe(d.Choice), err), maxEventLength))
		p.wakeIn(time.Second)
		return nil
	}
	// If it exists already, the cache has yet to show it, and that is an event.
	return client.IgnoreAlreadyExists(err)
}

func (p *pass) createStandby(ctx context.Context, state childState, d decision) error {
	// The cache keeps too little of a Workload's pods.
	var own kueue.Workload
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(state.firstPending()), &own); err != nil || own.Status.Admission != nil {
		return client.IgnoreNotFound(err)
	}
	stored, err := p.render(ctx, d)
	if err != nil {
		return err
	}
	// A dry run adds the defaults and what webhooks add, and shows that the child would be taken. It needs a name that is free.
	stored.Object().SetName("standby-" + p.RunID())
	if err := p.Client.Create(ctx, stored.Object(), client.DryRunAll); err != nil {
		return fmt.Errorf("trying a %s for the standby: %w", p.childKind(), err)
	}
	workload := standby.New(p.Parent, &own, d.Solution, stored)
	p.standbys = append(p.standbys, standby.Standby{Workload: workload, Solution: d.Solution})
	return p.Client.Create(ctx, workload)
}

// standbysState is equal for waiting parents whose standbys would lead to the same next step.
func (p *pass) standbysState(state childState) string {
	parts := []any{p.waitsWithStandbys(state)}
	for _, s := range p.standbys {
		parts = append(parts, s.Solution.Choice, p.snapshot.LastAttempt(s.Workload))
	}
	return parent.Hash(parts...)
}

// queueOf returns the ClusterQueue to which a child has been sent.
func (p *pass) queueOf(current child.Child) string {
	queue, _ := p.snapshot.ClusterQueueOf(p.GetNamespace(), current.Object().GetLabels()[keys.KueueQueue])
	return queue
}
