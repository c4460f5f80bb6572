package controller

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// The reasons of the conditions, beside the solver's. docs/workloads.md says what each means.
const (
	reasonFits               = "Fits"
	reasonInvalid            = "Invalid"
	reasonNameTaken          = "NameTaken"
	reasonClaimNotFound      = "ClaimNotFound"
	reasonDownloading        = "Downloading"
	reasonDownloadBlocked    = "DownloadBlocked"
	reasonDownloadFailed     = parent.DownloadFailed
	reasonChildRejected      = string(render.ChildRejected)
	reasonChildLost          = "ChildLost"
	reasonEditBlocked        = "EditBlocked"
	reasonPreempted          = "Preempted"
	reasonRequeued           = "Requeued"
	reasonYielded            = "Yielded"
	reasonUnattended         = "Unattended"
	reasonKubeRayNotFound    = "KubeRayNotFound"
	reasonEvicted            = "Evicted"
	reasonDeactivated        = "Deactivated"
	reasonResourceNotCovered = "ResourceNotCovered"
	reasonAdmissionChecks    = "AdmissionChecks"
	reasonWaitingForNodes    = "WaitingForNodes"
	reasonSuspended          = "Suspended"
	reasonRestarting         = "Restarting"
	reasonStarting           = "Starting"
	reasonPodsNotStarting    = parent.PodsNotStarting
	reasonRunning            = "Running"
	reasonScaledToZero       = "ScaledToZero"
	reasonComplete           = "Complete"
	reasonFailed             = "Failed"
)

// explanation is the reason and message of a condition.
type explanation struct {
	reason, message string
}

// waitsForKueue starts the messages for a wait of which the solver knows no cause.
const waitsForKueue = "It waits "

// isContention says whether the solver gave this explanation, and found that other work has the quota or the GPUs, or comes first.
func (e explanation) isContention() bool {
	reasons := []vram.Reason{vram.QuotaInUse, vram.GPUsInUse, vram.GPUsScattered, vram.Queued}
	return slices.Contains(reasons, vram.Reason(e.reason)) && !strings.HasPrefix(e.message, waitsForKueue)
}

var uncoveredResource = regexp.MustCompile(`resource (\S+) unavailable in ClusterQueue`)

// whyItWaits is whyWaiting for a child that exists. If that waits for other work after a preemption, it first says what preempted it.
func (p *pass) whyItWaits(state childState, lacks *vram.Refusal) explanation {
	why := whyWaiting(lacks, state.firstPending(), p.childKind())
	forOtherWork := why.reason == reasonPreempted || why.reason == string(vram.Queued) || why.isContention()
	if preemption := p.preemptionBehind(state); preemption != nil && forOtherWork {
		return explanation{reasonPreempted, preemption.Message + " " + why.message}
	}
	return why
}

// whyWaiting says why a child of some kind waits, from what the solver finds lacking and from Kueue's Workload. Either may be nil.
// Kueue's own message is the last resort, because it often names only the last flavor that was tried.
func whyWaiting(lacks *vram.Refusal, pending *kueue.Workload, kind string) explanation {
	why := explanation{
		string(vram.Queued),
		waitsForKueue + "for Kueue to take up the " + kind + ", which takes a moment if Kueue runs and manages this namespace.",
	}
	if lacks != nil {
		why = explanation{string(lacks.Reason), lacks.Message}
	}
	if pending == nil || lacks != nil && (lacks.Reason == inventory.QueueStopped || lacks.Reason == inventory.WaitingForPartitioning) {
		return why
	}

	condition := func(typ string) metav1.Condition {
		return ptr.Deref(meta.FindStatusCondition(pending.Status.Conditions, typ), metav1.Condition{})
	}
	reserved, evicted := condition(kueue.WorkloadQuotaReserved), condition(kueue.WorkloadEvicted)
	switch uncovered := uncoveredResource.FindStringSubmatch(reserved.Message); {
	case !ptr.Deref(pending.Spec.Active, true):
		return explanation{reasonDeactivated, strings.TrimSpace(fmt.Sprintf(
			"Workload %s is deactivated; set its spec.active to true to go on. %s", pending.Name, evicted.Message))}
	case uncovered != nil:
		return explanation{reasonResourceNotCovered, fmt.Sprintf(
			"The pods request %s, for which the queue has no quota. Drop the request (a LimitRange may add it), or have an admin cover it.",
			uncovered[1])}
	case reserved.Status == metav1.ConditionTrue && evicted.Status != metav1.ConditionTrue:
		return explanation{reasonAdmissionChecks, "It holds quota, and waits for the queue's admission checks."}
	case lacks == nil && reserved.Status == metav1.ConditionFalse:
		why.message = waitsForKueue + "in the queue. Kueue says: " + reserved.Message
	}

	switch {
	case evicted.Status != metav1.ConditionTrue:
		return why
	case evicted.Reason == kueue.WorkloadEvictedByPreemption:
		return explanation{reasonPreempted, "It is back in the queue. " + why.message}
	}
	return explanation{reasonEvicted, fmt.Sprintf("Kueue put it back in the queue (%s). %s", evicted.Reason, why.message)}
}
