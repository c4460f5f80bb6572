package inventory

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxHopefuls bounds how far down a queue Victims looks for work that it could help.
const maxHopefuls = 32

// Victims picks, of the expendable runs, as few as would let some GPU work start
// that waits in a ClusterQueue. Earlier ones go first. The ending runs count as gone.
func (s *Snapshot) Victims(clusterQueue string, expendable, ending []string) []string {
	q := s.queues[clusterQueue]
	if q == nil || q.stopped() != "" {
		return nil
	}
	for _, h := range s.inLine(q) {
		// A service must not end for the sake of its own next pod.
		victims := slices.DeleteFunc(slices.Clone(expendable), func(run string) bool { return run == h.behind })
		startsWithout := func(runs []string) bool {
			return s.starts(h.workloadFacts, q, s.release(q, slices.Concat(runs, ending)))
		}
		if slices.Contains(ending, h.behind) || !startsWithout(victims) || startsWithout(nil) {
			continue
		}
		// Spare each in turn, the latest first, if the rest would still do.
		for _, spared := range slices.Backward(victims) {
			if fewer := slices.DeleteFunc(slices.Clone(victims), func(run string) bool { return run == spared }); startsWithout(fewer) {
				victims = fewer
			}
		}
		return victims
	}
	return nil
}

// hopeful is a Workload that waits.
type hopeful struct {
	*workloadFacts

	// behind is its run, also where only its pod tells.
	behind string
}

// inLine lists the first GPU work that Kueue would try.
func (s *Snapshot) inLine(q *queue) []hopeful {
	line := slices.SortedFunc(slices.Values(s.hopefuls[q.name]), func(a, b hopeful) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), a.created.Compare(b.created), cmp.Compare(a.owner, b.owner))
	})
	if q.spec.QueueingStrategy == kueue.StrictFIFO {
		line = line[:min(len(line), 1)]
	}
	line = slices.DeleteFunc(line, func(h hopeful) bool { return len(h.wants) == 0 })
	return line[:min(len(line), maxHopefuls)]
}

// released is what some runs would give back.
type released struct {
	runs  []string
	quota map[flavorResource]int64
}

func (s *Snapshot) release(q *queue, runs []string) *released {
	r := &released{runs: runs, quota: map[flavorResource]int64{}}
	for _, run := range runs {
		for _, workload := range s.runs[run] {
			for key, amount := range workload.holds {
				if workload.holder == q.name {
					r.quota[key] = vram.Sum(r.quota[key], amount)
				}
			}
		}
	}
	return r
}

// from returns a node as it would be. Pods that are being deleted count as gone too.
func (r *released) from(n *node) *node {
	after := &node{nodeFacts: n.nodeFacts}
	for _, pod := range n.pods {
		if !pod.leaving && !slices.Contains(r.runs, pod.run) {
			after.add(pod)
		}
	}
	return after
}

func (r *released) into(o *offer) map[corev1.ResourceName]vram.Quota {
	quota := maps.Clone(o.quota)
	for name, before := range quota {
		quota[name] = vram.Quota{Limit: before.Limit, Free: vram.Sum(before.Free, r.quota[flavorResource{o.name, name}])}
	}
	return quota
}

// starts says whether every set of the workload's GPU pods would have room, one after the other.
func (s *Snapshot) starts(workload *workloadFacts, q *queue, r *released) bool {
	if s.stoppedQueue(Target{Namespace: workload.namespace, LocalQueue: workload.localQueue}) != nil {
		return false
	}
	for i, wanted := range workload.wants {
		for name := range wanted.host {
			if !slices.ContainsFunc(q.offers, func(o offer) bool { return slices.Contains(o.covers, name) }) {
				return false
			}
		}
		if !slices.ContainsFunc([]kaiwo.DeviceKind{kaiwo.Whole, kaiwo.Partitioned, kaiwo.Shared}, func(kind kaiwo.DeviceKind) bool {
			demand := vram.Demand{Request: vram.Request{Kind: kind}, Replicas: int32(wanted.replicas), Gang: true, Host: wanted.host}
			v := newViewer(demand, Target{Pod: wanted.pod, Topology: wanted.topology})
			v.released = r
			pools := v.through(q, nil)
			for _, earlier := range workload.wants[:i] {
				vram.Claim(pools, earlier.choice, earlier.replicas)
			}
			result := vram.Recheck(demand, wanted.choice, pools, s.policy)
			return result.Refusal == nil && result.Shortage == nil
		}) {
			return false
		}
	}
	return true
}
