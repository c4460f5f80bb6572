package planner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// board is the fleet while it is played through. Every move can be taken back until it is committed.
type board struct {
	Fleet
	nodes   []*node
	flavors []*flavor
	// counts has the nodes of each profile.
	counts  []int
	changed []*node
	undo    []func()
	// settled are the seats that the uncommitted moves fix nodes in.
	settled []*seat
	// filled are the nodes that the uncommitted moves put pods on.
	filled []*node

	// zones are by the reach of a set of pods, and sorts by its key.
	zones map[string][]*zone
	sorts map[string]*sort
	// charged is by account.
	charged map[string]vram.Amounts
}

type node struct {
	*Node
	seat    *seat
	options []*seat
	// idle is set while the node may still be changed.
	idle   bool
	reason Reason
	starts []string
}

// seat is a node in one layout.
type seat struct {
	*inventory.Place
	node    *node
	flavor  *flavor
	profile int
	// taken is nil until pods are put there.
	taken vram.Amounts
	// zones are those that it is in.
	zones []*zone
}

type flavor struct {
	name  string
	pools []vram.Pool
	seats []*seat
	added int64
	quota map[quotaKey][]inventory.Allowance
}

type quotaKey struct {
	queue string
	added int64
}

func newBoard(fleet Fleet) *board {
	b := &board{Fleet: fleet, counts: make([]int, len(fleet.Profiles)), zones: map[string][]*zone{}, sorts: map[string]*sort{}, charged: map[string]vram.Amounts{}}
	byName := map[string]*flavor{}
	seatAt := func(n *node, place *inventory.Place, profile int) *seat {
		if byName[place.Flavor] == nil {
			byName[place.Flavor] = &flavor{name: place.Flavor, pools: place.Pools, quota: map[quotaKey][]inventory.Allowance{}}
		}
		return &seat{Place: place, node: n, flavor: byName[place.Flavor], profile: profile}
	}
	for i := range fleet.Nodes {
		n := &node{Node: &fleet.Nodes[i], reason: Demand}
		if n.Profile != NoProfile {
			b.counts[n.Profile]++
		}
		if n.Place == nil {
			continue
		}
		b.nodes, n.seat = append(b.nodes, n), seatAt(n, n.Place, n.Profile)
		n.seat.flavor.seats = append(n.seat.flavor.seats, n.seat)
		for profile, place := range n.Options {
			if place != nil && profile != n.Profile {
				s := seatAt(n, place, profile)
				n.options, s.flavor.seats = append(n.options, s), append(s.flavor.seats, s)
			}
		}
		n.idle = len(n.options) > 0
	}
	b.flavors = slices.SortedFunc(maps.Values(byName), func(a, b *flavor) int { return cmp.Compare(a.name, b.name) })
	return b
}

// mayTake says whether the bounds let a node be changed to a seat.
func (b *board) mayTake(s *seat) bool {
	from := s.node.Profile
	return b.counts[s.profile] < b.Profiles[s.profile].Max && (from == NoProfile || b.counts[from] > b.Profiles[from].Min)
}

// settle fixes an idle node in a seat, which is a change unless it is the one that the node has.
func (b *board) settle(s *seat) {
	n, before := s.node, s.node.seat
	shift := func(by int) {
		s.flavor.added, before.flavor.added = s.flavor.added+int64(by), before.flavor.added-int64(by)
		if b.counts[s.profile] += by; before.profile != NoProfile {
			b.counts[before.profile] -= by
		}
	}
	n.seat, n.idle = s, false
	b.settled = append(b.settled, s)
	if s != before {
		shift(1)
		b.changed = append(b.changed, n)
	}
	b.undo = append(b.undo, func() {
		n.seat, n.idle, b.settled = before, true, b.settled[:len(b.settled)-1]
		if s != before {
			shift(-1)
			b.changed = b.changed[:len(b.changed)-1]
		}
	})
}

// holds is how many more pods with these needs a seat has room for.
func (s *seat) holds(needs []need) int64 {
	pods := int64(math.MaxInt32)
	for _, n := range needs {
		if pods = min(pods, (s.Free[n.name]-s.taken[n.name])/n.amount); pods <= 0 {
			return 0
		}
	}
	return pods
}

// fill puts as many of the pods in a seat as it holds, and returns how many that is.
func (b *board) fill(s *seat, needs []need, pods int64) int64 {
	if s.taken == nil {
		s.taken = vram.Amounts{}
	}
	pods, b.filled = min(pods, s.holds(needs)), append(b.filled, s.node)
	b.charge(s.taken, needs, pods)
	return pods
}

func (b *board) charge(account vram.Amounts, needs []need, pods int64) {
	add := func(pods int64) {
		for _, n := range needs {
			account[n.name] += pods * n.amount
		}
	}
	add(pods)
	b.undo = append(b.undo, func() { add(-pods) })
}

// allowances are a queue's in a flavor, if that got so many more nodes than it has by now.
func (b *board) allowances(queue string, f *flavor, more int64) []inventory.Allowance {
	key := quotaKey{queue, f.added + more}
	quota, known := f.quota[key]
	if !known {
		quota = b.Quota(queue, f.name, key.added)
		f.quota[key] = quota
	}
	return quota
}

func (b *board) grants(quota []inventory.Allowance, needs []need, pods int64) bool {
	for _, allowance := range quota {
		charged := b.charged[allowance.Account]
		if slices.ContainsFunc(needs, func(n need) bool { return (allowance.Free[n.name]-charged[n.name])/n.amount < pods }) {
			return false
		}
	}
	return len(quota) > 0
}

// mark is a state that the board can go back to.
type mark struct{ undo, filled int }

func (b *board) mark() mark {
	return mark{len(b.undo), len(b.filled)}
}

func (b *board) goBack(to mark) {
	for _, undo := range slices.Backward(b.undo[to.undo:]) {
		undo()
	}
	b.undo, b.filled = b.undo[:to.undo], b.filled[:to.filled]
}

func (b *board) commit() {
	for _, s := range b.settled {
		for _, z := range s.zones {
			z.settled = append(z.settled, s)
		}
	}
	b.undo, b.filled, b.settled = b.undo[:0], b.filled[:0], b.settled[:0]
}
