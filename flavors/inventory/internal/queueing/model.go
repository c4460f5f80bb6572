// Package queueing is Kaiwo's one model of Kueue. It keeps Kueue's tree of quota, lists the pending Workloads that Kueue would try,
// in its order, and plays their admission through. Room, the ending of overdue jobs, partitioning policies and the command line all
// read this model, so they cannot disagree.
//
// The model only advises: Kueue decides. It does not preempt, admit part of a Workload or order a cohort by fair sharing.
// The test in test/differential compares it with the real Kueue.
package queueing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Model is Kueue's state at one moment, and what it will do next. It never changes once it is built.
type Model struct {
	*Queues

	// Pending lists the Workloads of all queues that Kueue would try, in its order. Standbys are left out, so that a job is one waiter.
	Pending []*Pending

	// lines has the same Workloads for each queue.
	lines map[*Queue][]*Pending
	// runs has the Workloads of each KaiwoJob and KaiwoService, by run ID.
	runs map[string][]*records.Workload
	// next is what Kueue will admit if nothing else changes, and left the quota that each queue will then have.
	next *outcome
	left map[*Flavor]map[corev1.ResourceName]vram.Quota

	untried untried
}

// New builds the model of a cluster.
func New(set *records.Set, cluster *pools.Cluster) *Model {
	m := &Model{Queues: NewQueues(set, cluster), runs: map[string][]*records.Workload{}}
	for _, workload := range set.Workloads {
		if run := set.RunOf(workload); run != "" {
			m.runs[run] = append(m.runs[run], workload)
		}
	}
	m.lines = m.buildLines()
	m.Pending = slices.DeleteFunc(interleave(m.lines), isStandby)
	m.next = m.simulate(nil)
	m.left = m.quotaLeft(m.next.quota)
	m.untried = m.findUntried()
	return m
}

// quotaLeft works out what each queue could still grant in each of its flavors, and the most that it ever could.
func (m *Model) quotaLeft(now *ledger) map[*Flavor]map[corev1.ResourceName]vram.Quota {
	ever := newLedger(m.limitsWithAllNodes(), nil)
	left := map[*Flavor]map[corev1.ResourceName]vram.Quota{}
	for _, queue := range m.ByName {
		quotaOf := func(key records.FlavorResource) vram.Quota {
			return vram.Quota{Limit: ever.available(queue.node, key), Free: max(0, now.available(queue.node, key))}
		}
		// Kueue picks a flavor from each resource group separately, so for the resources of other groups the best flavor counts.
		best := map[corev1.ResourceName]vram.Quota{}
		for key := range queue.node.limits {
			quota, other := quotaOf(key), best[key.Resource]
			best[key.Resource] = vram.Quota{Limit: max(quota.Limit, other.Limit), Free: max(quota.Free, other.Free)}
		}
		for _, flavor := range queue.Flavors {
			left[flavor] = maps.Clone(best)
			for _, name := range flavor.Covers {
				left[flavor][name] = quotaOf(records.FlavorResource{Flavor: flavor.Name, Resource: name})
			}
		}
	}
	return left
}

// Line lists the pending Workloads of one queue in the order in which Kueue tries them, without standbys.
func (m *Model) Line(queue *Queue) []*Pending {
	return slices.DeleteFunc(slices.Clone(m.lines[queue]), isStandby)
}

func isStandby(pending *Pending) bool {
	return pending.Standby
}

// Starts says whether Kueue will admit a pending Workload, or one of its standbys, without anything else having to end.
func (m *Model) Starts(pending *Pending) bool {
	return m.next.serving(pending) != nil
}

// Starting names the Workloads of a run that hold quota, or that Kueue will admit without anything else having to end.
func (m *Model) Starting(run string) []string {
	var names []string
	for _, workload := range m.runs[run] {
		if workload.Admission != nil {
			names = append(names, workload.Name)
		}
	}
	for _, a := range m.next.byRun[run] {
		names = append(names, a.pending.Name)
	}
	return names
}

// WorkloadsOf returns the Workloads of a KaiwoJob or KaiwoService, admitted or pending.
func (m *Model) WorkloadsOf(run string) []*records.Workload {
	return m.runs[run]
}

// Supply is the quota and the devices that are left for new work, once Kueue has admitted all the pending work that it can.
// Counting that work as started keeps the answers steady in the moment between one job's end and the next one's start.
type Supply struct {
	model *Model
	// runs are those whose pending Workloads do not count, and returned is what they would have been given.
	runs     []string
	returned []*assignment
}

// Supply returns what is left for new work.
func (m *Model) Supply() Supply {
	return Supply{model: m}
}

// Without returns the supply as a KaiwoJob or KaiwoService sees it, in which its own pending Workloads do not stand in its way.
func (s Supply) Without(run string) Supply {
	if run == "" || slices.Contains(s.runs, run) {
		return s
	}
	s.runs, s.returned = append(slices.Clip(s.runs), run), slices.Concat(s.returned, s.model.next.byRun[run])
	return s
}

// Quota returns what a queue can grant in one of its flavors, for every resource that it covers. The caller must not change it.
func (s Supply) Quota(flavor *Flavor) map[corev1.ResourceName]vram.Quota {
	quota := s.model.left[flavor]
	for _, own := range s.returned {
		if own.pending.Queue != flavor.queue {
			continue
		}
		quota = maps.Clone(quota)
		for key, amount := range own.quota {
			if key.Flavor == flavor.Name || !slices.Contains(flavor.Covers, key.Resource) {
				before := quota[key.Resource]
				quota[key.Resource] = vram.Quota{Limit: before.Limit, Free: vram.Sum(before.Free, amount)}
			}
		}
	}
	return quota
}

// Used returns how much of a resource is taken on a node.
func (s Supply) Used(node *pools.Node, name corev1.ResourceName) int64 {
	used := s.model.next.nodes.usedOn(node)[name]
	for _, own := range s.returned {
		for _, b := range own.bookings {
			if b.node == node {
				used -= records.Times(b.requests[name], b.pods)
			}
		}
	}
	return used
}

// Differs says whether this supply has more on a group's nodes than the model's own, because of Without.
func (s Supply) Differs(group *pools.Group) bool {
	return slices.ContainsFunc(s.returned, func(own *assignment) bool {
		return slices.ContainsFunc(own.bookings, func(b booking) bool { return b.node.Flavor == group.Members[0].Flavor })
	})
}

// Blocker returns the Workload behind which new work of a priority would wait in a queue whatever is free, or nil if there is none.
// That is the head of a StrictFIFO queue, or a Workload for which Kueue is preempting.
func (s Supply) Blocker(queue *Queue, priority int32) *Pending {
	head := s.model.next.blockers[queue]
	if head == nil || slices.Contains(s.runs, head.Run) || len(s.returned) > 0 {
		return nil
	}
	if priority > head.Priority && !head.goesFirst() {
		return nil
	}
	return head
}
