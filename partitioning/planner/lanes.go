package planner

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// zone is the seats of one flavor and one domain that some pods may use.
type zone struct {
	flavor *flavor
	// settled only grows. The nodes of kept are idle and have the layout, and those of possible could be given it.
	settled, kept, possible []*seat
}

// lane is a zone as alike pods see it. Room only shrinks, so each list of seats is passed once, however many of those pods wait.
type lane struct {
	*zone
	needs []need
	// These count the seats that are of no further use, at the start of the zone's lists.
	pastSettled, pastKept, pastPossible int
}

func (l *lane) fits(s *seat) bool {
	return s.holds(l.needs) > 0
}

func (l *lane) idleAndFit(s *seat) bool {
	return s.node.idle && l.fits(s)
}

func (l *lane) passUseless() {
	l.pastSettled += uselessAtStart(l.settled[l.pastSettled:], l.fits)
	l.pastKept += uselessAtStart(l.kept[l.pastKept:], l.idleAndFit)
	l.pastPossible += uselessAtStart(l.possible[l.pastPossible:], l.idleAndFit)
}

func uselessAtStart(seats []*seat, useful func(*seat) bool) int {
	if i := slices.IndexFunc(seats, useful); i >= 0 {
		return i
	}
	return len(seats)
}

type need struct {
	name   corev1.ResourceName
	amount int64
}

// sort is all pods that need the same and may go to the same places.
type sort struct {
	lanes []*lane
	// hopeless remembers what did not fit, with the number of changes at the time: only another could help it.
	hopeless map[shortfall]int
}

type shortfall struct {
	queue     string
	replicas  int64
	mayChange bool
}

func (b *board) sortOf(set *inventory.PodSet) *sort {
	if known := b.sorts[set.Key]; known != nil {
		return known
	}
	var needs []need
	for name, amount := range set.Needs {
		needs = append(needs, need{name, amount})
	}
	// The smallest amount is that of the devices, which a seat most often lacks.
	slices.SortFunc(needs, func(x, y need) int { return cmp.Compare(x.amount, y.amount) })
	pods := &sort{hopeless: map[shortfall]int{}}
	for _, z := range b.zonesOf(set) {
		pods.lanes = append(pods.lanes, &lane{zone: z, needs: needs})
	}
	b.sorts[set.Key] = pods
	return pods
}

func (b *board) zonesOf(set *inventory.PodSet) []*zone {
	zones, known := b.zones[set.Reach]
	if known {
		return zones
	}
	for _, f := range b.flavors {
		if !slices.ContainsFunc(f.pools, func(pool vram.Pool) bool { return vram.Covers(set.Choice, pool) }) {
			continue
		}
		byDomain := map[string]*zone{}
		for _, s := range f.seats {
			domain, allowed := "", true
			if set.Domain != nil {
				domain, allowed = set.Domain(s.Place)
			}
			if !allowed {
				continue
			}
			if byDomain[domain] == nil {
				byDomain[domain] = &zone{flavor: f}
			}
			byDomain[domain].add(s, slices.Contains(b.settled, s))
		}
		for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
			zones = append(zones, byDomain[domain])
		}
	}
	b.zones[set.Reach] = zones
	return zones
}

// add lists a seat as it was at the last commit, since a tentative move may be taken back.
func (z *zone) add(s *seat, tentative bool) {
	s.zones = append(s.zones, z)
	switch n := s.node; {
	case n.seat == s && !n.idle && !tentative:
		z.settled = append(z.settled, s)
	case s.Place == n.Place:
		z.kept = append(z.kept, s)
	// Another profile with the same devices may serve a bound, but adds neither room nor quota.
	case s.Flavor != n.Place.Flavor:
		z.possible = append(z.possible, s)
	}
}
