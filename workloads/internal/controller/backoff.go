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

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=delete

// The pause before a parent whose pods could not start tries again. It doubles with each attempt.
const (
	firstBackOff   = 15 * time.Second
	longestBackOff = 5 * time.Minute
)

// giveUpIfBlocked gives a child's quota back if its pods have not been able to start for long enough, and says whether it did.
// It never ends pods that are getting somewhere without the blocked one.
func (p *pass) giveUpIfBlocked(ctx context.Context, state childState) (bool, error) {
	if i := slices.IndexFunc(state.pods, rejectedByKubelet); i >= 0 && state.Outcome == kaiwo.StateFailed && state.Succeeded == 0 {
		pod := state.pods[i]
		return true, p.backOff(ctx, state, fmt.Sprintf("Node %s did not take pod %s. %s", pod.Spec.NodeName, pod.Name, pod.Status.Message))
	}
	b := state.blockage
	if b == nil || b.giveUpAt.IsZero() || state.Finishing {
		return false, nil
	}
	// A gang that has never been whole is most likely waiting for its missing pod. Any other may do without it.
	gang, hasRun := state.child.Gang(), p.Status.Child.RunningSince != nil && !state.Unsubmitted || state.Succeeded > 0
	usesItsQuota := func(pod corev1.Pod) bool {
		devices, _ := podspec.Requests(&pod.Spec)
		return working(pod) && (len(devices) > 0 || p.Status.GPU == nil)
	}
	if gang && hasRun && slices.ContainsFunc(state.pods, usesItsQuota) || !gang && b.pod == nil && len(state.pods) > 0 {
		return false, nil
	}
	if left := b.giveUpAt.Sub(p.Clock.Now()); left > 0 {
		p.wakeIn(left)
		return false, nil
	}
	mayServe := func(pod corev1.Pod) bool {
		return working(pod) || beingSetUp(pod) && stuckContainer(&pod) == nil && pod.UID != b.pod.UID
	}
	if gang || !slices.ContainsFunc(state.pods, mayServe) {
		if b.awaitsNodes != "" && p.Status.GPU != nil {
			// The pool may seem to have room again by the next attempt.
			p.movingFrom.set(p.key, []kaiwo.Choice{*p.Status.GPU})
		}
		return true, p.backOff(ctx, state, b.message)
	}
	return false, p.replacePod(ctx, b)
}

// replacePod deletes a Deployment's stuck pod. Its pods have quota one by one, and the next joins the end of the queue.
func (p *pass) replacePod(ctx context.Context, b *blockage) error {
	p.Status.Retry = &kaiwo.RetryStatus{Attempts: p.nextAttempt()}
	p.events = append(p.events, event{corev1.EventTypeWarning, reasonRequeued, "A pod gave its quota back and is replaced. " + b.message})
	p.stuck.forget(p.key)
	if err := p.save(ctx); err != nil {
		return err
	}
	return client.IgnoreNotFound(p.Client.Delete(ctx, b.pod.DeepCopy(), client.Preconditions{UID: &b.pod.UID}))
}

func (p *pass) nextAttempt() int32 {
	return ptr.Deref(p.Status.Retry, kaiwo.RetryStatus{}).Attempts + 1
}

// backOff puts on record why the parent gives its quota back and when it tries again, and then gives it back.
func (p *pass) backOff(ctx context.Context, state childState, cause string) error {
	attempts := p.nextAttempt()
	at := metav1.NewTime(p.now().Add(min(firstBackOff<<min(attempts-1, 10), longestBackOff)))
	p.Status.Retry = &kaiwo.RetryStatus{Attempts: attempts, At: &at}
	message := fmt.Sprintf("It has given its quota back, and tries again at %s. %s", at.UTC().Format(time.RFC3339), cause)
	p.report(kaiwo.StateError, explanation{reasonPodsNotStarting, message})
	p.events = append(p.events, event{corev1.EventTypeWarning, "BackOff", message})
	p.wakeIn(at.Sub(p.Clock.Now()))
	return p.releaseQuota(ctx, state)
}

// backingOff says whether the parent still has to wait before it tries again, and asks for a pass at that time. An edit ends the wait.
func (p *pass) backingOff() bool {
	retry := p.Status.Retry
	if retry == nil || retry.At == nil || p.Status.ObservedGeneration != p.GetGeneration() {
		return false
	}
	left := retry.At.Sub(p.Clock.Now())
	if left > 0 {
		p.wakeIn(left)
	}
	return left > 0
}

// releaseQuota deletes the child, which is rendered afresh for the next attempt. A Job with finished pods would run those again, so its
// Workload is deactivated instead. Calling it twice does no harm.
func (p *pass) releaseQuota(ctx context.Context, state childState) error {
	p.stuck.forget(p.key)
	if state.Succeeded == 0 {
		return p.deleteForReplacement(ctx, state.child)
	}
	if err := p.save(ctx); err != nil {
		return err
	}
	return p.setActive(ctx, state, false)
}

// continueBackOff looks after a child that still exists while its parent backs off, and says whether the wait goes on.
func (p *pass) continueBackOff(ctx context.Context, state childState) (bool, error) {
	if p.Status.Retry == nil || p.Status.Retry.At == nil || state.Outcome == kaiwo.StateComplete {
		return false, nil
	}
	if p.backingOff() {
		return true, p.releaseQuota(ctx, state)
	}
	p.Status.Retry.At = nil
	if state.Succeeded == 0 {
		return false, nil
	}
	return false, p.setActive(ctx, state, true)
}

// setActive activates or deactivates the Workload of a child.
func (p *pass) setActive(ctx context.Context, state childState, active bool) error {
	for i := range state.workloads {
		if before := &state.workloads[i]; ptr.Deref(before.Spec.Active, true) != active {
			workload := before.DeepCopy()
			workload.Spec.Active = &active
			if err := p.Client.Patch(ctx, workload, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("setting spec.active of Workload %s: %w", before.Name, err)
			}
		}
	}
	return nil
}
