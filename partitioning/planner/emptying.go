package planner

import (
	"slices"
	"time"
)

const (
	// leastTimeLeft is how long work that has only just started is expected to go on.
	leastTimeLeft = 10 * time.Minute
	// patience is the wait for a node that is as good as none, being about what a change of layout takes anyway.
	patience = 5 * time.Minute
	// GiveBackAfter is how long a node goes on emptying once no plan wants it. A line of short jobs often runs dry for a moment.
	GiveBackAfter = 30 * time.Second
)

// TimeToEmpty guesses how long a node takes to empty, from how long each job on it has run.
//
// Run times have a long tail, so a job is expected to run as long again. The last of n such jobs takes 1 + 1/2 + … + 1/n times as long.
func TimeToEmpty(ages []time.Duration) time.Duration {
	var sum, longest time.Duration
	var harmonic float64
	for i, age := range ages {
		left := max(age, leastTimeLeft)
		sum, longest, harmonic = sum+left, max(longest, left), harmonic+1/float64(i+1)
	}
	return max(longest, time.Duration(harmonic*float64(sum)/float64(max(len(ages), 1))))
}

// worthEmptying says whether a demand justifies keeping work off a node, whose devices then lie idle one after another.
func worthEmptying(n *node, d demand) bool {
	from := n.layout.flavor
	ahead := from.awaitedBy
	switch {
	case ahead != nil && ahead.priority > d.priority:
		return false
	case d.canUse(from) && !d.starved:
		return d.gainsBy(n)
	case d.alike > n.Place.InUse:
		// More work would start than the node now runs.
		return true
	}
	// Otherwise it must be nobody's loss, or the demand's only way, or it must have waited for as long as the node will take.
	return ahead == nil && (d.starved || d.waited >= n.EmptyIn || canSpare(from, n))
}

func (d demand) canUse(f *flavor) bool {
	return slices.ContainsFunc(d.domains, func(in *domain) bool { return in.flavor == f })
}

// gainsBy says whether work that could run on a node as it is does better to wait for the node's change: more of it waits than the node
// would hold.
func (d demand) gainsBy(n *node) bool {
	return d.alike > n.layout.freeDevices()+n.Place.InUse &&
		slices.ContainsFunc(n.options, func(l *nodeLayout) bool { return d.canUse(l.flavor) })
}

// canSpare says whether the other nodes of a flavor have room for as much work as a node has, and as those have that are emptied already.
func canSpare(f *flavor, candidate *node) bool {
	var spare int64
	for _, l := range f.layouts {
		switch n := l.node; {
		case n == candidate && n.layout == l, n.layout != l && n.Place == l.Place:
			spare -= l.InUse
		case n.layout == l && !n.Emptying:
			spare += l.freeDevices()
		}
	}
	return spare >= 0
}

// markAwaited notes that a demand waits for the flavors in which it could start if they had more nodes.
func (s *simulation) markAwaited(d *demand) {
	for _, in := range d.domains {
		if f := in.flavor; f.awaitedBy == nil && d.waited >= 0 && s.hasQuota(*d, f, d.replicas) {
			f.awaitedBy = d
		}
	}
}

// Emptying is a node off which a policy keeps new work.
type Emptying struct {
	Node string
	// Unwanted is for how long no plan has called for its change.
	Unwanted time.Duration
}

// Steps turns one policy's changes into what it does now, given its emptying nodes and how many nodes it may have out of service beside
// those whose hardware is being changed. An emptying node makes way for one that can be changed at once, unless that
// change is only ahead of demand.
func Steps(changes []Change, emptying []Emptying, slots int) (start []Change, giveBack []string) {
	isEmptying := func(c Change) bool {
		return slices.ContainsFunc(emptying, func(e Emptying) bool { return e.Node == c.Node })
	}
	left := slots
	for _, c := range changes {
		if !c.Later && c.Reason != MinFree && c.Reason != LessWaste {
			left--
		}
	}
	for _, wanted := range []bool{true, false} {
		for _, e := range emptying {
			switch {
			case wanted != slices.ContainsFunc(changes, func(c Change) bool { return c.Node == e.Node }):
			case left > 0 && (wanted || e.Unwanted < GiveBackAfter):
				left--
			default:
				giveBack = append(giveBack, e.Node)
			}
		}
	}
	// A node that is given back frees its slot only once it is in service again.
	start = slices.DeleteFunc(slices.Clone(changes), isEmptying)
	return start[:min(len(start), max(slots-len(emptying), 0))], giveBack
}
