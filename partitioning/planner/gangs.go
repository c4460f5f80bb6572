package planner

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// A gang needs all its nodes at once, and gets them one change at a time. Meanwhile other work may land on those that are ready. That work
// will end, so the gang goes on getting the rest of its nodes, and keeps those that it has.

// isGang says whether a Workload has more than one pod with GPUs.
func isGang(workload *inventory.Waiting) bool {
	return len(workload.Sets) > 1 || len(workload.Sets) == 1 && workload.Sets[0].Replicas > 1
}

// placeBehindWork puts the pods into the first domain that could hold them once the work on its nodes has ended.
func (s *simulation) placeBehindWork(d demand) bool {
	return slices.ContainsFunc(d.domains, func(in *domain) bool {
		steps, its := len(s.undo), d
		left := s.fill(its, in)
		for _, l := range in.layouts {
			// With several types of device on a node, InUse does not tell which are taken.
			if n := l.node; left == 0 || !n.Ends || n.Emptying || n.layout != l || l.Place != n.Place || len(l.Pools) != 1 {
				continue
			}
			held := []need{{d.device, l.InUse}}
			s.take(l, held, -1)
			if l.room(d.needs) > 0 {
				if l.node.changeable {
					s.choose(l)
				}
				left, its.ending = left-s.addPods(l, d.needs, left), its.ending+l.InUse
			}
			s.take(l, held, 1)
		}
		if its.ending == 0 || s.changeNodes(its, in, left, emptyNodes) > 0 || !s.hasQuota(its, in.flavor, 0) {
			s.undoTo(steps)
			return false
		}
		s.takeQuota(its, in.flavor)
		return true
	})
}

// gainsNodes says whether the pods placed since the last commit have a node that is changed for them, or is idle and could be changed for
// others. Without one, a gang just waits its turn for busy nodes, like any other work.
func (s *simulation) gainsNodes() bool {
	return slices.ContainsFunc(s.used, func(n *node) bool { return n.layout.Place != n.Place || n.Place.InUse == 0 })
}

// markUsedAwaited notes that a demand waits for the flavors of the nodes that have been given pods since the last commit.
func (s *simulation) markUsedAwaited(d *demand) {
	for _, n := range s.used {
		if f := n.layout.flavor; f.awaitedBy == nil {
			f.awaitedBy = d
		}
	}
}
