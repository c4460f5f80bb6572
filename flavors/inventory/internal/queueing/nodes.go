package queueing

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"unique"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// nodeUsage is what is taken on each node in one simulation. It looks at a flavor's nodes only once some Workload has quota there,
// so a full cluster costs no time per node.
type nodeUsage struct {
	// ignores says which of the real uses count as gone.
	ignores func(pools.Use) bool
	states  map[*pools.Node]*nodeState
	// sorted has each flavor's nodes that are in service, in the order of its topology.
	sorted     map[*pools.Flavor][]*nodeState
	candidates map[candidatesKey][]*candidate
}

// nodeState is one node with what is taken on it so far in the simulation.
type nodeState struct {
	node *pools.Node
	// used is copied on each write, because it starts as the map that the snapshot's node shares.
	used vram.Amounts
	// version counts the changes, so that a candidate knows when to count again.
	version int
}

// candidate is a node that the pods of one set may use.
type candidate struct {
	*nodeState

	// pods is how many of them fitted when the node had the version that is noted here.
	pods    int64
	counted int
}

// candidatesKey is equal for pod sets that have the same candidates, so that those are listed once.
type candidatesKey struct {
	flavor              *pools.Flavor
	requests, placement unique.Handle[string]
}

// booking is a number of alike pods on one node.
type booking struct {
	node     *pools.Node
	pods     int64
	requests vram.Amounts
	// byKueue is set if Kueue picks the node. Otherwise the scheduler will, and this is a guess.
	byKueue bool
}

func newNodeUsage(ignores func(pools.Use) bool) *nodeUsage {
	return &nodeUsage{
		ignores: ignores, states: map[*pools.Node]*nodeState{},
		sorted: map[*pools.Flavor][]*nodeState{}, candidates: map[candidatesKey][]*candidate{},
	}
}

// usedOn returns what is taken on a node. It changes nothing, so any goroutine may call it once the simulation has ended.
func (u *nodeUsage) usedOn(node *pools.Node) vram.Amounts {
	if state := u.states[node]; state != nil {
		return state.used
	}
	if !slices.ContainsFunc(node.Uses, u.ignores) {
		return node.Used
	}
	used := vram.Amounts{}
	for _, use := range node.Uses {
		if !u.ignores(use) {
			use.AddTo(used)
		}
	}
	return used
}

func (u *nodeUsage) stateOf(node *pools.Node) *nodeState {
	if u.states[node] == nil {
		u.states[node] = &nodeState{node: node, used: u.usedOn(node), version: 1}
	}
	return u.states[node]
}

// room is how many more pods with these requests the node holds.
func (n *nodeState) room(requests vram.Amounts) int64 {
	pods := int64(math.MaxInt32)
	for name, amount := range requests {
		pods = min(pods, max(0, n.node.Allocatable[name]-n.used[name])/amount)
	}
	return pods
}

// book takes the nodes of some bookings with a sign of 1, and gives them back with -1.
func (u *nodeUsage) book(bookings []booking, sign int64) {
	for _, b := range bookings {
		state, used := u.stateOf(b.node), vram.Amounts{}
		maps.Copy(used, state.used)
		for name, amount := range b.requests {
			used[name] += sign * records.Times(amount, b.pods)
		}
		state.used = used
		state.version++
	}
}

// haveRoomFor says whether the nodes still have room for all of some bookings.
func (u *nodeUsage) haveRoomFor(bookings []booking) bool {
	for i, b := range bookings {
		if u.stateOf(b.node).room(b.requests) < b.pods {
			u.book(bookings[:i], -1)
			return false
		}
		u.book(bookings[i:i+1], 1)
	}
	u.book(bookings, -1)
	return true
}

// placeAll finds nodes for the pod sets of one Workload, without taking them. Kueue would admit the Workload even if not all its pods
// have a node, as long as those that lack one are in flavors without a topology.
func (u *nodeUsage) placeAll(sets []assignedSet) (bookings []booking, allOnNodes, admitted bool) {
	allOnNodes, admitted = true, true
	for _, set := range sets {
		placed := place(u.candidatesFor(set), set)
		if placed == nil {
			allOnNodes, admitted = false, admitted && set.flavor.Spec.TopologyName == nil
		}
		u.book(placed, 1)
		bookings = append(bookings, placed...)
	}
	u.book(bookings, -1)
	return bookings, allOnNodes, admitted
}

// candidatesFor lists the nodes that have room for at least one pod of a set, in the order of the flavor's topology.
func (u *nodeUsage) candidatesFor(set assignedSet) []*candidate {
	key := candidatesKey{set.flavor.Flavor, set.RequestsKey, set.PlacementKey}
	allowed, known := u.candidates[key]
	if !known {
		filter := pools.NewPodFilter(set.Pod)
		for _, state := range u.nodesOf(key.flavor) {
			if filter.Allows(key.flavor, state.node.Node) {
				allowed = append(allowed, &candidate{nodeState: state})
			}
		}
		u.candidates[key] = allowed
	}
	withRoom := make([]*candidate, 0, len(allowed))
	for _, c := range allowed {
		if c.counted != c.version {
			c.pods, c.counted = c.room(set.Requests), c.version
		}
		if c.pods > 0 {
			withRoom = append(withRoom, c)
		}
	}
	return withRoom
}

// nodesOf lists a flavor's nodes that are in service, in the order of its topology.
func (u *nodeUsage) nodesOf(flavor *pools.Flavor) []*nodeState {
	if sorted, known := u.sorted[flavor]; known {
		return sorted
	}
	var states []*nodeState
	position := make(map[*nodeState]string, len(flavor.Nodes))
	for _, node := range flavor.Nodes {
		// With a topology Kueue counts only the nodes that exist.
		if node.InService && (!node.Coming || flavor.Spec.TopologyName == nil) {
			state := u.stateOf(node)
			states, position[state] = append(states, state), node.Name
			if len(flavor.Levels) > 0 {
				position[state] = flavor.DomainOf(node.Node, flavor.Levels[len(flavor.Levels)-1]) + node.Name
			}
		}
	}
	slices.SortFunc(states, func(a, b *nodeState) int { return cmp.Compare(position[a], position[b]) })
	u.sorted[flavor] = states
	return states
}
