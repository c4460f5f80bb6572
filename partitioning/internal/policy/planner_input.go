package policy

import (
	"cmp"
	"maps"
	"slices"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// plannerInput describes the cluster to the planner: every node as it will be once the changes under way are done,
// every layout that each member could have instead, and the pending Workloads.
func (p *pass) plannerInput() (planner.Fleet, []inventory.Waiting) {
	var incoming, options []inventory.Prospect
	for _, name := range slices.Sorted(maps.Keys(p.incoming)) {
		incoming = append(incoming, inventory.Prospect{Node: name, Devices: p.incoming[name]})
	}
	members := p.membersInChangeOrder()
	for _, m := range members {
		for _, layout := range m.layouts {
			options = append(options, inventory.Prospect{Node: m.Name, Devices: layout})
		}
	}
	whatIf := p.snapshot.Outlook(incoming, options)
	fleet := planner.Fleet{Quota: whatIf.Quota, KeepWhole: whatIf.KeepWhole}
	for _, wanted := range p.policy.Spec.Profiles {
		fleet.Profiles = append(fleet.Profiles, planner.Profile{Min: int(wanted.MinNodes), Max: int(maxNodes(wanted))})
	}
	// whatIf.Options is in the order of options, which has one element for each profile of each member.
	profiles := len(p.policy.Spec.Profiles)
	for i, m := range members {
		fleet.Nodes = append(fleet.Nodes, planner.Node{
			Name: m.Name, Profile: m.profile, Place: whatIf.Places[m.Name], Options: whatIf.Options[i*profiles : (i+1)*profiles],
		})
	}
	for _, name := range slices.Sorted(maps.Keys(whatIf.Places)) {
		if p.memberByName[name] == nil {
			fleet.Nodes = append(fleet.Nodes, planner.Node{Name: name, Profile: planner.NoProfile, Place: whatIf.Places[name]})
		}
	}
	return fleet, whatIf.Waiting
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
