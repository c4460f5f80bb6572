package controller

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

const (
	// maxPreemptionLength is the CRDs' limit on the texts of status.lastPreemption.
	maxPreemptionLength = 1024
	// replacementLag is how long after the preemption of a Deployment's pod a new one is taken to be its replacement.
	replacementLag = time.Minute
)

// preemptionMessage takes the preemptor's UID and its ClusterQueue from the message of a Workload's condition Preempted. That is all
// that Kueue tells the preempted of it. A path lists the cohorts from the root down, and then the queue.
var preemptionMessage = regexp.MustCompile(`^Preempted to accommodate a workload \(UID: ([^,]+),.*; preemptor path: [^;]*/([^/;]+);`)

// preemptionCauses puts the reasons of that condition into words.
var preemptionCauses = map[string]string{
	kueue.InClusterQueueReason:                "which outranks it in that queue",
	kueue.InCohortReclamationReason:           "to take back quota that this workload's queue had borrowed",
	kueue.InCohortFairSharingReason:           "because this workload's queue had more than its fair share of the cohort",
	kueue.InCohortReclaimWhileBorrowingReason: "which has a higher priority, for quota that this workload's queue had borrowed",
}

// preemptionOf returns a Workload's condition Preempted if it holds, and else nil.
func preemptionOf(workload *kueue.Workload) *metav1.Condition {
	if !is(workload, kueue.WorkloadPreempted) {
		return nil
	}
	return meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadPreempted)
}

// notePodPreemption remembers that the Workload of a Deployment's pod was preempted. Kueue deletes the pod, and the Workload goes with
// it, perhaps before the next pass.
func (c *controller) notePodPreemption(parents []key, object client.Object) {
	if workload, ok := object.(*kueue.Workload); ok && len(parents) > 0 && preemptionOf(workload) != nil {
		c.podPreemptions.set(parents[0], preemptionOf(workload).DeepCopy())
	}
}

// recordPreemption puts a new preemption in the status. It is worded once, so that it stays the same when the preemptor has gone.
func (p *pass) recordPreemption(ctx context.Context, state childState) {
	record := p.podPreemptions.get(p.key)
	for i := range state.workloads {
		record = cmp.Or(preemptionOf(&state.workloads[i]), record)
	}
	if record == nil || record.LastTransitionTime.Before(new(p.GetCreationTimestamp())) {
		return // If there is one, it is of an earlier service of this name.
	}
	if last := p.Status.LastPreemption; last != nil && !last.At.Before(&record.LastTransitionTime) {
		return
	}
	message := "Other work preempted it. Kueue says: " + record.Message
	if match, cause := preemptionMessage.FindStringSubmatch(record.Message), preemptionCauses[record.Reason]; match != nil && cause != "" {
		message = fmt.Sprintf("It was preempted by %s in ClusterQueue %s, %s.", p.namePreemptor(ctx, match[1]), match[2], cause)
	}
	p.Status.LastPreemption = &kaiwo.Preemption{
		At: record.LastTransitionTime, Reason: printable(record.Reason, maxPreemptionLength),
		Message: printable(message, maxPreemptionLength),
	}
}

// namePreemptor names the work behind the Workload with a UID. It looks only in the parent's own namespace, because those who may read
// this status need not be allowed to see into others.
func (p *pass) namePreemptor(ctx context.Context, uid string) string {
	var neighbours kueue.WorkloadList
	// Without the list the UID still says as much as Kueue does.
	_ = p.Client.List(ctx, &neighbours, client.InNamespace(p.GetNamespace()), client.UnsafeDisableDeepCopy)
	for i := range neighbours.Items {
		if workload := &neighbours.Items[i]; string(workload.UID) == uid {
			kind, name := inventory.SubmittedAs(workload)
			return kind + " " + name
		}
	}
	return "the Workload with UID " + uid
}

// preemptionBehind returns the preemption because of which a part of the child waits, or nil if none is on record.
func (p *pass) preemptionBehind(state childState) *kaiwo.Preemption {
	last, pending := p.Status.LastPreemption, state.firstPending()
	if last == nil || pending == nil {
		return nil
	}
	after := pending.CreationTimestamp.Sub(last.At.Time)
	if preemptionOf(pending) != nil || !state.child.Gang() && after >= 0 && after <= replacementLag {
		return last
	}
	return nil
}
