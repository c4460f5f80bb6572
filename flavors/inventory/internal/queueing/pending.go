package queueing

import (
	"cmp"
	"maps"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// Pending is a Workload without quota that Kueue would try to admit.
type Pending struct {
	*records.Workload

	Queue *Queue
	// Run is the run ID of the KaiwoJob or KaiwoService behind it, if any.
	Run string

	// hasAlternatives is set if that has standbys, so that only one of its Workloads will run.
	hasAlternatives bool
	// recentUsage is its LocalQueue's, summed over all resources. It is zero unless the queue orders by it.
	recentUsage float64
}

// buildLines sorts the pending Workloads into their queues, in the order in which Kueue tries them. It leaves out those that Kueue
// would not try: their queue is missing or stopped, or does not admit their namespace.
func (m *Model) buildLines() map[*Queue][]*Pending {
	type source struct{ namespace, localQueue string }
	// open has the queue behind each LocalQueue, or nil if it admits nothing from there.
	open := map[source]*Queue{}
	lines := map[*Queue][]*Pending{}
	for _, workload := range m.set.Workloads {
		if workload.Admission != nil {
			continue
		}
		from := source{workload.Namespace, workload.LocalQueue}
		queue, known := open[from]
		if !known {
			queue = m.openQueue(from.namespace, from.localQueue)
			open[from] = queue
		}
		if queue == nil {
			continue
		}
		pending := &Pending{Workload: workload, Queue: queue, Run: m.set.RunOf(workload)}
		var siblings []*records.Workload
		// A Deployment has a Workload for each pod, and no standbys.
		if !workload.OwnedByPod {
			siblings = m.runs[pending.Run]
		}
		if workload.Standby && slices.ContainsFunc(siblings, func(w *records.Workload) bool { return !w.Standby && w.Admission != nil }) {
			continue // It is about to be deleted.
		}
		pending.hasAlternatives = slices.ContainsFunc(siblings, func(w *records.Workload) bool { return w.Standby })
		for _, usage := range m.localQueueOf(pending).RecentUsage {
			pending.recentUsage += usage
		}
		lines[queue] = append(lines[queue], pending)
	}
	for _, line := range lines {
		slices.SortFunc(line, compareInQueue)
	}
	return lines
}

// openQueue returns the ClusterQueue behind a LocalQueue, or nil if it is missing, stopped or closed to the namespace.
func (m *Model) openQueue(namespace, localQueue string) *Queue {
	name, _ := m.ClusterQueueOf(namespace, localQueue)
	queue := m.ByName[name]
	if queue == nil || !m.Admits(queue, namespace) || m.Stopped(queue, namespace, localQueue) != "" {
		return nil
	}
	return queue
}

// localQueueOf returns a Workload's LocalQueue, for its recent usage. The record is empty unless the ClusterQueue orders work by that.
func (m *Model) localQueueOf(p *Pending) records.LocalQueue {
	if scope := p.Queue.Spec.AdmissionScope; scope != nil && scope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing {
		if local := m.set.LocalQueues[p.Namespace+"/"+p.LocalQueue]; local != nil {
			return *local
		}
	}
	return records.LocalQueue{}
}

// surelyFirst says whether a Workload heads its queue whatever weights Kueue's configuration gives the resources in admission fair
// sharing. Kaiwo cannot read those, and assumes that they are all 1.
func (m *Model) surelyFirst(p *Pending) bool {
	line := m.lines[p.Queue]
	if line[0] != p {
		return false
	}
	for _, other := range line[1:] {
		for name, usage := range m.localQueueOf(p).RecentUsage {
			if usage > m.localQueueOf(other).RecentUsage[name] {
				return false
			}
		}
	}
	return true
}

// goesFirst says whether Kueue tries this Workload before any other of its queue, and nothing behind it, until it is admitted.
func (p *Pending) goesFirst() bool {
	return p.LastAttempt == records.Preempting && !p.Queue.Strict()
}

// compareInQueue is the order of one ClusterQueue, as in Kueue's pkg/cache/queue/cluster_queue.go.
func compareInQueue(a, b *Pending) int {
	if order := cmp.Compare(a.recentUsage, b.recentUsage); order != 0 {
		return order
	}
	if a.goesFirst() != b.goesFirst() {
		if a.goesFirst() {
			return -1
		}
		return 1
	}
	return compareByPriority(a, b)
}

// compareByPriority puts the higher priority first, and then the Workload that was queued earlier.
func compareByPriority(a, b *Pending) int {
	if order := cmp.Or(cmp.Compare(b.Priority, a.Priority), a.QueuedAt.Compare(b.QueuedAt)); order != 0 {
		return order
	}
	// Workloads that were read from a file may have no UID.
	return cmp.Or(cmp.Compare(a.UID, b.UID), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// interleave merges the queues' pending Workloads into one list, by priority and age between queues and
// in each queue's own order within it.
func interleave(lines map[*Queue][]*Pending) []*Pending {
	all := slices.Concat(slices.Collect(maps.Values(lines))...)
	slices.SortFunc(all, compareByPriority)
	taken := map[*Queue]int{}
	for i, pending := range all {
		all[i] = lines[pending.Queue][taken[pending.Queue]]
		taken[pending.Queue]++
	}
	return all
}
