package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby"
)

// The longest messages, in bytes. The first is the API server's limit.
const (
	maxEventLength     = 1024
	maxConditionLength = 8192
)

// readyOf returns the reason and message of the condition Ready, which are empty if there is none.
func readyOf(status *kaiwo.WorkloadStatus) explanation {
	if ready := meta.FindStatusCondition(status.Conditions, kaiwo.ConditionReady); ready != nil {
		return explanation{ready.Reason, ready.Message}
	}
	return explanation{}
}

func (p *pass) setCondition(typ string, holds bool, why explanation) {
	condition := metav1.Condition{
		Type: typ, Status: metav1.ConditionFalse, Reason: why.reason, Message: printable(why.message, maxConditionLength),
		ObservedGeneration: p.GetGeneration(), LastTransitionTime: p.now(),
	}
	if holds {
		condition.Status = metav1.ConditionTrue
	}
	// A pass may set a condition more than once, and only a difference from what is saved is a transition.
	if saved := meta.FindStatusCondition(p.saved.Status.Conditions, typ); saved != nil && saved.Status == condition.Status {
		condition.LastTransitionTime = saved.LastTransitionTime
	}
	meta.SetStatusCondition(&p.Status.Conditions, condition)
}

// report sets the state and the condition Ready. A complete job stays Ready, so that `kubectl wait` cannot miss a short one.
func (p *pass) report(state kaiwo.State, why explanation) {
	p.Status.Status = state
	p.setCondition(kaiwo.ConditionReady, slices.Contains([]string{reasonRunning, reasonScaledToZero, reasonComplete}, why.reason), why)
}

func (p *pass) reportSchedulable() {
	message := "It needs no GPUs from Kaiwo."
	if p.Status.GPU != nil {
		message = "Each replica gets " + describe(p.Status.GPU) + "."
	}
	p.setCondition(kaiwo.ConditionSchedulable, true, explanation{reasonFits, message})
}

// reportRefusal says that the parent cannot run as things stand.
func (p *pass) reportRefusal(refusal *vram.Refusal) {
	why := explanation{string(refusal.Reason), refusal.Message}
	p.standbys = nil
	p.setCondition(kaiwo.ConditionSchedulable, false, why)
	p.report(kaiwo.StateError, why)
}

// reportProgress says how far an unfinished child has come. If part of it waits, lacks is the solver's reason.
func (p *pass) reportProgress(s childState, lacks *vram.Refusal) {
	p.reportSchedulable()
	gang, ready := s.child.Gang(), fmt.Sprintf("%d of %d pods are ready.", min(s.Ready, s.Wanted), s.Wanted)
	state := kaiwo.StateStarting
	if s.Ready > 0 && !gang || p.Status.Status == kaiwo.StateRunning && gang {
		state = kaiwo.StateRunning
	}
	trouble := s.Message
	if s.blockage != nil {
		trouble = s.blockage.message
	}
	switch {
	case s.blockage != nil && s.blockage.awaitsNodes != "" && s.Ready == 0:
		p.report(state, explanation{reasonWaitingForNodes, s.blockage.awaitsNodes})
	case s.blockage != nil && s.blockage.awaitsNodes != "":
		p.report(state, explanation{reasonWaitingForNodes, ready + " " + s.blockage.awaitsNodes})
	case s.waiting() && (gang || !s.holdsQuota()):
		p.report(kaiwo.StatePending, p.whyItWaits(s, lacks))
	case s.blockage != nil:
		p.report(state, explanation{reasonPodsNotStarting, ready + " " + trouble})
	case s.waiting():
		why := p.whyItWaits(s, lacks)
		p.report(state, explanation{why.reason, ready + " " + why.message})
	case (s.finishing() || s.Wanted == 0 && gang) && state == kaiwo.StateRunning:
		// The result or the next pod is a moment away, and "0 of 1 pods are ready" would only alarm.
		p.report(state, readyOf(p.Status))
	case s.Wanted == 0 && !gang:
		p.report(kaiwo.StateRunning, explanation{reasonScaledToZero, "It is scaled to zero, and holds no quota."})
	case s.Ready >= s.Wanted && !s.Outdated:
		p.report(kaiwo.StateRunning, explanation{reasonRunning, ready})
	case trouble != "":
		p.report(state, explanation{reasonPodsNotStarting, ready + " " + trouble})
	case len(s.pods) == 0:
		p.report(state, explanation{reasonStarting, "It has no pods yet."})
	default:
		p.report(state, explanation{reasonStarting, ready})
	}
	if reason := readyOf(p.Status).reason; reason == reasonRunning && s.Ready > 0 || reason == reasonScaledToZero {
		p.Status.Retry = nil
	}
	if p.Status.StartTime == nil && p.Status.Status == kaiwo.StateRunning && s.Ready > 0 {
		p.Status.StartTime = new(p.now())
	}
}

// keepReasonUnlessFirst takes back a change from one way of waiting for other work to another, such as from quota that is in use to
// GPUs that are scattered. Those change with every job that starts or ends, and for all that wait at once. Only the first in line
// follows them, so that the number of writes does not grow with the queue.
func (p *pass) keepReasonUnlessFirst() {
	if p.stillWaitsForOtherWork() && !p.waiting.isFirstInLine(p.asWaiter()) {
		p.report(kaiwo.StatePending, readyOf(p.saved.Status))
	}
}

