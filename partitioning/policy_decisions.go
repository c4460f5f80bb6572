package partitioning

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// policyLabel is the value of keys.Plan on a policy's nodes and NodePartitionings. No plan has such a name.
func policyLabel(name string) string {
	return keys.PolicyPrefix + name
}

func (p *policyPass) partName(d infra.Decision) string {
	name := p.policy.Name + "-" + d.Node
	// The hash tells policy a with node b-c from a-b with c, and from an earlier policy of this name.
	return fmt.Sprintf("%s-%.4s-%d", strings.TrimRight(fmt.Sprintf("%.200s", name), ".-"), shortHash(string(p.policy.UID)), d.ID)
}

func decisionOf(part *infra.NodePartitioning) int64 {
	id, _ := strconv.ParseInt(part.Name[strings.LastIndex(part.Name, "-")+1:], 10, 64)
	return id
}

func (p *policyPass) record(change infra.Change) {
	decisions, last := &p.policy.Status.Decisions, int64(0)
	for _, d := range *decisions {
		last = max(last, d.ID)
	}
	// These count too, as the status does not survive a restore from a backup.
	for _, part := range p.own {
		last = max(last, decisionOf(part))
	}
	*decisions = append(*decisions, infra.Decision{Change: change, ID: last + 1, Time: metav1.NewTime(p.now).Rfc3339Copy()})
	p.expect(p.byName[change.Node], p.profileIndex(change.To))
}

// recordOutcomes counts each failure in the same write that marks it, so none counts twice.
func (p *policyPass) recordOutcomes() {
	status := &p.policy.Status
	if status.ObservedGeneration != p.policy.Generation {
		status.ConsecutiveFailures = 0
	}
	for i := range status.Decisions {
		d := &status.Decisions[i]
		part, m := p.own[p.partName(*d)], p.byName[d.Node]
		superseded := slices.ContainsFunc(status.Decisions[i+1:], func(later infra.Decision) bool { return later.Node == d.Node })
		switch {
		case d.Outcome == infra.OutcomeFailed && part == nil && m != nil && !superseded:
			d.Outcome, status.ConsecutiveFailures = infra.OutcomeDismissed, 0
		case d.Outcome != "":
		case part == nil && (m == nil || p.invalid != nil || p.policy.Spec.RecommendOnly || p.profileIndex(d.To) == planner.NoProfile):
			d.Outcome = infra.OutcomeWithdrawn
		case part == nil:
		case part.Status.Phase == infra.NodeSucceeded:
			d.Outcome, status.ConsecutiveFailures = infra.OutcomeSucceeded, 0
		case part.Status.Phase == infra.NodeSkipped:
			d.Outcome = infra.OutcomeWithdrawn
		case part.Status.Phase == infra.NodeFailed:
			d.Outcome = infra.OutcomeFailed
			status.ConsecutiveFailures++
		}
	}
	surplus := len(status.Decisions) - maxListed
	status.Decisions = slices.DeleteFunc(status.Decisions, func(d infra.Decision) bool {
		surplus--
		return surplus >= 0 && d.Outcome != ""
	})
}

// act makes a NodePartitioning for each decision under way. Of the others it keeps each member's last, which times its cooldown.
func (p *policyPass) act(ctx context.Context) error {
	underWay := sets.New[string]()
	for _, d := range p.policy.Status.Decisions {
		if d.Outcome != "" {
			continue
		}
		if underWay.Insert(p.partName(d)); p.own[p.partName(d)] == nil {
			if err := client.IgnoreAlreadyExists(p.client.Create(ctx, p.newPart(d))); err != nil {
				return fmt.Errorf("starting on node %s: %w", d.Node, err)
			}
		}
	}
	for _, part := range p.own {
		m := p.byName[part.Spec.NodeName]
		// A node may drop out for a moment, as while its flavor is made, and must not lose its cooldown by that.
		left := m == nil && p.invalid == nil && (p.taken.Has(part.Spec.NodeName) || !p.cooling(part))
		outdated := m != nil && m.latest != part || left && !meta.IsStatusConditionTrue(part.Status.Conditions, infra.ConditionNodeCordoned)
		// A change that has not started is called off if a plan has claimed the node, or the policy is to touch none.
		lost := (m == nil || p.policy.Spec.RecommendOnly) && open(part) && !rollingBack(part)
		if part.DeletionTimestamp == nil && (lost || outdated && !underWay.Has(part.Name)) {
			if err := p.client.Delete(ctx, part, client.Preconditions{UID: &part.UID, ResourceVersion: &part.ResourceVersion}); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting %s: %w", part.Name, err)
			}
		}
	}
	return nil
}

func (p *policyPass) newPart(d infra.Decision) *infra.NodePartitioning {
	profile := p.profiles[d.To].Spec.DeepCopy()
	return &infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{
			Name: p.partName(d), Labels: map[string]string{keys.Plan: policyLabel(p.policy.Name)},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(p.policy, infra.GroupVersion.WithKind("PartitioningPolicy"))},
		},
		Spec: infra.NodeSpec{
			PolicyRef: &infra.Reference{Name: p.policy.Name}, NodeName: d.Node, NodeUID: p.byName[d.Node].UID,
			ProfileRef: &infra.Reference{Name: d.To}, Profile: *profile, DesiredHash: hashOf(*profile),
			Patience: infra.Patience{Timeouts: p.policy.Spec.Timeouts}, OnFailure: p.policy.Spec.OnFailure,
		},
	}
}
