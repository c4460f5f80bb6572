package queueing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// assignment is the flavors and the nodes that Kueue would give a Workload, as in its pkg/scheduler/flavorassigner.
type assignment struct {
	pending *Pending
	rating

	quota map[records.FlavorResource]int64
	sets  []assignedSet
	// bookings are the nodes of its pods. Without a topology Kueue admits by quota alone, and some pods may find none.
	bookings   []booking
	allOnNodes bool
	// resume is where the search goes on in the next cycle, if this assignment is not admitted.
	resume flavorPositions
}

// assignedSet is a pod set with the flavor on whose nodes it runs.
type assignedSet struct {
	*records.PodSet

	flavor *Flavor
}

// flavorPositions has, for a pod set and a resource group, the index of the next flavor to try. It is empty once all have been tried.
type flavorPositions map[[2]int]int

// fit says how near a Workload is to being admitted. More is nearer.
type fit int

const (
	// noFit means that waiting gives the Workload no right to the quota that it lacks.
	noFit fit = iota
	// mustWait means that it lacks quota or nodes that its queue has a right to, or that it could preempt for.
	mustWait
	fits
)

// rating is how well a flavor, or a whole assignment, serves.
type rating struct {
	fit fit
	// borrowing is the height of the cohort from which it must borrow, or 0.
	borrowing int
}

// assign gives each pod set a flavor from each resource group that it draws on, and then looks for nodes.
func (s *simulation) assign(pending *Pending, resume flavorPositions) *assignment {
	a := &assignment{pending: pending, quota: map[records.FlavorResource]int64{}, resume: flavorPositions{}}
	if pending.LastAttempt == records.Refused {
		return a
	}
	a.fit = fits
	for i := range pending.PodSets {
		if pending.PodSets[i].Count > 0 && !s.assignSet(a, i, resume) {
			a.fit = noFit
			return a
		}
	}
	if a.fit == fits {
		s.place(a)
	}
	return a
}

// assignSet adds one pod set to an assignment, and says whether every resource of it found a flavor.
func (s *simulation) assignSet(a *assignment, index int, resume flavorPositions) bool {
	queue, set := a.pending.Queue, &a.pending.PodSets[index]
	charges := set.Charges
	if queue.Covers(corev1.ResourcePods) {
		charges = maps.Clone(charges)
		charges[corev1.ResourcePods] = set.Count
	}
	for name := range charges {
		if !queue.Covers(name) && !queue.config.Excludes(string(name)) {
			return false
		}
	}
	var nodesFrom *Flavor
	for g, group := range queue.groups {
		if !slices.ContainsFunc(group[0].Covers, func(name corev1.ResourceName) bool { return charges[name] > 0 }) {
			continue
		}
		flavor, rated, next := s.pickFlavor(a, set, charges, group, resume[[2]int{index, g}])
		if flavor == nil {
			return false
		}
		if next < len(group) {
			a.resume[[2]int{index, g}] = next
		}
		a.fit, a.borrowing = min(a.fit, rated.fit), max(a.borrowing, rated.borrowing)
		for _, name := range flavor.Covers {
			if charges[name] > 0 {
				key := records.FlavorResource{Flavor: flavor.Name, Resource: name}
				a.quota[key] = vram.Sum(a.quota[key], charges[name])
			}
		}
		if nodesFrom == nil || len(set.Choices) > 0 && slices.Contains(flavor.Covers, set.Choices[0].Resource) {
			nodesFrom = flavor
		}
	}
	if nodesFrom != nil {
		a.sets = append(a.sets, assignedSet{set, nodesFrom})
	}
	return true
}

// pickFlavor goes through a resource group from a position, by quota alone, and returns the best flavor, or nil, and the next position.
func (s *simulation) pickFlavor(
	a *assignment, set *records.PodSet, charges vram.Amounts, group []*Flavor, position int,
) (best *Flavor, bestRating rating, next int) {
	avoidsBorrowing := a.pending.Queue.AvoidsBorrowing()
	for i := position; i < len(group); i++ {
		if !group[i].Accepts(set) {
			continue
		}
		r := s.rate(a, group[i], charges)
		if r.fit == fits && (r.borrowing == 0 || !avoidsBorrowing) {
			return group[i], r, i + 1
		}
		if r.fit != noFit && r.betterThan(bestRating) {
			best, bestRating = group[i], r
		}
	}
	return best, bestRating, len(group)
}

// AvoidsBorrowing says whether Kueue looks past a flavor in which the queue would borrow. It does not come back to that flavor if the
// one that it picks has no free nodes.
func (q *Queue) AvoidsBorrowing() bool {
	return q.Spec.FlavorFungibility != nil && q.Spec.FlavorFungibility.WhenCanBorrow == kueue.TryNextFlavor
}

func (r rating) betterThan(other rating) bool {
	return r.fit > other.fit || r.fit == other.fit && r.borrowing < other.borrowing
}

// rate says how well a flavor's quota serves a pod set, on top of what the Workload's earlier pod sets take. The worst resource decides.
func (s *simulation) rate(a *assignment, flavor *Flavor, charges vram.Amounts) rating {
	queue, worst := a.pending.Queue, rating{fit: fits}
	for _, name := range flavor.Covers {
		if charges[name] == 0 {
			continue
		}
		key := records.FlavorResource{Flavor: flavor.Name, Resource: name}
		amount := vram.Sum(a.quota[key], charges[name])
		borrowing, reclaimable := s.quota.borrowing(queue.node, key, amount)
		worst.borrowing = max(worst.borrowing, borrowing)
		switch {
		case amount <= s.quota.available(queue.node, key):
		case amount > s.emptyQuota.available(queue.node, key):
			return rating{}
		case amount <= queue.node.limitsOf(key).nominal || reclaimable || queue.preemptsWhileBorrowing():
			worst.fit = mustWait
		default:
			return rating{}
		}
	}
	return worst
}

func (q *Queue) preemptsWhileBorrowing() bool {
	preemption := q.Spec.Preemption
	return preemption != nil && preemption.BorrowWithinCohort != nil &&
		preemption.BorrowWithinCohort.Policy != kueue.BorrowWithinCohortPolicyNever
}

// place looks for the nodes of an assignment that has its quota, and marks it if Kueue would find none.
func (s *simulation) place(a *assignment) {
	var admitted bool
	a.bookings, a.allOnNodes, admitted = s.nodes.placeAll(a.sets)
	if !admitted {
		a.fit = mustWait
	}
}
