package planner

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// demand is one pod set of a pending Workload.
type demand struct {
	queue    string
	device   corev1.ResourceName
	needs    []need
	replicas int64
	// domains are where its pods may go.
	domains  []*domain
	priority int32
	// waited is for how long it has been ripe. It is negative for young work.
	waited time.Duration
	// admitted is set if it holds its quota already.
	admitted bool
	// starved is set if it would not fit the present layouts even if all other work ended.
	starved bool
	// alike counts the Workloads that ask for the same devices and have yet to be placed, this one included.
	alike int64
	// ending counts the devices that it gets only when the work that holds them has ended.
	ending int64
}

// means are what may be done to make room for a demand.
type means int

const (
	noChange means = iota
	changeIdleNodes
	emptyNodes
)

// sort is equal for Workloads that would get the same answer.
type sort struct {
	key      string
	replicas int64
}

// likeness is equal for pod sets whose pods ask for the same devices, whatever else they need.
type likeness struct {
	reach string
	count int32
}

func likenessOf(set *inventory.PodSet) likeness {
	return likeness{set.Reach, set.Choice.Count}
}

// admit places all pod sets of a Workload or none, and says whether it starts without waiting for work on a node that keeps its layout.
func (s *simulation) admit(workload *inventory.Waiting) bool {
	waited, changes := s.ripe.Sub(workload.Since), len(s.changed)
	var its sort
	if len(workload.Sets) == 1 && !workload.Admitted {
		its = sort{workload.Sets[0].Key, workload.Sets[0].Replicas}
	}
	if longest, tried := s.turnedAway[its]; tried && its.key != "" && waited <= longest {
		return false
	}
	turnAway := func(d *demand) bool {
		s.undoTo(0)
		s.turnedAway[its] = waited
		s.markAwaited(d)
		return false
	}
	var behindWork *demand
	for i := range workload.Sets {
		set := &workload.Sets[i]
		d := demand{
			queue: workload.Queue, device: set.Choice.Resource, needs: needsOf(set), replicas: set.Replicas, domains: s.domainsFor(set),
			priority: workload.Priority, waited: waited, admitted: workload.Admitted, alike: s.unplaced[likenessOf(set)],
		}
		s.unplaced[likenessOf(set)]--
		if s.placeWithoutChange(d) {
			continue
		}
		d.starved = !slices.ContainsFunc(d.domains, func(in *domain) bool { return in.holds(set) })
		if s.placeWithFewestChanges(d, changeIdleNodes) {
			continue
		}
		if !s.placeWithFewestChanges(d, emptyNodes) {
			if !isGang(workload) || !s.placeBehindWork(d) {
				return turnAway(&d)
			}
			behindWork = &d
			continue
		}
		if to := s.changed[len(s.changed)-1].layout.flavor; to.awaitedBy == nil {
			to.awaitedBy = &d
		}
	}
	if behindWork != nil && !s.gainsNodes() {
		return turnAway(behindWork)
	}
	s.noteStarts(workload.Name)
	if behindWork != nil && waited >= 0 {
		s.markUsedAwaited(behindWork)
	}
	if len(s.changed) > changes {
		clear(s.turnedAway)
	}
	s.commit()
	return behindWork == nil
}

// noteStarts adds a Workload to the starts of each changed node that has been given pods since the last commit.
func (s *simulation) noteStarts(name string) {
	for _, n := range s.used {
		isChanged := n.layout.Place != n.Place
		if isChanged && (len(n.starts) == 0 || n.starts[len(n.starts)-1] != name) {
			n.starts = append(n.starts, name)
		}
	}
}

// placeWithoutChange puts the pods into the first domain that has room and quota for them as it is.
func (s *simulation) placeWithoutChange(d demand) bool {
	return slices.ContainsFunc(d.domains, func(in *domain) bool { return s.place(d, in, noChange) })
}

// placeWithFewestChanges tries each domain, and takes the one that is ready soonest and needs the fewest changes of layout.
// Of those it takes the one whose last changed node has the most room left for more such pods.
func (s *simulation) placeWithFewestChanges(d demand, by means) bool {
	var best *domain
	var soonest time.Duration
	var fewestChanges int
	var mostRoom int64
	steps := len(s.undo)
	for _, in := range d.domains {
		if s.place(d, in, by) {
			last := s.changed[len(s.changed)-1]
			wait, changes, room := last.expectedWait(), len(s.changed), last.layout.room(d.needs)
			if best == nil || cmp.Or(cmp.Compare(wait, soonest), cmp.Compare(changes, fewestChanges), cmp.Compare(mostRoom, room)) < 0 {
				best, soonest, fewestChanges, mostRoom = in, wait, changes, room
			}
			s.undoTo(steps)
		}
	}
	return best != nil && s.place(d, best, by)
}

