package partitioning

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

const reasonRetry = "Retry"

// decide adds decisions or recommendations to the status. It returns what keeps it from doing more, if anything does.
func (p *policyPass) decide(ctx context.Context) (*driver.Obstacle, error) {
	spare, err := p.spareMembers(ctx)
	if err != nil || p.stopped() {
		return nil, err
	}
	if !p.policy.Spec.RecommendOnly {
		p.retry()
	}
	if slices.ContainsFunc(p.members, func(m *member) bool { return m.changing && p.incoming[m.Name] == nil }) {
		// Without knowing what is on its way, it could order the same twice.
		return nil, nil
	}
	if !p.snapshot.AnyWaits() && p.brokenBound() == "" {
		return nil, nil
	}
	fleet, waiting := p.fleet()
	plan := func(mayChange func(name string) bool) []planner.Change {
		limited := fleet
		limited.Nodes = slices.Clone(fleet.Nodes)
		for i, node := range limited.Nodes {
			if !mayChange(node.Name) {
				limited.Nodes[i].Options = nil
			}
		}
		return planner.Plan(limited, waiting, p.now.Add(-p.policy.Spec.DemandFor.Value()))
	}
	changes := plan(spare.Has)
	if len(changes) == 0 && len(plan(func(name string) bool { return p.byName[name] != nil && !p.byName[name].changing })) > 0 {
		return driver.Yield.Because("WaitingForIdleNodes", "Another layout is called for, but too few nodes have been idle for %s and are past their cooldown of %s.",
			p.policy.Spec.IdleFor, p.policy.Spec.Cooldown), nil
	}
	if p.policy.Spec.RecommendOnly {
		for _, change := range changes[:min(len(changes), maxListed)] {
			p.policy.Status.Recommendations = append(p.policy.Status.Recommendations, p.explain(change))
		}
		return nil, nil
	}
	changes = changes[:min(len(changes), p.slots())]
	for _, change := range changes {
		// A forecast is for a whole flavor. If this node differs, the plan is void.
		m := p.byName[change.Node]
		if f := p.ask(ctx, m.Node, p.profileSpec(change.To), 0); !slices.Equal(p.actual(f.devices), m.layouts[change.To]) {
			p.unfit[change.Node] = forecast{problem: fmt.Sprintf("Node %s is passed over: %s", change.Node, cmp.Or(f.problem, "The profile would not give it the devices that it gives others of its flavor.")), expires: p.now.Add(forecastLifetime)}
			return nil, nil
		}
	}
	for _, change := range changes {
		p.record(p.explain(change))
	}
	return nil, nil
}

// spareMembers lists those that may be changed now.
func (p *policyPass) spareMembers(ctx context.Context) (sets.Set[string], error) {
	spare, spec := sets.New[string](), p.policy.Spec
	for _, m := range p.members {
		if user, err := userOf(ctx, p.client, m.Node); err != nil {
			return nil, err
		} else if user != "" {
			delete(p.idleSince, m.Name)
			continue
		}
		if p.idleSince[m.Name].IsZero() {
			p.idleSince[m.Name] = p.now
		}
		_, held := holdOn(m.Node)
		_, unfit := p.unfit[m.Name]
		if p.now.Sub(p.idleSince[m.Name]) >= spec.IdleFor.Value() && !m.changing && !held && !unfit && !p.cooling(m.latest) && flavors.Usable(m.Node) && rivalOn(m.Node) == "" {
			spare.Insert(m.Name)
		}
	}
	return spare, nil
}

func (p *policyPass) cooling(last *infra.NodePartitioning) bool {
	return last != nil && (last.Status.CompletionTime == nil || p.now.Sub(last.Status.CompletionTime.Time) < p.policy.Spec.Cooldown.Value())
}

func (p *policyPass) slots() int {
	slots := int(p.policy.Spec.MaxParallel)
	for _, d := range p.policy.Status.Decisions {
		if d.Outcome == "" {
			slots--
		}
	}
	return max(slots, 0)
}

// retry takes up the failed nodes whose NodePartitioning an admin has deleted.
func (p *policyPass) retry() {
	for _, m := range p.members {
		if m.Labels[keys.Plan] != policyLabel(p.policy.Name) || m.latest != nil || m.changing || p.slots() == 0 || !p.orphaned(m) {
			continue
		}
		// Its flavor is frozen, so this is the profile that it had before.
		to := p.profileName(max(m.profile, 0))
		for _, d := range p.policy.Status.Decisions {
			if d.Node == m.Name && p.profileIndex(d.To) != planner.NoProfile {
				to = d.To
			}
		}
		p.record(infra.Change{Node: m.Name, From: p.profileName(m.profile), To: to, Reason: reasonRetry, Message: "Its failed NodePartitioning was deleted."})
	}
}

