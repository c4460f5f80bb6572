package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// planning is one call of the planner for some policies, which have no node in common. The planner gets their profiles one after another.
type planning struct {
	passes []*pass
	// seats has an element for each member of each policy, in the order of the planner's nodes.
	seats []seat
}

// seat is a member as the planner has it.
type seat struct {
	*member

	pass *pass
	// first is the index of its policy's first profile among the planner's.
	first int
}

// plan asks the planner, and has each policy follow its part of the answer.
func (g *planning) plan(ctx context.Context) error {
	var changes, ideal []planner.Change
	if slices.ContainsFunc(g.passes, (*pass).hasReasonToPlan) {
		fleet, waiting := g.input()
		now, unhindered := g.passes[0].now, fleet
		unhindered.Nodes, unhindered.Running = slices.Clone(fleet.Nodes), nil
		deciding := slices.DeleteFunc(slices.Clone(g.passes), func(p *pass) bool { return !p.mayDecide() })
		for i, s := range g.seats {
			if s.changing || !slices.Contains(deciding, s.pass) {
				fleet.Nodes[i].Options, unhindered.Nodes[i].Options = nil, nil
			} else if err := s.pass.restrict(ctx, s, &fleet.Nodes[i]); err != nil {
				return err
			}
			unhindered.Nodes[i].Ends = fleet.Nodes[i].Ends
		}
		changes = planner.Plan(fleet, waiting, now)
		if !slices.ContainsFunc(changes, func(change planner.Change) bool { return !change.Later }) {
			ideal = planner.Plan(unhindered, waiting, now)
		}
		g.wakeWhenRipe(waiting, fleet.Running)
	}
	for _, p := range g.passes {
		if err := p.follow(ctx, g.partOf(p, changes)); err != nil {
			return err
		}
		if calledFor := g.partOf(p, ideal); len(calledFor) > 0 {
			p.waitingFor = p.waitingForIdleNodes(calledFor[0])
		}
	}
	return nil
}

// hasReasonToPlan is a cheap test of whether the planner could want any of the policy's nodes.
func (p *pass) hasReasonToPlan() bool {
	keepsReserve := slices.ContainsFunc(p.policy.Spec.Profiles, func(wanted infra.PolicyProfile) bool { return wanted.MinFree > 0 })
	return p.mayDecide() && (keepsReserve || p.brokenBound() != "" || p.snapshot.HasDemand())
}

// mayDecide is false for a stopped policy, and for one that does not know which devices are on their way, and so could order them twice.
func (p *pass) mayDecide() bool {
	return !p.stopped() && !slices.ContainsFunc(p.members, func(m *member) bool { return m.changing && p.incoming[m.Name] == nil })
}

func (p *pass) waitingForIdleNodes(calledFor planner.Change) *cause {
	spec := p.policy.Spec
	message := fmt.Sprintf("Another layout is called for, but too few nodes have been idle for %s and are past their cooldown of %s.",
		spec.IdleFor, spec.Cooldown)
	if spec.EmptyFor.Value() > 0 {
		message += fmt.Sprintf(" No busy one is emptied for now: each is needed as it is, has a service or a job of several pods "+
			"or completions, or is not expected to empty within %s.", spec.EmptyFor)
	}
	if calledFor.Reason == planner.MinFree {
		message += " " + p.describe(calledFor).Message
	}
	return &cause{"WaitingForIdleNodes", message}
}

