package partitioning

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

var policyDecisions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "kaiwo_policy_decisions_total",
	Help: "Changes of layout that policies have recommended, started and ended, by reason.",
}, []string{"reason", "outcome"})

// summarize takes what keeps the policy from doing more, or nil.
func (p *policyPass) summarize(hindrance *driver.Obstacle) {
	status := &p.policy.Status
	status.ObservedGeneration, status.Nodes = p.policy.Generation, int32(len(p.members))
	report := func(phase infra.PolicyPhase, reason, message string) {
		status.Phase = phase
		setCondition(&status.Conditions, p.policy.Generation, infra.ConditionReady, phase == infra.PolicyActive || phase == infra.PolicyRecommending, reason, message)
	}
	if p.invalid != nil {
		status.Profiles, status.Prospects = nil, nil
		report(infra.PolicyInvalid, p.invalid.Reason, p.invalid.Message)
		return
	}
	status.Profiles, status.Prospects = p.counts(), p.prospects()
	var changing, failed []string
	for _, m := range p.members {
		if m.changing {
			changing = append(changing, m.Name)
		} else if m.latest != nil && m.latest.Status.Phase == infra.NodeFailed {
			failed = append(failed, m.latest.Name)
		}
	}
	phase, remark := infra.PolicyActive, p.remark(failed)
	if p.policy.Spec.RecommendOnly {
		phase = infra.PolicyRecommending
	}
	switch {
	case p.stopped():
		report(infra.PolicyStopped, "RepeatedFailures", fmt.Sprintf(
			"It has stopped after %d failures in a row. Mend the cause, and then edit the policy or delete a failed NodePartitioning.%s", status.ConsecutiveFailures, remark))
	case len(p.members) == 0:
		report(phase, "NoNodes", "It selects no GPU node that is not a plan's, an older policy's or the control plane's.")
	case len(changing) > 0:
		report(phase, "Changing", fmt.Sprintf("It is changing %s.%s", listed(changing), remark))
	case len(status.Recommendations) > 0:
		report(phase, "Recommending", "It would change nodes, but only recommends."+remark)
	case hindrance != nil:
		report(phase, hindrance.Reason, hindrance.Message+remark)
	default:
		report(phase, "Settled", "No other layout would let more waiting work start."+remark)
	}
}

// remark names the first thing that an admin should look into, after a space.
func (p *policyPass) remark(failed []string) string {
	if len(failed) > 0 {
		return fmt.Sprintf(" These have failed: %s.", listed(failed))
	}
	for _, m := range p.members {
		if !m.changing && p.orphaned(m) {
			return fmt.Sprintf(" Node %s is still held after a failed change. Mend it and give it back, or apply a plan to it.", m.Name)
		}
		if problem := cmp.Or(p.unfit[m.Name].problem, m.problem); problem != "" {
			return " " + problem
		}
	}
	if bound := p.brokenBound(); bound != "" {
		return " " + bound
	}
	return ""
}

// save writes the status if it changed, and then the events and metrics that go with it.
func (p *policyPass) save(ctx context.Context) error {
	before := p.saved.Status
	if equality.Semantic.DeepEqual(before, p.policy.Status) {
		return nil
	}
	if err := p.client.Status().Update(ctx, p.policy); err != nil {
		return fmt.Errorf("saving the status: %w", err)
	}
	status := p.policy.Status
	for _, d := range status.Decisions {
		switch at := slices.IndexFunc(before.Decisions, func(old infra.Decision) bool { return old.ID == d.ID }); {
		case at < 0:
			p.announce(d.Change, "Started", "Node %s gets the profile %s. %s")
		case before.Decisions[at].Outcome == "" && d.Outcome != "":
			policyDecisions.WithLabelValues(d.Reason, string(d.Outcome)).Inc()
		}
	}
	for _, change := range status.Recommendations {
		if !slices.ContainsFunc(before.Recommendations, func(old infra.Change) bool { return old.Node == change.Node && old.To == change.To }) {
			p.announce(change, "Recommended", "Node %s should get the profile %s. %s")
		}
	}
	if ready := meta.FindStatusCondition(status.Conditions, infra.ConditionReady); status.Phase != before.Phase && ready.Status == metav1.ConditionFalse {
		p.recorder.Eventf(p.policy, nil, corev1.EventTypeWarning, ready.Reason, "Decide", "%.900s", ready.Message)
	}
	return nil
}

func (p *policyPass) announce(change infra.Change, outcome, format string) {
	policyDecisions.WithLabelValues(change.Reason, outcome).Inc()
	// With the node beside it, events about different nodes are not merged into a series.
	p.recorder.Eventf(p.policy, p.byName[change.Node].Node, corev1.EventTypeNormal, "Change"+outcome, "Decide", format, change.Node, change.To, change.Message)
}
