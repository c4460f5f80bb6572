package records

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// admissionGate is the annotation with which another controller keeps a Workload out of Kueue's queue.
const admissionGate = "kueue.x-k8s.io/admission-gated-by"

// heldBack says whether Kueue leaves a Workload without quota out of its queue, so that it is not even tried.
// These are the tests of Kueue's workload.IsAdmissible and of its back-off. Kueue clears requeueAt once that time has passed.
func heldBack(workload *kueue.Workload) bool {
	status := &workload.Status
	reserved := meta.FindStatusCondition(status.Conditions, kueue.WorkloadQuotaReserved)
	return !ptr.Deref(workload.Spec.Active, true) ||
		workload.DeletionTimestamp != nil ||
		workload.Annotations[admissionGate] != "" ||
		reserved != nil && reserved.Reason == kueue.WorkloadOnHold ||
		meta.IsStatusConditionTrue(status.Conditions, kueue.WorkloadWaitingForReplacementPods) ||
		meta.IsStatusConditionFalse(status.Conditions, kueue.WorkloadRequeued) ||
		status.RequeueState != nil && status.RequeueState.RequeueAt != nil
}

// queuedAt returns the time by which Kueue orders a Workload. Two kinds of eviction send it to the back of the queue.
func queuedAt(workload *kueue.Workload) time.Time {
	evicted := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadEvicted)
	if evicted != nil && evicted.Status == metav1.ConditionTrue &&
		(evicted.Reason == kueue.WorkloadEvictedByPodsReadyTimeout || evicted.Reason == kueue.WorkloadEvictedByAdmissionCheck) {
		return evicted.LastTransitionTime.Time
	}
	return workload.CreationTimestamp.Time
}

// Attempt is the outcome of Kueue's last attempt to admit a pending Workload.
type Attempt int

const (
	// Untried means that Kueue has not looked for room for the Workload since it was queued.
	Untried Attempt = iota
	// NoRoom means that no flavor had the quota and the nodes for it.
	NoRoom
	// Preempting means that Kueue is evicting other work for it, and tries it before any other until that is done.
	Preempting
	// Refused means that something is wrong with the Workload itself, so that no amount of free GPUs would let it start.
	Refused
)

// attemptsByMessage has phrases of Kueue's scheduler. The first that a message contains decides.
// Kueue gives all of these the same reason, so the message is all that tells them apart.
var attemptsByMessage = []struct {
	phrase  string
	attempt Attempt
}{
	{"resources validation failed", Refused},
	{"resources didn't satisfy LimitRange constraints", Refused},
	{"unavailable in ClusterQueue", Refused},
	{"Pending the preemption of", Preempting},
	{"workload(s) failed, will retry", Preempting},
	// The rest of this message cannot be relied on, since it often names only the last flavor that was tried.
	{"couldn't assign flavors to pod set", NoRoom},
}

// uncoveredResource finds the name in Kueue's message about a resource that the queue has no quota for at all.
var uncoveredResource = regexp.MustCompile(`resource (\S+) unavailable in ClusterQueue`)

// lacksDeviceName says whether Kueue has refused a Workload only because its queue does not cover the name of its GPUs.
func lacksDeviceName(workload *kueue.Workload) bool {
	reserved := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved)
	if reserved == nil || failedCheck(workload) {
		return false
	}
	match := uncoveredResource.FindStringSubmatch(reserved.Message)
	if match == nil {
		return false
	}
	_, isGPU := inspect.VendorOf(corev1.ResourceName(match[1]))
	return isGPU
}

func failedCheck(workload *kueue.Workload) bool {
	return slices.ContainsFunc(workload.Status.AdmissionChecks, func(check kueue.AdmissionCheckState) bool {
		return check.State == kueue.CheckStateRetry || check.State == kueue.CheckStateRejected
	})
}

// LastAttempt reads from a pending Workload's status what came of Kueue's last attempt to admit it.
func LastAttempt(workload *kueue.Workload) Attempt {
	if failedCheck(workload) {
		return Refused
	}
	if reserved := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved); reserved != nil {
		for _, known := range attemptsByMessage {
			if strings.Contains(reserved.Message, known.phrase) {
				return known.attempt
			}
		}
	}
	return Untried
}