// input describes the cluster to the planner: every node as it will be once the changes under way are done, every layout that each
// member could have instead, and the work. The first nodes are the seats.
func (g *planning) input() (planner.Fleet, []inventory.Waiting) {
	in := g.passes[0].inputs
	var fleet planner.Fleet
	var inService, options []inventory.Prospect
	for _, name := range slices.Sorted(maps.Keys(in.incoming)) {
		inService = append(inService, inventory.Prospect{Node: name, Devices: in.incoming[name]})
	}
	for _, p := range g.passes {
		for _, m := range p.membersInChangeOrder() {
			g.seats = append(g.seats, seat{m, p, len(fleet.Profiles)})
			if m.emptying != nil && state.IsReady(m.Node) {
				inService = append(inService, inventory.Prospect{Node: m.Name, Devices: in.flavorDevices[m.Labels[keys.NodePool]]})
			}
			for _, layout := range m.layouts {
				options = append(options, inventory.Prospect{Node: m.Name, Devices: layout})
			}
		}
		for _, wanted := range p.policy.Spec.Profiles {
			bounds := planner.Profile{Min: int(wanted.MinNodes), Max: int(maxNodes(wanted)), MinFree: int64(wanted.MinFree)}
			fleet.Profiles = append(fleet.Profiles, bounds)
		}
	}
	whatIf := in.snapshot.Outlook(inService, options)
	fleet.Quota, fleet.KeepWhole, fleet.Running = whatIf.Quota, whatIf.KeepWhole, whatIf.Running
	for _, s := range g.seats {
		node := planner.Node{
			Name: s.Name, Profile: s.profile, Place: whatIf.Places[s.Name], DemandFor: s.pass.policy.Spec.DemandFor.Value(),
			Options: append(make([]*inventory.Place, s.first), whatIf.Options[:len(s.layouts)]...),
		}
		if s.profile != planner.NoProfile {
			node.Profile += s.first
		}
		fleet.Nodes, whatIf.Options = append(fleet.Nodes, node), whatIf.Options[len(s.layouts):]
		delete(whatIf.Places, s.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(whatIf.Places)) {
		fleet.Nodes = append(fleet.Nodes, planner.Node{Name: name, Profile: planner.NoProfile, Place: whatIf.Places[name]})
	}
	return fleet, whatIf.Waiting
}

// restrict tells the planner when a member can be changed, or takes its options away if it cannot be.
func (p *pass) restrict(ctx context.Context, s seat, node *planner.Node) error {
	options, emptyFor := node.Options, p.policy.Spec.EmptyFor.Value()
	node.Options = nil
	if node.Place == nil || (s.busy || s.emptying != nil) && emptyFor == 0 {
		return nil
	}
	if s.busy {
		starts, ends, err := occupancy.Starts(ctx, p.Client, s.Node, managers.OfNode(s.Node))
		if !ends {
			return err
		}
		// The node may have only a Workload, whose pods are about to start.
		ages := make([]time.Duration, max(len(starts), 1))
		for i, start := range starts {
			ages[i] = p.now.Sub(start)
		}
		node.EmptyIn = planner.TimeToEmpty(ages)
		node.Ends = node.EmptyIn <= emptyFor
		if s.emptying == nil && (!s.available || !node.Ends) || node.Place.Claimed {
			return nil
		}
		if safe, err := p.Cordons.SeemsSafe(ctx, s.Node); !safe {
			return err
		}
	} else {
		if s.emptying == nil && !s.available {
			return nil
		}
		rested := p.idleSince[s.Name].Add(p.policy.Spec.IdleFor.Value())
		p.wakeAt(rested)
		node.EmptyIn = max(rested.Sub(p.now), 0)
	}
	node.Options = options
	if s.emptying != nil {
		// It keeps the profile that was decided, for work of any age.
		node.Options, node.Emptying, node.DemandFor = make([]*inventory.Place, len(options)), true, 0
		if to := p.profileIndex(s.emptying.To); to != planner.NoProfile {
			node.Options[s.first+to] = options[s.first+to]
		}
	}
	return nil
}

// partOf returns the changes of one policy's nodes, with that policy's own indexes of profiles.
func (g *planning) partOf(p *pass, all []planner.Change) []planner.Change {
	at := slices.IndexFunc(g.seats, func(s seat) bool { return s.pass == p })
	var own []planner.Change
	for _, change := range all {
		if p.memberByName[change.Node] == nil {
			continue
		}
		if change.To -= g.seats[at].first; change.From != planner.NoProfile {
			change.From -= g.seats[at].first
		}
		own = append(own, change)
	}
	return own
}

// wakeWhenRipe asks for a pass when work has become old enough to cause a change.
func (g *planning) wakeWhenRipe(waiting []inventory.Waiting, running []inventory.Running) {
	for _, p := range g.passes {
		demandFor := p.policy.Spec.DemandFor.Value()
		for i := range waiting {
			p.wakeAt(waiting[i].Since.Add(demandFor))
		}
		for i := range running {
			p.wakeAt(running[i].Since.Add(demandFor))
		}
	}
}

// membersInChangeOrder puts first the members that have been idle longest, and last those whose latest change did not succeed.
// Such a node stays idle, so it would otherwise be tried first every time.
func (p *pass) membersInChangeOrder() []*member {
	penalty := func(m *member) int {
		if m.latest != nil && m.latest.Status.Phase != infra.NodeSucceeded {
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(p.members), func(a, b *member) int {
		return cmp.Or(penalty(a)-penalty(b), p.idleSince[a.Name].Compare(p.idleSince[b.Name]))
	})
}
