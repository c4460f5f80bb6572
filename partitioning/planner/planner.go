// Package planner picks the fewest changes of layout that let the most waiting work start. It is pure.
//
// It plays Kueue's admissions through in order of priority and age. Work goes where there is room
// already, and else to the flavor that takes the fewest idle nodes to be changed.
package planner

import (
	"cmp"
	"slices"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// Fleet is the nodes of one policy, and any others that could take work.
type Fleet struct {
	Profiles []Profile
	// Nodes are changed in this order, where there is a choice.
	Nodes []Node
	// Quota is what a queue could grant in a flavor, if that had so many more nodes.
	Quota func(queue, flavor string, added int64) []inventory.Allowance
}

// Profile has bounds on the number of nodes.
type Profile struct {
	Min, Max int
}

// NoProfile marks a node that has none of the fleet's profiles, or is not the policy's.
const NoProfile = -1

// Node is a node as it is, or as it will be once the change under way is done.
type Node struct {
	Name    string
	Profile int
	// Place is nil while the node is out of service.
	Place *inventory.Place
	// Options has an element for each profile, which is nil if it does not suit. It is empty unless the node may be changed now.
	Options []*inventory.Place
}

// Reason says why a node is changed.
type Reason string

// The reasons for a change.
const (
	Demand   Reason = "Demand"
	MinNodes Reason = "MinNodes"
	MaxNodes Reason = "MaxNodes"
)

// Change gives a node another profile. From and To index the fleet's.
type Change struct {
	Node     string
	From, To int
	Reason   Reason
	// Starts names the work that would get the node's devices.
	Starts []string
}

// Plan lists the most urgent change first. Only work that has waited since ripe or longer causes one.
// It leaves its arguments as they are.
func Plan(fleet Fleet, waiting []inventory.Waiting, ripe time.Time) []Change {
	b := newBoard(fleet)
	b.restoreBounds()
	line := make([]*inventory.Waiting, len(waiting))
	for i := range waiting {
		line[i] = &waiting[i]
	}
	slices.SortFunc(line, func(a, b *inventory.Waiting) int {
		if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since)); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	blocked := map[string]bool{}
	for _, work := range line {
		if !blocked[work.Queue] && !b.admit(work, !work.Since.After(ripe)) {
			blocked[work.Queue] = work.Blocks
		}
	}
	changes := make([]Change, len(b.changed))
	for i, n := range b.changed {
		changes[i] = Change{Node: n.Name, From: n.Profile, To: n.seat.profile, Reason: n.reason, Starts: n.starts}
	}
	return changes
}

// restoreBounds comes before demand. It takes first from the profiles that have too many nodes.
func (b *board) restoreBounds() {
	surplus := func(n *node) bool { return n.Profile != NoProfile && b.counts[n.Profile] > b.Profiles[n.Profile].Max }
	for _, round := range []struct {
		onlySurplus bool
		reason      Reason
	}{{true, MinNodes}, {false, MinNodes}, {true, MaxNodes}} {
		for _, n := range b.nodes {
			for _, s := range n.options {
				lacks := b.counts[s.profile] < b.Profiles[s.profile].Min
				if n.idle && (surplus(n) || !round.onlySurplus) && (lacks || round.reason == MaxNodes) && b.mayTake(s) {
					b.settle(s)
					n.reason = round.reason
				}
			}
		}
	}
	b.commit()
}
