package planner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Running work stays where it is, but it shows what comes next. So the simulation moves it to the smallest devices that it could have,
// and changes an idle node if that saves more memory than the node's present layout does.

// leastGainPercent is how much of a node's memory another layout must save. One job that would have taken half of one of its 8 GPUs does.
const leastGainPercent = 5

// movable is running pods, with the memory that each holds in the simulation.
type movable struct {
	*inventory.Running

	pods, gib int64
}

// move gives some movable pods devices of one type on one node.
type move struct {
	from *movable
	pods int64
	pool int
}

// followRunningWork gives the idle nodes that nothing else needs the layouts in which running work would have wasted least.
func (s *simulation) followRunningWork() {
	isIdle := func(n *node) bool { return n.changeable && !n.later() }
	if len(s.Running) == 0 || !slices.ContainsFunc(s.nodes, isIdle) {
		return
	}
	var work []*movable
	for i := range s.Running {
		work = append(work, &movable{&s.Running[i], s.Running[i].Pods, s.Running[i].GiB})
	}
	slices.SortStableFunc(work, largestFirst)
	busy := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return isIdle(n) || n.Emptying && n.changeable })
	slices.SortStableFunc(busy, func(a, b *node) int { return cmp.Compare(a.layout.smallestGiB(), b.layout.smallestGiB()) })
	for _, n := range busy {
		moves, _ := s.movesTo(n.layout, work)
		work = apply(moves, n.layout, work)
	}
	for _, n := range s.nodes {
		if !isIdle(n) {
			continue
		}
		best := n.layout
		moves, most := s.movesTo(best, work)
		most += best.freeDevices() * best.smallestGiB() * leastGainPercent / 100
		for _, l := range n.options {
			if l.flavor == n.layout.flavor || n.layout.flavor.awaitedBy != nil || !s.boundsAllow(l) {
				continue
			}
			if its, saved := s.movesTo(l, work); saved > most {
				best, moves, most = l, its, saved
			}
		}
		s.choose(best)
		n.reason = LessWaste
		for _, m := range moves {
			n.starts = append(n.starts, m.from.Name)
		}
		work = apply(moves, best, work)
	}
	s.commit()
}

// movesTo fills the free devices of a node with the pods that save most by them, and returns how many GiB that saves in all.
func (s *simulation) movesTo(l *nodeLayout, work []*movable) (moves []move, saved int64) {
	isChange, moved := l != l.node.layout, map[*movable]int64{}
	for i, pool := range l.Pools {
		free := l.free[pool.Device.Resource]
		for _, m := range work {
			if free <= 0 || m.gib <= pool.Device.GiB {
				break
			}
			pods := min(free, m.pods-moved[m])
			if pods == 0 || !m.Takes(l.Place, pool.Device) || isChange && !s.mayChangeFor(l, m.Running, pool.Device.Resource) {
				continue
			}
			moves, moved[m] = append(moves, move{m, pods, i}), moved[m]+pods
			free, saved = free-pods, saved+pods*(m.gib-pool.Device.GiB)
		}
	}
	return moves, saved
}

// mayChangeFor says whether running work is old enough to change a node, and whether its queue could use the new devices.
func (s *simulation) mayChangeFor(l *nodeLayout, work *inventory.Running, device corev1.ResourceName) bool {
	return s.ripe.Sub(work.Since) >= l.node.DemandFor && s.guaranteesAllow(l, work.Queue) &&
		s.hasQuota(demand{queue: work.Queue, needs: []need{{device, 1}}, replicas: 1}, l.flavor, 1)
}

// apply makes some moves to a node, and returns the work in order again. Moved pods may move on to devices that are smaller still.
func apply(moves []move, to *nodeLayout, work []*movable) []*movable {
	for _, m := range moves {
		m.from.pods -= m.pods
		moved := &movable{m.from.Running, m.pods, to.Pools[m.pool].Device.GiB}
		at, _ := slices.BinarySearchFunc(work, moved, largestFirst)
		work = slices.Insert(work, at, moved)
	}
	return work
}

func largestFirst(a, b *movable) int {
	return cmp.Compare(b.gib, a.gib)
}

func (l *nodeLayout) smallestGiB() int64 {
	return slices.MinFunc(l.Pools, func(a, b vram.Pool) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) }).Device.GiB
}
