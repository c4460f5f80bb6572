package planner

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// admit places all of a workload's pods, or none.
func (b *board) admit(work *inventory.Waiting, mayChange bool) bool {
	for i := range work.Sets {
		pods, lack := b.sortOf(&work.Sets[i]), shortfall{work.Queue, work.Sets[i].Replicas, mayChange}
		if changes, failed := pods.hopeless[lack]; failed && changes == len(b.changed) || !b.placeBest(work.Queue, pods.lanes, lack.replicas, mayChange) {
			if b.goBack(mark{}); i == 0 {
				pods.hopeless[lack] = len(b.changed)
			}
			return false
		}
	}
	for _, n := range b.filled {
		if n.seat.Place != n.Place && (len(n.starts) == 0 || n.starts[len(n.starts)-1] != work.Name) {
			n.starts = append(n.starts, work.Name)
		}
	}
	b.commit()
	return true
}

// placeBest takes the lane with the fewest changes, and of those the one that leaves most room for more such pods.
func (b *board) placeBest(queue string, lanes []*lane, replicas int64, mayChange bool) bool {
	var best *lane
	var fewest int
	var roomiest int64
	start, before := b.mark(), len(b.changed)
	// Most work needs no change, and is spared a trial of them in every lane.
	for _, l := range lanes {
		if b.place(queue, l, replicas, false) {
			return true
		}
		b.goBack(start)
	}
	if !mayChange {
		return false
	}
	for _, l := range lanes {
		if b.place(queue, l, replicas, true) {
			changes := len(b.changed) - before
			if room := b.changed[len(b.changed)-1].seat.holds(l.needs); best == nil || changes < fewest || changes == fewest && room > roomiest {
				best, fewest, roomiest = l, changes, room
			}
		}
		b.goBack(start)
	}
	return best != nil && b.place(queue, best, replicas, true)
}

// place may leave moves behind when it fails.
func (b *board) place(queue string, l *lane, replicas int64, mayChange bool) bool {
	granted := func(more int) bool { return b.grants(b.allowances(queue, l.flavor, int64(more)), l.needs, replicas) }
	if len(b.undo) == 0 {
		l.passUseless()
	}
	possible := l.possible[l.pastPossible:]
	if !mayChange {
		possible = nil
	}
	spent := l.pastSettled == len(l.settled) && l.pastKept == len(l.kept) && len(possible) == 0 && len(b.settled) == 0
	if spent || !granted(0) && !granted(len(possible)) {
		return false
	}
	left := b.fillPresent(l, replicas)
	// A team's share of a flavor grows with its nodes, so quota may take more of them than the pods do.
	for _, s := range possible {
		if left == 0 && granted(0) {
			break
		}
		if b.mayTake(s) && l.idleAndFit(s) {
			b.settle(s)
			left -= b.fill(s, l.needs, left)
		}
	}
	if left > 0 || !granted(0) {
		return false
	}
	for _, allowance := range b.allowances(queue, l.flavor, 0) {
		if b.charged[allowance.Account] == nil {
			b.charged[allowance.Account] = vram.Amounts{}
		}
		b.charge(b.charged[allowance.Account], l.needs, replicas)
	}
	return true
}

// fillPresent puts pods on the nodes that have the lane's layout, and returns how many are left.
func (b *board) fillPresent(l *lane, left int64) int64 {
	fresh := slices.DeleteFunc(slices.Clone(b.settled), func(s *seat) bool { return !slices.Contains(s.zones, l.zone) })
	for _, seats := range [][]*seat{l.settled[l.pastSettled:], fresh, l.kept[l.pastKept:]} {
		for _, s := range seats {
			if left == 0 {
				return 0
			}
			if s.node.seat != s || !l.fits(s) {
				continue
			}
			if s.node.idle {
				b.settle(s)
			}
			left -= b.fill(s, l.needs, left)
		}
	}
	return left
}
