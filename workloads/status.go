package workloads

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// The reasons of the conditions, beside the solver's.
const (
	reasonFits               = "Fits"
	reasonInvalid            = "Invalid"
	reasonNameTaken          = "NameTaken"
	reasonChildRejected      = "ChildRejected"
	reasonChildLost          = "ChildLost"
	reasonEditBlocked        = "EditBlocked"
	reasonPreempted          = "Preempted"
	reasonRequeued           = "Requeued"
	reasonYielded            = "Yielded"
	reasonKubeRayNotFound    = "KubeRayNotFound"
	reasonEvicted            = "Evicted"
	reasonDeactivated        = "Deactivated"
	reasonResourceNotCovered = "ResourceNotCovered"
	reasonAdmissionChecks    = "AdmissionChecks"
	reasonStarting           = "Starting"
	reasonPodsNotStarting    = "PodsNotStarting"
	reasonRunning            = "Running"
	reasonScaledToZero       = "ScaledToZero"
	reasonComplete           = "Complete"
	reasonFailed             = "Failed"
)

// The API server refuses longer texts.
const (
	maxEventLength     = 1024
	maxConditionLength = 32768
)

// explanation is the reason and message of a condition.
type explanation struct {
	reason, message string
}

func (p *pass) setCondition(typ string, holds bool, why explanation) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&p.status.Conditions, metav1.Condition{
		Type: typ, Status: status, Reason: why.reason, Message: shorten(why.message, maxConditionLength), ObservedGeneration: p.GetGeneration(),
	})
}

func (p *pass) removeCondition(typ string) {
	meta.RemoveStatusCondition(&p.status.Conditions, typ)
}

// report sets the state. A complete job stays Ready, so that `kubectl wait` cannot miss a short one.
func (p *pass) report(state kaiwo.State, why explanation) {
	p.status.Status = state
	p.setCondition(kaiwo.ConditionReady, why.reason == reasonRunning || why.reason == reasonScaledToZero || why.reason == reasonComplete, why)
}

func (p *pass) reportSchedulable() {
	message := "It needs no GPUs from Kaiwo."
	if p.status.GPU != nil {
		message = "Each replica gets " + describe(p.status.GPU) + "."
	}
	p.setCondition(kaiwo.ConditionSchedulable, true, explanation{reasonFits, message})
}

func (p *pass) reportRefusal(refusal *vram.Refusal) {
	why := explanation{string(refusal.Reason), refusal.Message}
	p.setCondition(kaiwo.ConditionSchedulable, false, why)
	p.report(kaiwo.StateError, why)
}

// reportProgress takes the solver's word for what any waiting part of the child lacks.
func (p *pass) reportProgress(current child, seen survey, lacks *vram.Refusal) {
	p.reportSchedulable()
	ready := fmt.Sprintf("%d of %d pods are ready.", min(seen.ready, seen.wanted), seen.wanted)
	state := kaiwo.StateStarting
	if seen.ready > 0 && !seen.gang || p.status.Status == kaiwo.StateRunning && seen.gang {
		state = kaiwo.StateRunning
	}
	switch {
	case seen.waiting():
		if seen.gang || !seen.holdsQuota() {
			state = kaiwo.StatePending
		}
		why := waitingFor(lacks, seen.firstWaiting(), current)
		if state != kaiwo.StatePending {
			why.message = ready + " " + why.message
		}
		p.report(state, why)
	case seen.wanted == 0 && !seen.gang:
		p.report(kaiwo.StateRunning, explanation{reasonScaledToZero, "It is scaled to zero, and holds no quota."})
	case seen.ready >= seen.wanted && !seen.outdated:
		p.report(kaiwo.StateRunning, explanation{reasonRunning, ready})
	default:
		if trouble := cmp.Or(podTrouble(seen.pods), seen.message); trouble != "" {
			p.report(state, explanation{reasonPodsNotStarting, ready + " " + trouble})
		} else if len(seen.pods) == 0 {
			p.report(state, explanation{reasonStarting, fmt.Sprintf("It has no pods yet. If that lasts, `kubectl describe %s %s` says why.", strings.ToLower(current.gvk().Kind), p.GetName())})
		} else {
			p.report(state, explanation{reasonStarting, ready})
		}
	}
	if p.status.StartTime == nil && p.status.Status == kaiwo.StateRunning && seen.ready > 0 {
		p.status.StartTime = new(metav1.Now().Rfc3339Copy())
	}
}

func (p *pass) reportBlockedEdit(current child, seen survey, cause string) {
	before := meta.FindStatusCondition(workloadOf(p.saved).status.Conditions, kaiwo.ConditionReady)
	p.reportProgress(current, seen, nil)
	if before != nil {
		// Or the passing state above would move the time of the last transition, and every pass would write.
		*meta.FindStatusCondition(p.status.Conditions, kaiwo.ConditionReady) = *before
	}
	p.report(p.status.Status, explanation{reasonEditBlocked, "The last edit has not been applied. " + cause})
}

func (p *pass) reportOutcome(final observation, pods []corev1.Pod) {
	if final.outcome == kaiwo.StateComplete {
		p.report(final.outcome, explanation{reasonComplete, "It ran to completion."})
	} else {
		message := strings.TrimSpace(podFailure(pods) + " " + final.message)
		p.report(final.outcome, explanation{cmp.Or(final.reason, reasonFailed), message})
	}
	p.status.StartTime, p.status.CompletionTime = cmp.Or(p.status.StartTime, final.startedAt), &final.finishedAt
	if p.status.StartTime != nil {
		p.status.Duration = max(0, int64(final.finishedAt.Sub(p.status.StartTime.Time).Seconds()))
	}
}

// recordChild reads the choice back from the child, so that the status cannot disagree with it.
func (p *pass) recordChild(current child) {
	if uid := current.object().GetUID(); p.status.Child == nil || p.status.Child.UID != uid {
		p.status.Child = &kaiwo.ChildStatus{UID: uid}
	}
	p.disruptions.recordIn(p.key, p.status.Child, current.object().GetCreationTimestamp())
	p.status.GPU = nil
	if record, found := recordOf(current); found {
		record.Replicas = replicasOf(current)
		p.status.GPU = &record.Choice
	}
	if service, ok := p.Object.(*kaiwo.KaiwoService); ok {
		service.Status.Replicas, service.Status.Selector = current.observe().existing, keys.RunID+"="+p.run()
		if p.onRay {
			service.Status.Selector += ",ray.io/node-type=worker"
		}
	}
}

// describe gives, for example, "2 × amd.com/gpu of 128Gi on mi300a-8".
func describe(choice *kaiwo.Choice) string {
	if choice == nil {
		return "no GPUs"
	}
	return fmt.Sprintf("%d × %s of %s on %s", choice.Count, choice.Resource, choice.VRAMPerGPU, strings.Join(choice.Flavors, " or "))
}

func shorten(text string, limit int) string {
	const ellipsis = "…"
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
