package planner

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// demand is one pod set of a pending Workload.
type demand struct {
	queue    string
	needs    []need
	replicas int64
}

// admit places all pod sets of a Workload or none, and says which. It changes layouts only if mayChange is set.
func (s *simulation) admit(workload *inventory.Waiting, mayChange bool) bool {
	for i := range workload.Sets {
		set := &workload.Sets[i]
		d, domains := demand{workload.Queue, needsOf(set), set.Replicas}, s.domainsFor(set)
		if !s.placeWithoutChange(d, domains) && (!mayChange || !s.placeWithFewestChanges(d, domains)) {
			s.undoTo(0)
			return false
		}
	}
	for _, n := range s.used {
		isChanged := n.layout.Place != n.Place
		if isChanged && (len(n.starts) == 0 || n.starts[len(n.starts)-1] != workload.Name) {
			n.starts = append(n.starts, workload.Name)
		}
	}
	s.commit()
	return true
}

// placeWithoutChange puts the pods into the first domain that has room and quota for them as it is.
func (s *simulation) placeWithoutChange(d demand, domains []*domain) bool {
	return slices.ContainsFunc(domains, func(in *domain) bool { return s.place(d, in, false) })
}

// placeWithFewestChanges tries each domain, and takes the one that needs the fewest changes of layout.
// Of those it takes the one whose last changed node has the most room left for more such pods.
func (s *simulation) placeWithFewestChanges(d demand, domains []*domain) bool {
	var best *domain
	var fewestChanges int
	var mostRoom int64
	steps := len(s.undo)
	for _, in := range domains {
		if s.place(d, in, true) {
			changes, room := len(s.changed), s.changed[len(s.changed)-1].layout.room(d.needs)
			if best == nil || changes < fewestChanges || changes == fewestChanges && room > mostRoom {
				best, fewestChanges, mostRoom = in, changes, room
			}
			s.undoTo(steps)
		}
	}
	return best != nil && s.place(d, best, true)
}

// place puts all the pods into one domain and takes their quota. If that is not possible it changes nothing, and returns false.
func (s *simulation) place(d demand, in *domain, mayChange bool) bool {
	// Quota is the cheaper check. With changes, the flavor could at best gain every node of the domain.
	if !s.hasQuota(d, in.flavor, 0) && (!mayChange || !s.hasQuota(d, in.flavor, int64(len(in.layouts)))) {
		return false
	}
	steps := len(s.undo)
	// Idle nodes come last, because a node that gets pods can no longer be changed for another Workload.
	left := s.fill(d, in, d.replicas, false)
	left = s.fill(d, in, left, true)
	if mayChange {
		left = s.changeNodes(d, in, left)
	}
	if left > 0 || !s.hasQuota(d, in.flavor, 0) {
		s.undoTo(steps)
		return false
	}
	for _, allowance := range s.allowances(d.queue, in.flavor, 0) {
		if s.quotaUsed[allowance.Account] == nil {
			s.quotaUsed[allowance.Account] = vram.Amounts{}
		}
		s.addNeeds(s.quotaUsed[allowance.Account], d.needs, d.replicas)
	}
	return true
}

// fill puts pods on the nodes that have the domain's layout already, either on the changeable ones or on the others.
// It returns how many pods are left.
func (s *simulation) fill(d demand, in *domain, left int64, changeable bool) int64 {
	for _, l := range in.layouts {
		if left == 0 {
			break
		}
		if l.node.layout != l || l.node.changeable != changeable || l.room(d.needs) == 0 {
			continue
		}
		if changeable {
			s.choose(l)
		}
		left -= s.addPods(l, d.needs, left)
	}
	return left
}

// changeNodes gives changeable nodes the domain's layout until the pods have both room and quota, and returns how many pods are left.
// A queue's share of a flavor grows with the flavor, so the quota may call for more nodes than the pods do.
func (s *simulation) changeNodes(d demand, in *domain, left int64) int64 {
	for _, l := range in.layouts {
		// Another profile with the same devices would add neither room nor quota.
		if !l.node.changeable || l.flavor == l.node.layout.flavor {
			continue
		}
		if left == 0 && s.hasQuota(d, in.flavor, 0) {
			break
		}
		if s.boundsAllow(l) && l.room(d.needs) > 0 && s.guaranteesAllow(l, d.queue) {
			s.choose(l)
			left -= s.addPods(l, d.needs, left)
		}
	}
	return left
}

// hasQuota says whether the queue could admit the pods to a flavor, if that had so many more nodes than it has by now.
func (s *simulation) hasQuota(d demand, f *flavor, moreNodes int64) bool {
	allowances := s.allowances(d.queue, f, moreNodes)
	for _, allowance := range allowances {
		used := s.quotaUsed[allowance.Account]
		if slices.ContainsFunc(d.needs, func(n need) bool { return (allowance.Free[n.name]-used[n.name])/n.amount < d.replicas }) {
			return false
		}
	}
	return len(allowances) > 0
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
