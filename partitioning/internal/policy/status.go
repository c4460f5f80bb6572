package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

var decisionsTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "kaiwo_policy_decisions_total",
	Help: "Changes of layout that policies have recommended, started and ended, by reason.",
}, []string{"reason", "outcome"})

// summarize fills in the phase, the Ready condition and the counts.
func (p *pass) summarize() {
	status := &p.policy.Status
	status.ObservedGeneration, status.Nodes = p.policy.Generation, int32(len(p.members))
	if p.invalid != nil {
		status.Profiles, status.Prospects = nil, nil
		p.setPhase(infra.PolicyInvalid, p.invalid.reason, p.invalid.message)
		return
	}
	status.Profiles, status.Prospects = p.profileCounts(), p.possibleLayouts()
	var changing, emptying, failed []string
	for _, m := range p.members {
		switch {
		case m.changing:
			changing = append(changing, m.Name)
		case m.emptying != nil:
			emptying = append(emptying, m.Name)
		case m.latest != nil && m.latest.Status.Phase == infra.NodeFailed:
			failed = append(failed, m.latest.Name)
		}
	}
	phase, problem := infra.PolicyActive, p.firstProblem(failed)
	if p.policy.Spec.RecommendOnly {
		phase = infra.PolicyRecommending
	}
	if problem != "" {
		problem = " " + problem
	}
	switch {
	case p.heldAfterFailure() >= maxFailures && status.ConsecutiveFailures < maxFailures:
		p.setPhase(infra.PolicyStopped, "RepeatedFailures", fmt.Sprintf("It has stopped, since %d nodes are held after failures. "+
			"Mend the cause, and then delete a failed NodePartitioning.%s", p.heldAfterFailure(), problem))
	case p.stopped():
		p.setPhase(infra.PolicyStopped, "RepeatedFailures", fmt.Sprintf("It has stopped after %d failures in a row. "+
			"Mend the cause, and then edit the policy or delete a failed NodePartitioning.%s", status.ConsecutiveFailures, problem))
	case len(p.members) == 0:
		p.setPhase(phase, "NoNodes", "It selects no GPU node that is not a plan's, an older policy's or the control plane's.")
	case len(changing) > 0:
		p.setPhase(phase, "Changing", fmt.Sprintf("It is changing %s.%s", report.List(changing), problem))
	case len(emptying) > 0:
		p.setPhase(phase, state.ReasonEmptying, fmt.Sprintf("It keeps new work off %s until the present work has ended.%s",
			report.List(emptying), problem))
	case len(status.Recommendations) > 0:
		p.setPhase(phase, "Recommending", "It would change nodes, but only recommends."+problem)
	case p.waitingFor != nil:
		p.setPhase(phase, p.waitingFor.reason, p.waitingFor.message+problem)
	default:
		p.setPhase(phase, "Settled", "No other layout would let more waiting work start."+problem)
	}
}

// setPhase sets the phase and the Ready condition that goes with it.
func (p *pass) setPhase(phase infra.PolicyPhase, reason, message string) {
	p.policy.Status.Phase = phase
	ready := phase == infra.PolicyActive || phase == infra.PolicyRecommending
	p.Reporter.SetCondition(&p.policy.Status.Conditions, p.policy.Generation, infra.ConditionReady, ready, reason, message)
}

// firstProblem returns a sentence about the first thing that an admin should look into, or "". failed names NodePartitionings.
func (p *pass) firstProblem(failed []string) string {
	if len(failed) > 0 {
		return fmt.Sprintf("These have failed: %s.", report.List(failed))
	}
	for _, m := range p.members {
		if !m.changing && p.hasOrphanedHold(m) {
			return fmt.Sprintf("Node %s is still held after a failed change. Mend it and give it back, or apply a plan to it.", m.Name)
		}
		if problem := cmp.Or(p.passedOver[m.Name].message, m.problem); problem != "" {
			return problem
		}
	}
	return p.brokenBound()
}

