package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// decide adds new decisions or recommendations to the status. If a change is called for and cannot start yet, it returns why.
func (p *pass) decide(ctx context.Context) (waitingFor *cause, err error) {
	changeable, err := p.changeableMembers(ctx)
	if err != nil || p.stopped() {
		return nil, err
	}
	spec := p.policy.Spec
	if !spec.RecommendOnly {
		p.retryFailedNodes()
		p.repairDriftedNodes()
	}
	if slices.ContainsFunc(p.members, func(m *member) bool { return m.changing && p.incoming[m.Name] == nil }) {
		// Without knowing which devices are on their way, we could order the same ones twice.
		return nil, nil
	}
	if !p.snapshot.AnyWaits() && p.brokenBound() == "" {
		return nil, nil
	}
	fleet, waiting := p.plannerInput()
	planWith := func(mayChange func(node string) bool) []planner.Change {
		limited := fleet
		limited.Nodes = slices.Clone(fleet.Nodes)
		for i, node := range limited.Nodes {
			if !mayChange(node.Name) {
				limited.Nodes[i].Options = nil
			}
		}
		return planner.Plan(limited, waiting, p.now.Add(-spec.DemandFor.Value()))
	}
	changes := planWith(changeable.Has)
	notChanging := func(node string) bool { return p.memberByName[node] != nil && !p.memberByName[node].changing }
	if len(changes) == 0 && len(planWith(notChanging)) > 0 {
		return &cause{"WaitingForIdleNodes", fmt.Sprintf("Another layout is called for, "+
			"but too few nodes have been idle for %s and are past their cooldown of %s.", spec.IdleFor, spec.Cooldown)}, nil
	}
	if spec.RecommendOnly {
		for _, change := range changes[:min(len(changes), report.MaxListed)] {
			p.policy.Status.Recommendations = append(p.policy.Status.Recommendations, p.describe(change))
		}
		return nil, nil
	}
	changes = changes[:min(len(changes), p.freeSlots())]
	if p.confirmPredictions(ctx, changes) {
		for _, change := range changes {
			p.addDecision(p.describe(change))
		}
	}
	return nil, nil
}

// confirmPredictions asks the driver about each node that is to change, since a prediction is shared by a whole flavor.
// If a node differs from its flavor, it is passed over for a while, and the changes are void because they counted on it.
func (p *pass) confirmPredictions(ctx context.Context, changes []planner.Change) bool {
	for _, change := range changes {
		m := p.memberByName[change.Node]
		own := p.askDriver(ctx, m.Node, p.profileSpec(change.To), 0)
		if !slices.Equal(p.withRealSizes(own.devices), m.layouts[change.To]) {
			why := cmp.Or(own.problem, "The profile would not give it the devices that it gives others of its flavor.")
			p.passedOver[m.Name] = passedOver{fmt.Sprintf("Node %s is passed over: %s", m.Name, why), p.now.Add(predictionLifetime)}
			return false
		}
	}
	return true
}

// changeableMembers updates the members' idle times, and returns the names of those that may be changed now.
func (p *pass) changeableMembers(ctx context.Context) (sets.Set[string], error) {
	changeable := sets.New[string]()
	for _, m := range p.members {
		user, err := occupancy.CachedUser(ctx, p.Client, m.Node, managers.OfNode(m.Node))
		if err != nil {
			return nil, err
		}
		if user != "" {
			delete(p.idleSince, m.Name)
			continue
		}
		if p.idleSince[m.Name].IsZero() {
			p.idleSince[m.Name] = p.now
		}
		_, held := state.HoldOn(m.Node)
		_, isPassedOver := p.passedOver[m.Name]
		rested := p.now.Sub(p.idleSince[m.Name]) >= p.policy.Spec.IdleFor.Value() && !p.inCooldown(m.latest)
		if rested && !m.changing && !held && !isPassedOver && flavors.Usable(m.Node) && managers.OtherHolder(m.Node) == "" {
			changeable.Insert(m.Name)
		}
	}
	return changeable, nil
}

// inCooldown says whether a node's last NodePartitioning, which may be nil, is too recent for another change.
func (p *pass) inCooldown(last *infra.NodePartitioning) bool {
	return last != nil && (last.Status.CompletionTime == nil || p.now.Sub(last.Status.CompletionTime.Time) < p.policy.Spec.Cooldown.Value())
}

// freeSlots says how many more decisions maxParallel allows.
func (p *pass) freeSlots() int {
	slots := int(p.policy.Spec.MaxParallel)
	for _, d := range p.policy.Status.Decisions {
		if d.Outcome == "" {
			slots--
		}
	}
	return max(slots, 0)
}

// retryFailedNodes makes a new decision for each held node whose failed NodePartitioning an admin has deleted.
func (p *pass) retryFailedNodes() {
	for _, m := range p.members {
		if m.Labels[keys.Plan] != p.labelValue() || m.latest != nil || m.changing || p.freeSlots() == 0 || !p.hasOrphanedHold(m) {
			continue
		}
		// It gets the profile of its last decision. If there is none it gets the one that it had before, which its frozen flavor shows.
		to := p.profileName(max(m.profile, 0))
		for _, d := range p.policy.Status.Decisions {
			if d.Node == m.Name && p.profileIndex(d.To) != planner.NoProfile {
				to = d.To
			}
		}
		p.addDecision(infra.Change{
			Node: m.Name, From: p.profileName(m.profile), To: to, Reason: "Retry", Message: "Its failed NodePartitioning was deleted.",
		})
	}
}

// repairDriftedNodes makes a new decision for each idle node that has lost the layout of its last one, if the policy asks for that.
func (p *pass) repairDriftedNodes() {
	for _, m := range p.members {
		if p.policy.Spec.OnDrift != infra.Repair || m.latest == nil || m.changing || !state.HasDrifted(m.Node, m.latest) {
			continue
		}
		to := m.latest.Spec.ProfileRef.Name
		if _, idle := p.idleSince[m.Name]; idle && p.freeSlots() > 0 && p.profileIndex(to) != planner.NoProfile {
			p.addDecision(infra.Change{
				Node: m.Name, From: p.profileName(m.profile), To: to, Reason: infra.ConditionDrifted, Message: "It has lost its layout.",
			})
		}
	}
}

// hasOrphanedHold says whether a node's hardware was touched by a NodePartitioning that is gone.
// It looks at all NodePartitionings, because that of a deleted policy with the same name may still be at work.
func (p *pass) hasOrphanedHold(m *member) bool {
	h, held := state.HoldOn(m.Node)
	return held && h.Touched && !slices.ContainsFunc(p.nps, func(np infra.NodePartitioning) bool { return np.UID == h.UID })
}

// describe turns a change of the planner into the form that the status shows, with a message that says why it is made.
func (p *pass) describe(change planner.Change) infra.Change {
	var message string
	switch {
	case change.Reason == planner.MinNodes:
		message = p.describeBelowMin(change.To)
	case change.Reason == planner.MaxNodes:
		message = p.describeAboveMax(change.From)
	case len(change.Starts) > 1:
		message = fmt.Sprintf("It lets %d waiting workloads start, %s first.", len(change.Starts), change.Starts[0])
	default:
		message = fmt.Sprintf("It lets %s start.", change.Starts[0])
	}
	return infra.Change{
		Node: change.Node, From: p.profileName(change.From), To: p.profileName(change.To), Reason: string(change.Reason), Message: message,
	}
}
