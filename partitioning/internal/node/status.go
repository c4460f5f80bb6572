package node

import (
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=nodepartitionings/status,verbs=update

var phaseDuration = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
	Name:    "kaiwo_partition_phase_duration_seconds",
	Help:    "Time that a node spent in a phase of its re-partitioning.",
	Buckets: prometheus.ExponentialBuckets(1, 3, 10),
}, []string{"phase"})

func (p *pass) condition(conditionType string) metav1.Condition {
	return state.Condition(p.np, conditionType)
}

func (p *pass) setCondition(conditionType string, isTrue bool, reason, message string) {
	p.Reporter.SetCondition(&p.np.Status.Conditions, p.np.Generation, conditionType, isTrue, reason, message)
}

// enter starts a phase, and with it the phase's deadline.
func (p *pass) enter(phase infra.NodePhase, message string) {
	p.np.Status.Phase, p.np.Status.Since = phase, p.now()
	p.setCondition(infra.ConditionReady, false, string(phase), message)
}

// succeed ends the NodePartitioning, whose node has the layout that the steps were working towards.
func (p *pass) succeed(reason, message string) {
	status := &p.np.Status
	status.Phase, status.Since, status.Survivors = infra.NodeSucceeded, nil, nil
	if state.RollingBack(p.np) {
		p.finishRollback()
		return
	}
	if !p.np.Spec.DryRun {
		status.CurrentHash = p.np.Spec.DesiredHash
	}
	p.setCondition(infra.ConditionReady, true, reason, message)
}

// saveStatus fills in the fields that follow from the rest. If the status has changed it writes it, with its events and metrics.
func (p *pass) saveStatus(ctx context.Context) error {
	status, before := &p.np.Status, p.saved.Status
	status.ObservedGeneration = p.np.Generation
	if !status.Phase.Active() && !state.NotStarted(p.np) && status.CompletionTime == nil {
		status.CompletionTime = p.now()
	}
	if _, held := p.ownHold(); held || p.condition(infra.ConditionNodeCordoned).Type != "" {
		p.setHoldCondition(infra.ConditionNodeCordoned, held && p.node.Spec.Unschedulable)
		p.setHoldCondition(infra.ConditionNodeTainted, held && (hasManagerTaint(p.node) || hasTaint(p.node, failedTaint)))
	}
	if equality.Semantic.DeepEqual(before, *status) {
		return nil
	}
	if err := p.Reporter.SaveStatus(ctx, p.np, p.eventsSinceSaved(ctx)...); err != nil {
		return err
	}
	p.saved = p.np.DeepCopy()
	if status.Phase != before.Phase && before.Phase.Active() && before.Since != nil {
		phaseDuration.WithLabelValues(string(before.Phase)).Observe(p.Clock.Since(before.Since.Time).Seconds())
	}
	return nil
}

func (p *pass) setHoldCondition(conditionType string, isTrue bool) {
	reason := "Released"
	if isTrue {
		reason = "Held"
	}
	p.setCondition(conditionType, isTrue, reason, "")
}

// eventsSinceSaved returns the events that tell how the status differs from the saved one.
func (p *pass) eventsSinceSaved(ctx context.Context) []report.Event {
	var news []report.Event
	status, ready := p.np.Status, p.condition(infra.ConditionReady)
	entered := status.Phase != p.saved.Status.Phase
	if entered && status.Phase != infra.NodePending && !p.np.Spec.DryRun {
		news = append(news, p.events(ctx, status.Phase == infra.NodeFailed, string(status.Phase), ready.Message)...)
	}
	if state.RollingBack(p.np) && !state.RollingBack(p.saved) {
		news = append(news, p.events(ctx, true, state.ReasonRollingBack, ready.Message)...)
	}
	if entered && status.Phase == infra.NodeDraining && len(status.Warnings) > 0 {
		news = append(news, p.events(ctx, true, "Warning", strings.Join(status.Warnings, " "))...)
	}
	if drifted := p.condition(infra.ConditionDrifted); drifted.Status != state.Condition(p.saved, infra.ConditionDrifted).Status {
		news = append(news, p.events(ctx, drifted.Status == metav1.ConditionTrue, drifted.Reason, drifted.Message)...)
	}
	return news
}

// events returns one event for the Node and one for the plan or policy, as far as they exist. Each names the other.
func (p *pass) events(ctx context.Context, warning bool, reason, message string) []report.Event {
	var news []report.Event
	add := func(regarding client.Object, other string) {
		news = append(news, report.Event{
			Regarding: regarding, Related: p.np, Warning: warning,
			Reason: "Partitioning" + reason, Action: "Partition", Message: other + ": " + message,
		})
	}
	owner, title := ownerOf(p.np)
	if p.node != nil {
		add(p.node, title)
	}
	if p.Client.Get(ctx, client.ObjectKeyFromObject(owner), owner) == nil {
		add(owner, "Node "+p.np.Spec.NodeName)
	}
	return news
}

// ownerOf returns a NodePartitioning's plan or policy, with only its name filled in, and what messages call it.
func ownerOf(np *infra.NodePartitioning) (owner client.Object, title string) {
	if ref := np.Spec.PolicyRef; ref != nil {
		return &infra.PartitioningPolicy{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}, "Policy " + ref.Name
	}
	return &infra.PartitioningPlan{ObjectMeta: metav1.ObjectMeta{Name: np.Spec.PlanRef.Name}}, "Plan " + np.Spec.PlanRef.Name
}
