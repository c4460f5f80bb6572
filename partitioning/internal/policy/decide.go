package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// decide adds new decisions or recommendations to the status of each policy. Those that act plan together, since a gang may need nodes of
// several. One that only recommends plans by itself, since its nodes may be another's too.
func decide(ctx context.Context, passes []*pass) error {
	var acting planning
	groups := []*planning{&acting}
	for _, p := range passes {
		if p.invalid != nil {
			continue
		}
		if err := p.watchMembers(ctx); err != nil {
			return err
		}
		if p.policy.Spec.RecommendOnly {
			groups = append(groups, &planning{passes: []*pass{p}})
			continue
		}
		if !p.stopped() {
			p.retryFailedNodes()
			p.repairDriftedNodes()
		}
		acting.passes = append(acting.passes, p)
	}
	for _, group := range groups {
		if err := group.plan(ctx); err != nil {
			return err
		}
	}
	return nil
}

// follow starts as many of the planner's changes as the policy has slots for, and gives back the emptying nodes that it does not want.
func (p *pass) follow(ctx context.Context, changes []planner.Change) error {
	// An idle node that is due later is only resting, and needs no cordon.
	changes = slices.DeleteFunc(changes, func(change planner.Change) bool {
		m := p.memberByName[change.Node]
		return change.Later && !m.busy && m.emptying == nil
	})
	if p.policy.Spec.RecommendOnly {
		changes = changes[:min(len(changes), report.MaxListed)]
		if safe, err := p.confirmCordons(ctx, changes); !safe {
			return err
		}
		for _, change := range changes {
			p.policy.Status.Recommendations = append(p.policy.Status.Recommendations, p.describe(change))
		}
		return nil
	}
	var emptying []planner.Emptying
	for _, m := range p.members {
		if m.emptying == nil {
			continue
		}
		wanted := slices.ContainsFunc(changes, func(change planner.Change) bool { return change.Node == m.Name })
		if wanted {
			delete(p.unwantedSince, m.Name)
			emptying = append(emptying, planner.Emptying{Node: m.Name})
			continue
		}
		if p.unwantedSince[m.Name].IsZero() {
			p.unwantedSince[m.Name] = p.now
		}
		p.wakeAt(p.unwantedSince[m.Name].Add(planner.GiveBackAfter))
		emptying = append(emptying, planner.Emptying{Node: m.Name, Unwanted: p.now.Sub(p.unwantedSince[m.Name])})
	}
	start, giveBack := planner.Steps(changes, emptying, p.freeSlots()+len(emptying))
	for _, node := range giveBack {
		p.giveBack(p.memberByName[node])
	}
	safe, err := p.confirmCordons(ctx, start)
	if safe && p.confirmPredictions(ctx, start) {
		for _, change := range start {
			p.addDecision(p.describe(change))
		}
	}
	return err
}

// confirmCordons reads the Jobs on the nodes that are to be emptied, which would cost too much for every node. If a cordon would harm one,
// the changes are void, and the next pass plans without that node.
func (p *pass) confirmCordons(ctx context.Context, changes []planner.Change) (bool, error) {
	defer p.waitedSince(p.Clock.Now())
	safe := true
	for _, change := range changes {
		harmed, err := p.Cordons.Harmed(ctx, p.memberByName[change.Node].Node)
		if err != nil {
			return false, err
		}
		if harmed != "" {
			safe = false
			p.wakeAt(p.now.Add(time.Millisecond))
		}
	}
	return safe, nil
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

// watchMembers updates the members' idle times, and notes which are busy and which may be changed at all.
func (p *pass) watchMembers(ctx context.Context) error {
	for _, m := range p.members {
		user, err := occupancy.CachedUser(ctx, p.Client, m.Node, managers.OfNode(m.Node))
		if err != nil {
			return err
		}
		if m.busy = user != ""; m.busy {
			delete(p.idleSince, m.Name)
		} else if p.idleSince[m.Name].IsZero() {
			p.idleSince[m.Name] = p.now
		}
		_, held := state.HoldOn(m.Node)
		_, isPassedOver := p.passedOver[m.Name]
		m.available = !p.inCooldown(m.latest) && !held && !isPassedOver && flavors.Usable(m.Node) && managers.OtherHolder(m.Node) == ""
	}
	return nil
}

// inCooldown says whether a node's last NodePartitioning, which may be nil, is too recent for another change.
func (p *pass) inCooldown(last *infra.NodePartitioning) bool {
	if last == nil || last.Status.CompletionTime == nil {
		return last != nil
	}
	end := last.Status.CompletionTime.Add(p.policy.Spec.Cooldown.Value())
	p.wakeAt(end)
	return p.now.Before(end)
}

// freeSlots says how many more decisions maxParallel allows. Once a node is held after a failure, no more start than could fail
// without passing maxFailures.
func (p *pass) freeSlots() int {
	slots := int(p.policy.Spec.MaxParallel)
	if held := p.heldAfterFailure(); held > 0 {
		slots = min(slots, maxFailures-held)
	}
	for _, d := range p.policy.Status.Decisions {
		if d.Outcome == "" {
			slots--
		}
	}
	return slots
}

// retryFailedNodes makes a new decision for each held node whose failed NodePartitioning an admin has deleted.
func (p *pass) retryFailedNodes() {
	for _, m := range p.members {
		if m.Labels[keys.Plan] != p.labelValue() || m.latest != nil || m.changing || p.freeSlots() <= 0 || !p.hasOrphanedHold(m) {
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
		if p.policy.Spec.OnDrift != infra.Repair || m.latest == nil || m.changing || m.emptying != nil ||
			!state.HasDrifted(m.Node, m.latest) {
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
	case change.Reason == planner.MinFree:
		message = fmt.Sprintf("The profile %s has fewer free devices than its minFree, %d.",
			p.profileName(change.To), p.policy.Spec.Profiles[change.To].MinFree)
	case change.Reason == planner.LessWaste:
		message = fmt.Sprintf("Work such as %s runs on larger devices than it needs.", change.Starts[0])
	case len(change.Starts) > 1:
		message = fmt.Sprintf("It lets %d waiting workloads start, %s first.", len(change.Starts), change.Starts[0])
	default:
		message = fmt.Sprintf("It lets %s start.", change.Starts[0])
	}
	return infra.Change{
		Node: change.Node, From: p.profileName(change.From), To: p.profileName(change.To), Reason: string(change.Reason), Message: message,
		EmptyFirst: change.Later,
	}
}