// possibleLayouts returns the value of status.prospects, in which members with the same layouts form one group.
// It tells the rest of Kaiwo that a request for devices that no node has yet should wait, and not be refused.
func (p *pass) possibleLayouts() []infra.Prospect {
	var groups []infra.Prospect
	// samples has the first member of each group.
	var samples []*member
	for _, m := range p.members {
		at := slices.IndexFunc(samples, func(other *member) bool { return slices.EqualFunc(m.layouts, other.layouts, slices.Equal) })
		if at < 0 {
			at = len(groups)
			samples, groups = append(samples, m), append(groups, infra.Prospect{Layouts: p.layoutsOf(m)})
		}
		groups[at].Nodes = append(groups[at].Nodes, m.Name)
	}
	return slices.DeleteFunc(groups, func(group infra.Prospect) bool { return len(group.Layouts) == 0 })
}

// layoutsOf lists the layouts that a member could have, each with the most nodes that the bounds of all profiles let have it.
func (p *pass) layoutsOf(m *member) []infra.Layout {
	unreserved := int32(len(p.members))
	for _, wanted := range p.policy.Spec.Profiles {
		unreserved -= wanted.MinNodes
	}
	var layouts []infra.Layout
	for i, wanted := range p.policy.Spec.Profiles {
		if m.layouts[i] != nil {
			most := min(wanted.MinNodes+max(unreserved, 0), maxNodes(wanted))
			layouts = append(layouts, infra.Layout{Profile: wanted.ProfileRef.Name, MaxNodes: most, Devices: inspect.ToAPI(m.layouts[i])})
		}
	}
	return layouts
}

// saveStatus writes the status if it has changed, with an event for each new decision and recommendation. It then updates the metric.
func (p *pass) saveStatus(ctx context.Context) error {
	before, status := p.saved.Status, p.policy.Status
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	var news []report.Event
	var counters []prometheus.Labels
	count := func(change infra.Change, outcome string) {
		counters = append(counters, prometheus.Labels{"reason": change.Reason, "outcome": outcome})
	}
	for _, d := range status.Decisions {
		switch at := slices.IndexFunc(before.Decisions, func(old infra.Decision) bool { return old.ID == d.ID }); {
		case at < 0:
			news = append(news, p.changeEvent(d.Change, "ChangeStarted", "gets"))
			count(d.Change, "Started")
		case before.Decisions[at].Outcome == "" && d.Outcome != "":
			count(d.Change, string(d.Outcome))
		}
	}
	for _, change := range status.Recommendations {
		same := func(old infra.Change) bool { return old.Node == change.Node && old.To == change.To }
		if !slices.ContainsFunc(before.Recommendations, same) {
			news = append(news, p.changeEvent(change, "ChangeRecommended", "should get"))
			count(change, "Recommended")
		}
	}
	ready := meta.FindStatusCondition(status.Conditions, infra.ConditionReady)
	if status.Phase != before.Phase && ready.Status == metav1.ConditionFalse {
		news = append(news, report.Event{
			Regarding: p.policy, Warning: true, Reason: ready.Reason, Action: "Decide", Message: ready.Message,
		})
	}
	if err := p.Reporter.SaveStatus(ctx, p.policy, news...); err != nil {
		return err
	}
	for _, counter := range counters {
		decisionsTotal.With(counter).Inc()
	}
	return nil
}

// changeEvent announces a change. Its related object is the node, so that Kubernetes does not merge the events about different nodes.
func (p *pass) changeEvent(change infra.Change, reason, verb string) report.Event {
	var when string
	if change.EmptyFirst {
		when = " once its work has ended"
	}
	return report.Event{
		Regarding: p.policy, Related: p.memberByName[change.Node].Node, Reason: reason, Action: "Decide",
		Message: fmt.Sprintf("Node %s %s the profile %s%s. %s", change.Node, verb, change.To, when, change.Message),
	}
}