// orphaned says whether a node is held for a NodePartitioning that is gone. That of a deleted policy may still be at work.
func (p *policyPass) orphaned(m *member) bool {
	h, held := holdOn(m.Node)
	return held && h.Touched && !slices.ContainsFunc(p.parts, func(part infra.NodePartitioning) bool { return part.UID == h.Run })
}

func (p *policyPass) counts() []infra.ProfileCount {
	counts := make([]infra.ProfileCount, len(p.policy.Spec.Profiles))
	for i := range counts {
		counts[i].Name = p.profileName(i)
	}
	for _, m := range p.members {
		if m.profile != planner.NoProfile {
			counts[m.profile].Nodes++
		}
	}
	return counts
}

// brokenBound describes the first bound that does not hold.
func (p *policyPass) brokenBound() string {
	for i, count := range p.counts() {
		if wanted := p.policy.Spec.Profiles[i]; count.Nodes < wanted.MinNodes {
			return p.belowMin(i)
		} else if count.Nodes > ptr.Deref(wanted.MaxNodes, math.MaxInt32) {
			return p.aboveMax(i)
		}
	}
	return ""
}

func (p *policyPass) belowMin(profile int) string {
	return fmt.Sprintf("The profile %s has fewer than its minNodes, %d.", p.profileName(profile), p.policy.Spec.Profiles[profile].MinNodes)
}

func (p *policyPass) aboveMax(profile int) string {
	return fmt.Sprintf("The profile %s has more than its maxNodes, %d.", p.profileName(profile), *p.policy.Spec.Profiles[profile].MaxNodes)
}

// inTurn lists first the members that have been idle longest, and last those whose last change came to nothing:
// such a node stays idle, and would else be tried first every time.
func (p *policyPass) inTurn() []*member {
	setback := func(m *member) int {
		if m.latest != nil && m.latest.Status.Phase != infra.NodeSucceeded {
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(p.members), func(a, b *member) int {
		return cmp.Or(setback(a)-setback(b), p.idleSince[a.Name].Compare(p.idleSince[b.Name]))
	})
}

// fleet gives every member all its options.
func (p *policyPass) fleet() (planner.Fleet, []inventory.Waiting) {
	var incoming, options []inventory.Prospect
	for _, name := range slices.Sorted(maps.Keys(p.incoming)) {
		incoming = append(incoming, inventory.Prospect{Node: name, Devices: p.incoming[name]})
	}
	members := p.inTurn()
	for _, m := range members {
		for _, layout := range m.layouts {
			options = append(options, inventory.Prospect{Node: m.Name, Devices: layout})
		}
	}
	outlook := p.snapshot.Outlook(incoming, options)
	fleet := planner.Fleet{Quota: outlook.Quota}
	for _, wanted := range p.policy.Spec.Profiles {
		fleet.Profiles = append(fleet.Profiles, planner.Profile{Min: int(wanted.MinNodes), Max: int(ptr.Deref(wanted.MaxNodes, math.MaxInt32))})
	}
	for i, m := range members {
		fleet.Nodes = append(fleet.Nodes, planner.Node{Name: m.Name, Profile: m.profile, Place: outlook.Places[m.Name], Options: outlook.Options[i*len(m.layouts):][:len(m.layouts)]})
	}
	for _, name := range slices.Sorted(maps.Keys(outlook.Places)) {
		if p.byName[name] == nil {
			fleet.Nodes = append(fleet.Nodes, planner.Node{Name: name, Profile: planner.NoProfile, Place: outlook.Places[name]})
		}
	}
	return fleet, outlook.Waiting
}

func (p *policyPass) explain(change planner.Change) infra.Change {
	explained := infra.Change{Node: change.Node, From: p.profileName(change.From), To: p.profileName(change.To), Reason: string(change.Reason)}
	switch change.Reason {
	case planner.MinNodes:
		explained.Message = p.belowMin(change.To)
	case planner.MaxNodes:
		explained.Message = p.aboveMax(change.From)
	case planner.Demand:
		if explained.Message = fmt.Sprintf("It lets %s start.", change.Starts[0]); len(change.Starts) > 1 {
			explained.Message = fmt.Sprintf("It lets %d waiting workloads start, %s first.", len(change.Starts), change.Starts[0])
		}
	}
	return explained
}
