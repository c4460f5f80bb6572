package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

type need struct {
	name   corev1.ResourceName
	amount int64
}

// lane is one flavor and one domain, as alike pods see it. Room only shrinks, so each
// list of seats is passed once, however many of those pods wait.
type lane struct {
	*flavor
	set    *inventory.PodSet
	domain string
	needs  []need
	// These count the seats that are of no further use, at the start of the flavor's lists.
	pastSettled, pastKept, pastPossible int
}

type shortfall struct {
	key, queue string
	replicas   int64
	mayChange  bool
}

// admit places all of a workload's pods, or none.
func (b *board) admit(work *inventory.Waiting, mayChange bool) bool {
	for i := range work.Sets {
		set := &work.Sets[i]
		lack := shortfall{set.Key, work.Queue, set.Replicas, mayChange}
		if changes, failed := b.hopeless[lack]; failed && changes == len(b.changed) || !b.placeBest(work.Queue, set, mayChange) {
			if b.goBack(mark{}); i == 0 {
				b.hopeless[lack] = len(b.changed)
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
func (b *board) placeBest(queue string, set *inventory.PodSet, mayChange bool) bool {
	var best *lane
	var fewest int
	var roomiest int64
	start, before := b.mark(), len(b.changed)
	for _, l := range b.lanesOf(set) {
		if b.place(queue, l, set.Replicas, mayChange) {
			changes := len(b.changed) - before
			if changes == 0 {
				return true
			}
			if room := b.changed[len(b.changed)-1].seat.holds(l.needs); best == nil || changes < fewest || changes == fewest && room > roomiest {
				best, fewest, roomiest = l, changes, room
			}
		}
		b.goBack(start)
	}
	return best != nil && b.place(queue, best, set.Replicas, mayChange)
}

func (b *board) lanesOf(set *inventory.PodSet) []*lane {
	if lanes, known := b.lanes[set.Key]; known {
		return lanes
	}
	var needs []need
	for name, amount := range set.Needs {
		needs = append(needs, need{name, amount})
	}
	var lanes []*lane
	for _, f := range b.flavors {
		if !slices.ContainsFunc(f.pools, func(pool vram.Pool) bool { return vram.Covers(set.Choice, pool) }) {
			continue
		}
		for _, domain := range f.domains(set) {
			lanes = append(lanes, &lane{flavor: f, set: set, domain: domain, needs: needs})
		}
	}
	b.lanes[set.Key] = lanes
	return lanes
}

func (f *flavor) domains(set *inventory.PodSet) []string {
	var domains []string
	for _, seats := range [][]*seat{f.settled, f.kept, f.possible} {
		for _, s := range seats {
			if domain, allowed := domainOf(set, s); allowed && domain == "" {
				return []string{""}
			} else if allowed {
				domains = append(domains, domain)
			}
		}
	}
	slices.Sort(domains)
	return slices.Compact(domains)
}

func domainOf(set *inventory.PodSet, s *seat) (string, bool) {
	if set.Domain == nil {
		return "", true
	}
	return set.Domain(s.Place)
}

func (l *lane) takes(s *seat) bool {
	if s.holds(l.needs) == 0 {
		return false
	}
	domain, allowed := domainOf(l.set, s)
	return allowed && domain == l.domain
}

// place may leave moves behind when it fails.
func (b *board) place(queue string, l *lane, replicas int64, mayChange bool) bool {
	idleAndFit := func(s *seat) bool { return s.node.idle && l.takes(s) }
	if len(b.undo) == 0 {
		l.pastSettled += uselessAtStart(l.settled[l.pastSettled:], l.takes)
		l.pastKept += uselessAtStart(l.kept[l.pastKept:], idleAndFit)
		l.pastPossible += uselessAtStart(l.possible[l.pastPossible:], idleAndFit)
	}
	possible := l.possible[l.pastPossible:]
	if !mayChange {
		possible = nil
	}
	if !b.grants(queue, l.flavor, l.needs, replicas, int64(len(possible))) {
		return false
	}
	left := b.useRoom(l, replicas)
	// A team's share of a flavor grows with its nodes, so quota may take more of them than the pods do.
	for _, s := range possible {
		if left == 0 && b.grants(queue, l.flavor, l.needs, replicas, 0) {
			break
		}
		if s.node.idle && b.mayTake(s) && l.takes(s) {
			b.settle(s)
			left -= b.fill(s, l.needs, left)
		}
	}
	if left > 0 || !b.grants(queue, l.flavor, l.needs, replicas, 0) {
		return false
	}
	if l.charged[queue] == nil {
		l.charged[queue] = vram.Amounts{}
	}
	b.charge(l.charged[queue], l.needs, replicas)
	return true
}

// useRoom fills the nodes that have the layout, the busy ones first. It returns the pods that are left over.
func (b *board) useRoom(l *lane, left int64) int64 {
	for _, seats := range [][]*seat{l.settled[l.pastSettled:], l.kept[l.pastKept:]} {
		for _, s := range seats {
			if left == 0 {
				return 0
			}
			if s.node.seat != s || !l.takes(s) {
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

func uselessAtStart(seats []*seat, useful func(*seat) bool) int {
	if i := slices.IndexFunc(seats, useful); i >= 0 {
		return i
	}
	return len(seats)
}