// place puts all the pods into one domain and takes their quota. If that is not possible it changes nothing, and returns false.
func (s *simulation) place(d demand, in *domain, by means) bool {
	// Quota is the cheaper check. With changes, the flavor could at best gain every node of the domain.
	if !s.hasQuota(d, in.flavor, 0) && (by == noChange || !s.hasQuota(d, in.flavor, int64(len(in.layouts)))) {
		return false
	}
	steps := len(s.undo)
	left := s.fill(d, in)
	if by != noChange {
		left = s.changeNodes(d, in, left, by)
	}
	if left > 0 || !s.hasQuota(d, in.flavor, 0) {
		s.undoTo(steps)
		return false
	}
	s.takeQuota(d, in.flavor)
	return true
}

func (s *simulation) takeQuota(d demand, f *flavor) {
	if d.admitted {
		return
	}
	for _, allowance := range s.allowances(d.queue, f, 0) {
		if s.quotaUsed[allowance.Account] == nil {
			s.quotaUsed[allowance.Account] = vram.Amounts{}
		}
		s.addNeeds(s.quotaUsed[allowance.Account], d.needs, d.replicas)
	}
}

// fill puts pods on the nodes that have the domain's layout already, and returns how many pods are left.
func (s *simulation) fill(d demand, in *domain) int64 {
	left := d.replicas
	for l := range inFillOrder(in.layouts) {
		if left == 0 {
			break
		}
		// Work that would take an emptying node's last free devices would undo the change that most of it waits for.
		if l.room(d.needs) == 0 || l.node.Emptying && l.node.changeable && d.gainsBy(l.node) {
			continue
		}
		if l.node.changeable {
			s.choose(l)
		}
		left -= s.addPods(l, d.needs, left)
	}
	return left
}

// changeNodes gives changeable nodes the domain's layout until the pods have both room and quota, and returns how many pods are left.
// A queue's share of a flavor grows with the flavor, so the quota may call for more nodes than the pods do.
func (s *simulation) changeNodes(d demand, in *domain, left int64, by means) int64 {
	for _, l := range in.layouts {
		n := l.node
		// Another profile with the same devices would add neither room nor quota.
		if !n.changeable || l.flavor == n.layout.flavor || d.waited < n.DemandFor {
			continue
		}
		if left == 0 && s.hasQuota(d, in.flavor, 0) || n.later() && by != emptyNodes {
			break
		}
		allowed := l.room(d.needs) > 0 && s.boundsAllow(l) && s.guaranteesAllow(l, d.queue) && s.reserveAllows(n, d)
		if allowed && (!n.later() || worthEmptying(n, d)) {
			s.choose(l)
			left -= s.addPods(l, d.needs, left)
		}
	}
	return left
}

// hasQuota says whether the queue could admit the pods to a flavor, if that had so many more nodes than it has by now.
func (s *simulation) hasQuota(d demand, f *flavor, moreNodes int64) bool {
	if d.admitted {
		return true
	}
	allowances := s.allowances(d.queue, f, moreNodes)
	for _, allowance := range allowances {
		used := s.quotaUsed[allowance.Account]
		if slices.ContainsFunc(d.needs, func(n need) bool { return (d.freeIn(allowance, n.name)-used[n.name])/n.amount < d.replicas }) {
			return false
		}
	}
	return len(allowances) > 0
}

// freeIn returns the quota for a resource once the work that the demand waits for has ended. Only that work's devices are known, so it
// is taken to hold all that is in use of other resources.
func (d demand) freeIn(allowance inventory.Allowance, name corev1.ResourceName) int64 {
	switch {
	case d.ending == 0:
		return allowance.Free[name]
	case name == d.device:
		return min(vram.Sum(allowance.Free[name], d.ending), allowance.Most[name])
	}
	return allowance.Most[name]
}

// allowances returns the quotas that a queue's Workloads must fit into in a flavor, if that had so many more nodes than it has by now.
func (s *simulation) allowances(queue string, f *flavor, moreNodes int64) []inventory.Allowance {
	key := quotaKey{queue, f.addedNodes + moreNodes}
	allowances, known := f.quota[key]
	if !known {
		allowances = s.Quota(queue, f.name, key.addedNodes)
		f.quota[key] = allowances
	}
	return allowances
}
