package planner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// simulation is the fleet while Workloads are admitted to it, one after another.
// A Workload is admitted whole or not at all, so each step records how to undo it, until commit makes the steps final.
type simulation struct {
	Fleet

	nodes []*node
	// flavors are sorted by name.
	flavors []*flavor
	// nodeCounts has the number of nodes of each profile.
	nodeCounts []int
	// wholeGPUs counts, by model, the GPUs that are not partitioned. keepWhole caches the answers of Fleet.KeepWhole.
	wholeGPUs map[string]int64
	keepWhole map[[2]string]int64
	// changed has the nodes that get another layout, in the order in which that was decided.
	changed []*node
	// quotaUsed is what the admitted Workloads take, by inventory.Allowance.Account.
	quotaUsed map[string]vram.Amounts
	// domains caches domainsFor, by inventory.PodSet.Reach.
	domains map[string][]*domain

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
	// changeable is true for an idle node until it is changed, or gets pods.
	changeable bool
	reason     Reason
	// starts names the Workloads that get its devices after a change.
	starts []string
}

// nodeLayout is one node in one of the layouts that it has or could have.
type nodeLayout struct {
	*inventory.Place

	node    *node
	flavor  *flavor
	profile int
	// free starts as Place.Free, and shrinks as pods are placed.
	free vram.Amounts
}

// flavor is the node layouts that belong to one ResourceFlavor, which may not exist yet.
type flavor struct {
	name    string
	pools   []vram.Pool
	layouts []*nodeLayout
	// addedNodes is how many nodes the changes so far have added to it. It is negative if it has lost some.
	addedNodes int64
	// quota caches the answers of Fleet.Quota.
	quota map[quotaKey][]inventory.Allowance
}

type quotaKey struct {
	queue      string
	addedNodes int64
}

func newSimulation(fleet Fleet) *simulation {
	s := &simulation{
		Fleet: fleet, nodeCounts: make([]int, len(fleet.Profiles)), quotaUsed: map[string]vram.Amounts{}, domains: map[string][]*domain{},
		wholeGPUs: map[string]int64{}, keepWhole: map[[2]string]int64{},
	}
	byName := map[string]*flavor{}
	addLayout := func(n *node, place *inventory.Place, index int) *nodeLayout {
		f := byName[place.Flavor]
		if f == nil {
			f = &flavor{name: place.Flavor, pools: place.Pools, quota: map[quotaKey][]inventory.Allowance{}}
			byName[place.Flavor] = f
		}
		l := &nodeLayout{Place: place, node: n, flavor: f, profile: index, free: maps.Clone(place.Free)}
		f.layouts = append(f.layouts, l)
		return l
	}
	for i := range fleet.Nodes {
		n := &node{Node: &fleet.Nodes[i], reason: Demand}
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
	return s.nodeCounts[to] < s.Profiles[to].Max && (from == NoProfile || s.nodeCounts[from] > s.Profiles[from].Min)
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
	}
	move(1)
	s.changed = append(s.changed, n)
	s.undo = append(s.undo, func() {
		move(-1)
		s.changed = s.changed[:len(s.changed)-1]
	})
}

// addPods puts as many of the pods on a node as fit, and returns how many that is.
func (s *simulation) addPods(l *nodeLayout, needs []need, pods int64) int64 {
	pods = min(pods, l.room(needs))
	s.used = append(s.used, l.node)
	s.undo = append(s.undo, func() { s.used = s.used[:len(s.used)-1] })
	s.addNeeds(l.free, needs, -pods)
	return pods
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
