package whatif

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// holder is an admitted Workload with its pods on one node.
type holder struct {
	*records.Workload
	records.Booking
}

// markClaimed sets Place.Claimed. Kueue preempts only on nodes that are in service, so a policy must not keep such work off its node.
func (p *planning) markClaimed(places map[string]*Place, waiting []Waiting) {
	holders := map[string][]holder{}
	for _, workload := range p.set.Workloads {
		if workload.Admission != nil {
			for _, booking := range workload.Admission.Nodes {
				holders[booking.Hostname] = append(holders[booking.Hostname], holder{workload, booking})
			}
		}
	}
	byFlavor := map[string][]*Place{}
	for _, place := range places {
		byFlavor[place.Flavor] = append(byFlavor[place.Flavor], place)
	}
	type sort struct {
		key      string
		replicas int64
		priority int32
	}
	seen, blocked := map[sort]bool{}, map[string]bool{}
	for _, workload := range waiting {
		if workload.Admitted || blocked[workload.Queue] {
			continue
		}
		blocked[workload.Queue] = workload.Blocks
		for _, set := range workload.Sets {
			if its := (sort{set.Key, set.Replicas, workload.Priority}); !seen[its] {
				seen[its] = true
				for _, alike := range byFlavor {
					p.claim(p.queues.ByName[workload.Queue], workload.Priority, set, alike, holders)
				}
			}
		}
	}
}

// claim marks those places of one flavor that a pod set has a right to, if it would fit the flavor once it had preempted all that it may.
func (p *planning) claim(queue *queueing.Queue, priority int32, set PodSet, places []*Place, holders map[string][]holder) {
	listed := p.listedFor(queue, p.pools.Flavors[places[0].Flavor])
	if listed == nil {
		return
	}
	for name, amount := range set.Needs {
		key := records.FlavorResource{Flavor: listed.Name, Resource: name}
		if slices.Contains(listed.Covers, name) && p.free.ByPreempting(queue, key, priority) < records.Times(amount, set.Replicas) {
			return
		}
	}
	devices, perPod := records.FlavorResource{Flavor: listed.Name, Resource: set.Choice.Resource}, int64(max(set.Choice.Count, 1))
	guaranteed := queue.Terms != nil && p.free.Unused(queue, devices) >= perPod*set.Replicas
	if !guaranteed && !p.free.HasVictims(queue, devices, priority) {
		return
	}
	room, claimed := map[string]int64{}, map[*Place]string{}
	for _, place := range places {
		var preemptible int64
		for _, h := range holders[place.node.Labels[corev1.LabelHostname]] {
			if p.free.MayPreempt(queue, devices, priority, h.Admission.ClusterQueue, h.Priority) && !h.Admission.Leaving {
				preemptible += h.Pods * h.PodSets[h.PodSet].Requests[devices.Resource]
			}
		}
		pods := (place.Free[devices.Resource] + preemptible) / perPod
		if pods == 0 {
			continue
		}
		if domain, allowed := set.Domain(place); allowed {
			room[domain] += pods
			if guaranteed || preemptible > 0 {
				claimed[place] = domain
			}
		}
	}
	for place, domain := range claimed {
		place.Claimed = place.Claimed || room[domain] >= set.Replicas
	}
}
