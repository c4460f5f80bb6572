package planner

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// simulation is the fleet while Workloads are admitted to it, one after another.
// A Workload is admitted whole or not at all, so each step records how to undo it, until commit makes the steps final.
type simulation struct {
	Fleet

	// ripe is the time since which a Workload must have waited to cause a change.
	ripe time.Time
	// nodes are in the order in which they are changed.
	nodes []*node
	// flavors are sorted by name.
	flavors []*flavor
	// nodeCounts has the number of nodes of each profile.
	nodeCounts []int
	// leaving and arriving have the part of the changes to those counts that waits for a node to empty, and so may never happen.
	leaving, arriving []int
	// wholeGPUs counts, by model, the GPUs that are not partitioned. keepWhole caches the answers of Fleet.KeepWhole.
	wholeGPUs map[string]int64
	keepWhole map[[2]string]int64
	// changed has the nodes that get another layout, in the order in which that was decided.
	changed []*node
	// quotaUsed is what the admitted Workloads take, by inventory.Allowance.Account.
	quotaUsed map[string]vram.Amounts
	// domains caches domainsFor, by inventory.PodSet.Reach.
	domains map[string][]*domain
	// turnedAway has, for each sort of Workload that found no place since the last change, how long it had waited.
	turnedAway map[sort]time.Duration
	// unplaced counts the pod sets whose turn has yet to come.
	unplaced map[likeness]int64

	// undo has a function for each step since the last commit, and used has the nodes that those steps put pods on.
	undo []func()
	used []*node
}

// node is a Node, and what the simulation has made of it.
type node struct {
	*Node

	// layout is the one that the node has in the simulation, and options are those that it could be given instead.
	layout  *nodeLayout
	options []*nodeLayout
	// changeable is true for a node with options until it is changed, or gets pods.
	changeable bool
	reason     Reason
	// starts names the Workloads that get its devices after a change.
	starts []string
}

// later says whether the node has to empty before it can be changed.
func (n *node) later() bool {
	return n.EmptyIn > 0 || n.Emptying
}

// expectedWait is EmptyIn, with a preference for a node that is emptying already, so that the choice does not flit from node to node.
func (n *node) expectedWait() time.Duration {
	if n.Emptying {
		return n.EmptyIn/2 + 1
	}
	return n.EmptyIn
}

// nodeLayout is one node in one of the layouts that it has or could have.
type nodeLayout struct {
	*inventory.Place

	node    *node
	flavor  *flavor
	profile int
	// free starts as Place.Free, and shrinks as pods are placed. It is that very map until then.
	free    vram.Amounts
	ownFree bool
}

// flavor is the node layouts that belong to one ResourceFlavor, which may not exist yet.
type flavor struct {
	name    string
	pools   []vram.Pool
	layouts []*nodeLayout
	// addedNodes is how many nodes the changes so far have added to it. It is negative if it has lost some.
	addedNodes int64
	// awaitedBy is the first demand that would start here if the flavor had more nodes, or nil.
	awaitedBy *demand
	// quota caches the answers of Fleet.Quota.
	quota map[quotaKey][]inventory.Allowance
}

type quotaKey struct {
	queue      string
	addedNodes int64
}

func newSimulation(fleet Fleet, ripe time.Time) *simulation {
	profiles := len(fleet.Profiles)
	s := &simulation{
		Fleet: fleet, ripe: ripe, nodeCounts: make([]int, profiles), leaving: make([]int, profiles), arriving: make([]int, profiles),
		quotaUsed: map[string]vram.Amounts{}, domains: map[string][]*domain{}, turnedAway: map[sort]time.Duration{},
		unplaced: map[likeness]int64{}, wholeGPUs: map[string]int64{}, keepWhole: map[[2]string]int64{},
	}
	byName := map[string]*flavor{}
	addLayout := func(n *node, place *inventory.Place, index int) *nodeLayout {
		f := byName[place.Flavor]
		if f == nil {
			f = &flavor{name: place.Flavor, pools: place.Pools, quota: map[quotaKey][]inventory.Allowance{}}
			byName[place.Flavor] = f
		}
		l := &nodeLayout{Place: place, node: n, flavor: f, profile: index, free: place.Free}
		f.layouts = append(f.layouts, l)
		return l
	}
	all := make([]*node, len(fleet.Nodes))
	for i := range fleet.Nodes {
		all[i] = &node{Node: &fleet.Nodes[i], reason: Demand}
	}
	slices.SortStableFunc(all, func(a, b *node) int { return cmp.Compare(a.expectedWait(), b.expectedWait()) })
	for _, n := range all {
		if n.Profile != NoProfile {
			s.nodeCounts[n.Profile]++
		}
		if n.Place == nil {
			continue
		}
		n.layout = addLayout(n, n.Place, n.Profile)
		s.wholeGPUs[n.layout.model()] += n.Place.WholeGPUs
		for index, place := range n.Options {
			if place != nil && index != n.Profile {
				n.options = append(n.options, addLayout(n, place, index))
			}
		}
		n.changeable = len(n.options) > 0
		s.nodes = append(s.nodes, n)
	}
	s.flavors = slices.SortedFunc(maps.Values(byName), func(a, b *flavor) int { return cmp.Compare(a.name, b.name) })
	return s
}

