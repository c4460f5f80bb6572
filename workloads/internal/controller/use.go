package controller

import (
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// The status counts use as a meter does: duration and gpuSeconds have what is past, and child.runningSince and holding say what has
// been going on since. So it is written only when that changes, and a restart loses nothing.

// recordUse brings the status in step with what Kueue has given the child, or taken from it.
func (p *pass) recordUse(ctx context.Context, state childState) error {
	p.recordPreemption(ctx, state)
	gang := state.child.Gang()
	if gang && len(state.workloads) == 0 && (!state.Suspended || state.Outcome != "") {
		return nil // Its Workload has gone before it, or is not in the cache yet.
	}
	held, err := p.holdingsOf(ctx, state)
	if err != nil {
		return err
	}
	if held.admittedAt != nil || state.Outcome == "" {
		p.Status.GPU = held.describe(state.child)
	}
	now, before := p.now(), p.Status.Holding
	if state.Outcome != "" {
		now = p.finishedAt(state.Observation)
	}
	if before != nil && (held.admittedAt == nil || gang && !held.admittedAt.Equal(before.AdmittedAt)) {
		p.stopMeters(admissionEnd(*before, state, now))
	}
	switch holding := p.Status.Holding; {
	case held.admittedAt == nil:
	case holding == nil:
		p.Status.Holding = &kaiwo.Holding{MilliGPUs: held.milliGPUs(), Since: earlier(*held.admittedAt, now)}
		if holding = p.Status.Holding; gang {
			holding.AdmittedAt, holding.PastSeconds = held.admittedAt, pastSeconds(state)
		} else {
			// Pods that are left from an earlier Deployment have been counted up to its end.
			holding.Since = later(holding.Since, state.child.Object().GetCreationTimestamp())
		}
	case holding.MilliGPUs != held.milliGPUs():
		if !gang && held.milliGPUs() > holding.MilliGPUs {
			now = earlier(*held.admittedAt, now)
		}
		p.countGPUSeconds(now)
		holding.MilliGPUs = held.milliGPUs()
	}
	return nil
}

// pastSeconds is Kueue's count of the time for which a gang was admitted, in the admissions that have ended.
func pastSeconds(state childState) int32 {
	if !state.child.Gang() || len(state.workloads) == 0 {
		return 0
	}
	return max(0, ptr.Deref(state.workloads[0].Status.AccumulatedPastExecutionTimeSeconds, 0))
}

// admissionEnd works out when an admission that is over came to its end. If Kueue's count does not tell, that is now.
func admissionEnd(holding kaiwo.Holding, state childState, now metav1.Time) metav1.Time {
	lasted := time.Duration(pastSeconds(state)-holding.PastSeconds) * time.Second
	if holding.AdmittedAt == nil || lasted <= 0 {
		return now
	}
	return earlier(metav1.NewTime(holding.AdmittedAt.Add(lasted)), now)
}

// countGPUSeconds adds what is held to gpuSeconds, up to a moment.
func (p *pass) countGPUSeconds(until metav1.Time) {
	if holding := p.Status.Holding; holding != nil && holding.Since.Before(&until) {
		p.Status.GPUSeconds += int64(math.Round(until.Sub(holding.Since.Time).Seconds() * float64(holding.MilliGPUs) / 1000))
		holding.Since = until
	}
}

// stopMeters notes that from a moment on the parent has neither run nor held anything.
func (p *pass) stopMeters(at metav1.Time) {
	p.countGPUSeconds(at)
	p.Status.Holding = nil
	p.stopRunning(at)
}

// stopRunning adds the present spell of running, if there is one, to the duration.
func (p *pass) stopRunning(at metav1.Time) {
	if known := p.Status.Child; known != nil && known.RunningSince != nil {
		p.Status.Duration += secondsBetween(*known.RunningSince, at)
		known.RunningSince = nil
	}
}

// recordRunning starts or ends a spell of running. It goes by the state that this pass has reported.
func (p *pass) recordRunning(state childState) {
	// The child may still look resumed when its Workload shows that it has lost its quota.
	evicted := state.child.Gang() && len(state.workloads) > 0 && p.Status.Holding == nil
	switch known := p.Status.Child; {
	case evicted || !state.holdsQuota():
		p.stopRunning(p.now())
	case known.RunningSince == nil && p.Status.Status == kaiwo.StateRunning && state.Ready > 0:
		known.RunningSince = new(p.beganToRun(state))
		if p.Status.StartTime != nil {
			p.Status.StartTime = new(earlier(*p.Status.StartTime, *known.RunningSince))
		}
	}
}

// beganToRun returns when the last pod of a gang became ready, or the first of a Deployment. Kaiwo may have been down then.
func (p *pass) beganToRun(state childState) metav1.Time {
	var ready []metav1.Time
	for i := range state.pods {
		for _, condition := range state.pods[i].Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				ready = append(ready, condition.LastTransitionTime)
			}
		}
	}
	if len(ready) == 0 || p.Status.Holding == nil {
		return p.now()
	}
	slices.SortFunc(ready, func(a, b metav1.Time) int { return a.Compare(b.Time) })
	began := ready[0]
	if state.child.Gang() {
		began = ready[len(ready)-1]
	}
	// The times are those of the nodes' clocks.
	return earlier(later(began, ptr.Deref(p.Status.Holding.AdmittedAt, state.child.Object().GetCreationTimestamp())), p.now())
}

// recordEnd stops the meters for good. A job may have started and ended between two passes, so that only its child knows when it began.
func (p *pass) recordEnd(final child.Observation, finished metav1.Time) {
	seenRunning := p.Status.Child != nil && p.Status.Child.RunningSince != nil
	if holding := p.Status.Holding; !seenRunning && final.StartedAt != nil && (holding != nil || p.Status.StartTime == nil) {
		admitted := ptr.Deref(ptr.Deref(holding, kaiwo.Holding{}).AdmittedAt, metav1.Time{})
		p.Status.Duration += secondsBetween(later(*final.StartedAt, admitted), finished)
	}
	p.stopMeters(finished)
}

func secondsBetween(from, to metav1.Time) int64 {
	return max(0, int64(to.Sub(from.Time).Seconds()))
}

func earlier(a, b metav1.Time) metav1.Time {
	if b.Before(&a) {
		return b
	}
	return a
}

func later(a, b metav1.Time) metav1.Time {
	if a.Before(&b) {
		return b
	}
	return a
}
