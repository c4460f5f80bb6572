// Package planner picks the fewest changes of layout that let the most pending Workloads start. It reads no cluster and no clock.
//
// It simulates Kueue's admissions in order of priority and age. A Workload goes where there is room already, otherwise to the flavor
// for which the fewest idle nodes have to be changed, and failing that to nodes that have yet to empty. The nodes that are left then
// serve each profile's reserve, and last the running work that would have taken smaller devices.
package planner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// Fleet is the nodes of the policies that plan together, and any others that could take work.
type Fleet struct {
	Profiles []Profile
	// Nodes are changed in the order of their EmptyIn, and else in this order.
	Nodes []Node
	// Quota returns what a queue could grant in a flavor, if that flavor had so many more nodes. The number may be negative.
	Quota func(queue, flavor string, added int64) []inventory.Allowance
	// KeepWhole returns how many GPUs of a model must stay whole when work in a queue is served. If it is nil, none must.
	KeepWhole func(model, queue string) int64
	// Running is the work that allows partitions and has started.
	Running []inventory.Running
}

// Profile has the bounds of one profile of one policy.
type Profile struct {
	// Min and Max are the least and the most nodes that may have it.
	Min, Max int
	// MinFree is how many of its devices are kept free ahead of demand.
	MinFree int64
}

// NoProfile marks a node that has none of the fleet's profiles, or is not the policy's.
const NoProfile = -1

// Node is a node as it is, or as it will be once the change under way is done.
type Node struct {
	Name string
	// Profile is an index into Fleet.Profiles, or NoProfile.
	Profile int
	// Place is the node in its present layout. It is nil while the node is out of service.
	Place *inventory.Place
	// Options is the node as it would be with each profile, or nil for one that does not suit it.
	// It is empty unless the node may be changed, now or after EmptyIn.
	Options []*inventory.Place
	// EmptyIn is how long the node is expected to take until it can be changed. It is zero if it can be changed now.
	EmptyIn time.Duration
	// Ends is set if the node has work, and all of it is expected to end soon enough for a gang to wait for it.
	Ends bool
	// Emptying is set if new work is being kept off the node. It then takes work again only if it is not changed.
	Emptying bool
	// DemandFor is how much longer than others a Workload must have waited to change this node.
	DemandFor time.Duration
}

// Reason says why a node is changed.
type Reason string

// The reasons for a change.
const (
	Demand   Reason = "Demand"
	MinNodes Reason = "MinNodes"
	MaxNodes Reason = "MaxNodes"
	MinFree  Reason = "MinFree"
	// LessWaste is for running work that would have taken smaller devices.
	LessWaste Reason = "LessWaste"
)

// Change gives a node another profile. From and To are indexes into Fleet.Profiles.
type Change struct {
	Node     string
	From, To int
	Reason   Reason
	// Starts names the Workloads that would get the node's devices. For LessWaste it names running ones, whose like would get them.
	Starts []string
	// Later is set if the node has to empty first.
	Later bool
}

// Plan returns the changes to make, and leaves its arguments as they are. Those that can start now come first, the most urgent ahead.
// Only Workloads that have waited since ripe or longer cause a change. Younger ones just use up the room that there is.
func Plan(fleet Fleet, waiting []inventory.Waiting, ripe time.Time) []Change {
	s := newSimulation(fleet, ripe)
	s.restoreBounds()
	for i := range waiting {
		for j := range waiting[i].Sets {
			s.unplaced[likenessOf(&waiting[i].Sets[j])]++
		}
	}
	blocked := map[string]bool{}
	for _, workload := range inQueueOrder(waiting) {
		if !blocked[workload.Queue] && !s.admit(workload) {
			blocked[workload.Queue] = workload.Blocks
		}
	}
	s.keepReserves()
	s.followRunningWork()
	var now, later []Change
	for _, n := range s.changed {
		change := Change{Node: n.Name, From: n.Profile, To: n.layout.profile, Reason: n.reason, Starts: n.starts, Later: n.later()}
		if change.Later {
			later = append(later, change)
		} else {
			now = append(now, change)
		}
	}
	return append(now, later...)
}

// inQueueOrder sorts Workloads as Kueue tries them. The inventory gives that order; a caller who leaves it out gets priority and age.
func inQueueOrder(waiting []inventory.Waiting) []*inventory.Waiting {
	sorted := make([]*inventory.Waiting, len(waiting))
	for i := range waiting {
		sorted[i] = &waiting[i]
	}
	slices.SortFunc(sorted, func(a, b *inventory.Waiting) int {
		return cmp.Or(cmp.Compare(a.Order, b.Order),
			cmp.Compare(b.Priority, a.Priority), a.Since.Compare(b.Since), strings.Compare(a.Name, b.Name))
	})
	return sorted
}

// restoreBounds changes nodes until each profile has its minimum and none exceeds its maximum, as far as that is possible.
// To reach a minimum it first takes the nodes of profiles that have too many, which mends two bounds with one change.
func (s *simulation) restoreBounds() {
	isSurplus := func(n *node) bool {
		return n.Profile != NoProfile && s.nodeCounts[n.Profile] > s.Profiles[n.Profile].Max
	}
	for _, round := range []struct {
		onlySurplus bool
		reason      Reason
	}{{true, MinNodes}, {false, MinNodes}, {true, MaxNodes}} {
		for _, n := range s.nodes {
			for _, option := range n.options {
				wanted := round.reason == MaxNodes || s.nodeCounts[option.profile] < s.Profiles[option.profile].Min
				if n.changeable && (isSurplus(n) || !round.onlySurplus) && wanted && s.boundsAllow(option) {
					s.choose(option)
					n.reason = round.reason
				}
			}
		}
	}
	s.commit()
}