// boundsAllow says whether the profiles' bounds let a node be changed to this layout.
func (s *simulation) boundsAllow(l *nodeLayout) bool {
	from, to := l.node.Profile, l.profile
	return s.nodeCounts[to]+s.leaving[to] < s.Profiles[to].Max &&
		(from == NoProfile || s.nodeCounts[from]-s.arriving[from] > s.Profiles[from].Min)
}

// guaranteesAllow says whether enough GPUs stay whole if a node is changed to this layout for work in a queue. Kueue can take lent quota
// back by preempting, but it cannot join partitions.
func (s *simulation) guaranteesAllow(l *nodeLayout, queue string) bool {
	lost := l.node.layout.WholeGPUs - l.WholeGPUs
	if lost <= 0 || s.KeepWhole == nil {
		return true
	}
	key := [2]string{l.model(), queue}
	if _, known := s.keepWhole[key]; !known {
		s.keepWhole[key] = s.KeepWhole(l.model(), queue)
	}
	return s.wholeGPUs[l.model()]-lost >= s.keepWhole[key]
}

func (l *nodeLayout) model() string {
	if len(l.Pools) == 0 {
		return ""
	}
	return l.Pools[0].Device.Model
}

// choose fixes a changeable node in a layout. That is a change, unless it is the layout that the node has.
func (s *simulation) choose(l *nodeLayout) {
	n, before := l.node, l.node.layout
	n.layout, n.changeable = l, false
	s.undo = append(s.undo, func() { n.layout, n.changeable = before, true })
	if l == before {
		return
	}
	move := func(nodes int) {
		l.flavor.addedNodes += int64(nodes)
		before.flavor.addedNodes -= int64(nodes)
		s.nodeCounts[l.profile] += nodes
		s.wholeGPUs[l.model()] += int64(nodes) * (l.WholeGPUs - before.WholeGPUs)
		if before.profile != NoProfile {
			s.nodeCounts[before.profile] -= nodes
		}
		if n.later() {
			s.arriving[l.profile] += nodes
			if before.profile != NoProfile {
				s.leaving[before.profile] += nodes
			}
		}
	}
	move(1)
	s.changed = append(s.changed, n)
	s.undo = append(s.undo, func() {
		move(-1)
		s.changed = s.changed[:len(s.changed)-1]
	})
}

// addPods puts as many of the pods on a node as fit, and returns how many that is.
//
// A node that has yet to empty may come much later than expected. Pods therefore take more of its room the longer it is expected to take,
// so that a long line has several nodes emptied for it, and gets the first that is ready.
func (s *simulation) addPods(l *nodeLayout, needs []need, pods int64) int64 {
	pods = min(pods, l.room(needs))
	s.used = append(s.used, l.node)
	s.undo = append(s.undo, func() { s.used = s.used[:len(s.used)-1] })
	s.take(l, needs, pods)
	if n := l.node; n.later() && l.Place != n.Place {
		s.take(l, needs, pods*int64(n.EmptyIn/patience))
	}
	return pods
}

// take subtracts what so many pods need from what is free on a node.
func (s *simulation) take(l *nodeLayout, needs []need, pods int64) {
	if !l.ownFree {
		l.free, l.ownFree = maps.Clone(l.free), true
	}
	s.addNeeds(l.free, needs, -pods)
}

// freeDevices counts the unused devices of the node, of all types.
func (l *nodeLayout) freeDevices() (free int64) {
	for _, pool := range l.Pools {
		free += l.free[pool.Device.Resource]
	}
	return free
}

// inFillOrder yields those of some layouts that their nodes have now, in the order in which they are given pods. The nodes that would be
// changed first come last, since one that gets pods is no longer changed. The emptying ones are the very last.
func inFillOrder(layouts []*nodeLayout) iter.Seq[*nodeLayout] {
	return func(yield func(*nodeLayout) bool) {
		for _, l := range layouts {
			if l.node.layout == l && !l.node.changeable && !yield(l) {
				return
			}
		}
		for _, emptying := range []bool{false, true} {
			for _, l := range slices.Backward(layouts) {
				if n := l.node; n.layout == l && n.changeable && n.Emptying == emptying && !yield(l) {
					return
				}
			}
		}
	}
}

// addNeeds adds what so many pods need to some amounts.
func (s *simulation) addNeeds(amounts vram.Amounts, needs []need, pods int64) {
	add := func(pods int64) {
		for _, n := range needs {
			amounts[n.name] += pods * n.amount
		}
	}
	add(pods)
	s.undo = append(s.undo, func() { add(-pods) })
}

// undoTo takes steps back, the latest first, until only so many are left since the last commit.
func (s *simulation) undoTo(steps int) {
	for _, undo := range slices.Backward(s.undo[steps:]) {
		undo()
	}
	s.undo = s.undo[:steps]
}

func (s *simulation) commit() {
	s.undo, s.used = s.undo[:0], s.used[:0]
}