// stillWaitsForOtherWork says whether the parent waited for other work before this pass and still does.
func (p *pass) stillWaitsForOtherWork() bool {
	before, now := readyOf(p.saved.Status), readyOf(p.Status)
	if p.saved.Status.Status != kaiwo.StatePending || p.Status.Status != kaiwo.StatePending {
		return false
	}
	if before.reason == reasonPreempted || before.reason == reasonEvicted {
		return now.reason == before.reason
	}
	return before.isContention() && (now.isContention() || now.reason == string(vram.Queued))
}

// reportBlockedEdit says why an edit has not reached the child, whose state it still reports.
func (p *pass) reportBlockedEdit(s childState, cause string) {
	p.reportProgress(s, nil)
	p.report(p.Status.Status, explanation{reasonEditBlocked, "The last edit has not been applied. " + cause})
}

// reportOutcome makes the status final.
func (p *pass) reportOutcome(final child.Observation) {
	condition, why := kaiwo.ConditionComplete, explanation{reasonComplete, "It ran to completion."}
	if final.Outcome != kaiwo.StateComplete {
		condition, why = kaiwo.ConditionFailed, explanation{cmp.Or(final.Reason, reasonFailed), strings.TrimSpace(final.Message)}
	}
	p.report(final.Outcome, why)
	p.setCondition(condition, true, why)
	p.recordProgress(final)
	finished := p.finishedAt(final)
	p.recordEnd(final, finished)
	p.Status.Retry = nil
	p.Status.StartTime, p.Status.CompletionTime = cmp.Or(p.Status.StartTime, final.StartedAt), &finished
}

// recordProgress counts a batch Job's pods that have ended, and a service's that are ready.
func (p *pass) recordProgress(o child.Observation) {
	switch tally := o.Tally; {
	case tally.Of > 0:
		p.Status.Succeeded, p.Status.Failed = tally.Succeeded, tally.Failed
		if p.Status.Progress = fmt.Sprintf("%d/%d", tally.Succeeded, tally.Of); tally.Failed > 0 {
			p.Status.Progress += fmt.Sprintf(", %d failed", tally.Failed)
		}
	case p.Type == parent.Service:
		p.Status.Progress = fmt.Sprintf("%d/%d", min(o.Ready, o.Wanted), o.Wanted)
	}
}

// finishedAt is when a child finished, which is now unless it says otherwise.
func (p *pass) finishedAt(final child.Observation) metav1.Time {
	if final.FinishedAt.IsZero() {
		return p.now()
	}
	return final.FinishedAt
}

// recordChild notes the child in the status. The choice is read back from the child, so that the two cannot disagree.
func (p *pass) recordChild(current child.Child) {
	uid := current.Object().GetUID()
	if p.Status.Child == nil || p.Status.Child.UID != uid {
		p.Status.Child = &kaiwo.ChildStatus{UID: uid}
	}
	p.Status.Child.Creating = nil
	p.lastChildren.set(p.key, lastChild{p.RunID(), uid})
	p.prebuilt = standby.Named(current.Object().GetLabels())
	p.recordDisruption(current.Object().GetCreationTimestamp())
	// What an admitted child got stays until its Workloads have been read again, and for good if they are gone when it ends.
	got, chosen := p.Status.GPU, holdings{}.describe(current)
	if got != nil && chosen != nil && got.Flavor != "" && p.Status.Holding != nil && vram.SameDevices(*got, *chosen) {
		chosen.Flavor, chosen.Model, chosen.Kind = got.Flavor, got.Model, got.Kind
		chosen.VRAMPerGPU, chosen.Waste = got.VRAMPerGPU, got.Waste
	}
	p.Status.GPU = chosen
	if service, ok := p.Object.(*kaiwo.KaiwoService); ok {
		service.Status.Replicas, service.Status.Selector = current.Observe().Existing, keys.RunID+"="+p.RunID()
		if p.OnRay {
			service.Status.Selector += ",ray.io/node-type=worker"
		}
	}
}

// noteTransition adds an event for a new reason of the condition Ready.
func (p *pass) noteTransition() {
	ready := readyOf(p.Status)
	if ready.reason == readyOf(p.saved.Status).reason || p.stillWaitsForOtherWork() {
		return
	}
	typ := corev1.EventTypeNormal
	if slices.Contains([]kaiwo.State{kaiwo.StateError, kaiwo.StateFailed, kaiwo.StateTerminating}, p.Status.Status) ||
		ready.reason == reasonPodsNotStarting || ready.reason == reasonEditBlocked {
		typ = corev1.EventTypeWarning
	}
	p.events = append(p.events, event{typ, ready.reason, ready.message})
}

// describe gives, for example, "2 × amd.com/gpu of 128Gi on mi300a-8".
func describe(choice *kaiwo.Choice) string {
	if choice == nil {
		return "no GPUs"
	}
	flavors := cmp.Or(choice.Flavor, strings.Join(choice.Flavors, " or "))
	return fmt.Sprintf("%d × %s of %s on %s", choice.Count, choice.Resource, cmp.Or(choice.VRAMPerGPU, "unknown size"), flavors)
}

// printable makes a message safe for a terminal, and cuts it to a number of bytes. Line breaks stay, since it may quote a log.
func printable(message string, limit int) string {
	const ellipsis = "…"
	text := plainText(message)
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
