package partitioning

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=nodepartitionings/status;partitioningplans/status,verbs=update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// maxListed bounds the lists in a status and in messages.
const maxListed = 20

var phaseTime = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
	Name:    "kaiwo_partition_phase_duration_seconds",
	Help:    "Time that a node spent in a phase of its re-partitioning.",
	Buckets: prometheus.ExponentialBuckets(1, 3, 10),
}, []string{"phase"})

func setCondition(conditions *[]metav1.Condition, generation int64, typ string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{Type: typ, Status: status, Reason: reason, Message: fmt.Sprintf("%.8000s", message), ObservedGeneration: generation})
}

func (r *run) setCondition(typ string, holds bool, reason, message string) {
	setCondition(&r.part.Status.Conditions, r.part.Generation, typ, holds, reason, message)
}

func (r *run) condition(typ string) metav1.Condition {
	return conditionOf(r.part, typ)
}

func conditionOf(part *infra.NodePartitioning, typ string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(part.Status.Conditions, typ), metav1.Condition{})
}

// enter starts a phase, and its deadline.
func (r *run) enter(phase infra.NodePhase, message string) {
	r.part.Status.Phase, r.part.Status.Since = phase, new(metav1.NowMicro())
	r.setCondition(infra.ConditionReady, false, string(phase), message)
}

func (r *run) succeed(reason, message string) {
	status := &r.part.Status
	status.Phase, status.Since, status.Survivors = infra.NodeSucceeded, nil, nil
	if rollingBack(r.part) {
		r.endRollback()
		return
	}
	if !r.part.Spec.DryRun {
		status.CurrentHash = r.part.Spec.DesiredHash
	}
	r.setCondition(infra.ConditionReady, true, reason, message)
}

// watchForDrift reports, and does not repair: draining a node again is an admin's decision.
func (r *run) watchForDrift() {
	status := &r.part.Status
	if _, held := holdOn(r.node); held || r.node == nil || status.Phase != infra.NodeSucceeded || status.Target == nil {
		return
	}
	if drift := r.driver().Drift(r.node, *status.Target); drift != "" {
		r.setCondition(infra.ConditionDrifted, true, "Drifted", fmt.Sprintf("The node has left its profile: %s. Delete NodePartitioning %s to apply it again.", drift, r.part.Name))
	} else if r.condition(infra.ConditionDrifted).Status == metav1.ConditionTrue {
		r.setCondition(infra.ConditionDrifted, false, "Restored", "The node has its layout again.")
	}
}

// save writes the status if it changed, and then the events that go with it.
func (r *run) save(ctx context.Context) error {
	r.part.Status.ObservedGeneration = r.part.Generation
	if status := &r.part.Status; !status.Phase.Active() && !open(r.part) && status.CompletionTime == nil {
		status.CompletionTime = new(metav1.NowMicro())
	}
	if _, held := r.hold(); held || r.condition(infra.ConditionNodeCordoned).Type != "" {
		tainted := held && (hasManagersTaint(r.node) || hasTaint(r.node, failedTaint))
		r.setMark(infra.ConditionNodeCordoned, held && r.node.Spec.Unschedulable)
		r.setMark(infra.ConditionNodeTainted, tainted)
	}
	if equality.Semantic.DeepEqual(r.saved.Status, r.part.Status) {
		return nil
	}
	if err := r.client.Status().Update(ctx, r.part); err != nil {
		return fmt.Errorf("saving the status of %s: %w", r.part.Name, err)
	}
	before := r.saved
	r.saved = r.part.DeepCopy()

	phase, ready := r.part.Status.Phase, r.condition(infra.ConditionReady)
	if was := before.Status; phase != was.Phase && was.Phase.Active() && was.Since != nil {
		phaseTime.WithLabelValues(string(was.Phase)).Observe(time.Since(was.Since.Time).Seconds())
	}
	if phase != before.Status.Phase && phase != infra.NodePending && !r.part.Spec.DryRun {
		r.announce(ctx, phase == infra.NodeFailed, "Partitioning"+string(phase), ready.Message)
	}
	if rollingBack(r.part) && !rollingBack(before) {
		r.announce(ctx, true, "Partitioning"+reasonRollingBack, ready.Message)
	}
	if phase == infra.NodeDraining && before.Status.Phase != phase && len(r.part.Status.Warnings) > 0 {
		r.announce(ctx, true, "PartitioningWarning", strings.Join(r.part.Status.Warnings, " "))
	}
	if drifted := r.condition(infra.ConditionDrifted); drifted.Status != conditionOf(before, infra.ConditionDrifted).Status {
		r.announce(ctx, drifted.Status == metav1.ConditionTrue, "Partitioning"+drifted.Reason, drifted.Message)
	}
	return nil
}

func (r *run) setMark(condition string, holds bool) {
	reason := "Released"
	if holds {
		reason = "Held"
	}
	r.setCondition(condition, holds, reason, "")
}

// announce sends an event to the node and to its plan or policy, as far as they exist.
func (r *run) announce(ctx context.Context, warn bool, reason, message string) {
	typ := corev1.EventTypeNormal
	if warn {
		typ = corev1.EventTypeWarning
	}
	// An event's text may have 1,024 bytes.
	const action, format = "Partition", "%.200s: %.700s"
	owner, title := r.owner()
	if r.node != nil {
		r.recorder.Eventf(r.node, r.part, typ, reason, action, format, title, message)
	}
	if r.client.Get(ctx, client.ObjectKeyFromObject(owner), owner) == nil {
		r.recorder.Eventf(owner, r.part, typ, reason, action, format, "Node "+r.part.Spec.NodeName, message)
	}
}

// owner returns the plan or the policy with only its name filled in.
func (r *run) owner() (owner client.Object, title string) {
	if ref := r.part.Spec.PolicyRef; ref != nil {
		return &infra.PartitioningPolicy{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}, "Policy " + ref.Name
	}
	return &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: r.part.Spec.PlanRef.Name}}, "Plan " + r.part.Spec.PlanRef.Name
}

// firstFew bounds a list, and says how much it left out.
func firstFew(items []string) []string {
	if len(items) <= maxListed {
		return items
	}
	return append(items[:maxListed:maxListed], fmt.Sprintf("and %d more", len(items)-maxListed))
}

func listed(items []string) string {
	return strings.Join(firstFew(items), ", ")
}
