package inventory

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Target is where a demand's pods are sent.
type Target struct {
	Namespace string
	// Both queues are empty for pods that bypass Kueue.
	LocalQueue, ClusterQueue string
	PriorityClass            string
	Topology                 Topology
	// Pod gives the selector, affinity and tolerations that the user wrote.
	Pod *corev1.PodSpec
}

// Solve finds the best choice among the pools that the target can reach. Its cost
// grows with pools and not with nodes, unless the pod selects nodes itself.
func (s *Snapshot) Solve(demand vram.Demand, target Target) vram.Result {
	return s.orAwait(target, s.solve(demand, target), func(foreseen *Snapshot) vram.Result {
		result := foreseen.solve(demand, target)
		if result.Refusal == nil && result.Choice != nil {
			s.future().allowForGuesses(result.Choice, demand.Request)
		}
		return result
	})
}

func (s *Snapshot) solve(demand vram.Demand, target Target) vram.Result {
	result := s.run(demand, target, func(demand vram.Demand, pools []vram.Pool) vram.Result { return vram.Solve(demand, pools, s.policy) })
	if q := s.queues[target.ClusterQueue]; q != nil && result.Refusal == nil && result.Choice != nil {
		q.steer(result.Choice)
	}
	return result
}

// Recheck says whether a choice that was made earlier still fits and has room.
func (s *Snapshot) Recheck(demand vram.Demand, choice kaiwo.Choice, target Target) vram.Result {
	recheck := func(in *Snapshot) vram.Result {
		return in.run(demand, target, func(demand vram.Demand, pools []vram.Pool) vram.Result {
			return vram.Recheck(demand, choice, pools, in.policy)
		})
	}
	present := recheck(s)
	if present.Refusal == nil {
		return present
	}
	return s.orAwait(target, present, recheck)
}

func (s *Snapshot) run(demand vram.Demand, target Target, solve func(vram.Demand, []vram.Pool) vram.Result) vram.Result {
	v := newViewer(demand, target)
	if v.topology.Required && target.ClusterQueue != "" {
		demand.Within = v.topology.Level
	}
	var refusal *vram.Refusal
	// Without nodes there is no default queue either, and the nodes are the thing to report.
	if target.ClusterQueue != "" && len(s.generated) > 0 {
		refusal = s.refuseQueue(target)
	}
	var pools []vram.Pool
	if q := s.queues[target.ClusterQueue]; q != nil && refusal == nil {
		pools = v.through(q, s.generated)
	} else {
		pools = v.direct(s.generated)
	}
	s.claimFrom(pools)

	result := solve(demand, pools)
	if refusal != nil {
		result.Refusal, result.Shortage, result.Candidates = refusal, nil, nil
		if demand.Request.TotalBytes > 0 {
			result.Choice = nil
		}
	} else if stopped := s.stoppedQueue(target); stopped != nil && result.Refusal == nil {
		result.Shortage = stopped
	}
	return result
}

// steer keeps Kueue off an admin's flavors that did not win. Those lack our
// labels, so Kueue would take one as a match, and the pod would hold quota on
// nodes that its affinity rules out. So it would in a DRA flavor that lost for its
// nodes, at which Kueue does not look without a topology.
func (q *queue) steer(choice *kaiwo.Choice) {
	won := func(o offer) bool { return slices.Contains(choice.Flavors, o.name) }
	carried := map[label]bool{}
	for _, o := range q.offers {
		for _, p := range o.pools {
			if won(o) && vram.Covers(*choice, p.Pool) {
				maps.Copy(carried, p.carried)
			}
		}
	}
	avoid := map[string][]string{}
	for _, rival := range q.offers {
		if won(rival) || !slices.Contains(rival.covers, choice.Resource) {
			continue
		}
		if rival.shape != nil {
			if choice.DeviceClass != "" && slices.ContainsFunc(rival.pools, func(p *pool) bool { return vram.Covers(*choice, p.Pool) }) {
				avoid[keys.NodePool] = append(avoid[keys.NodePool], rival.name)
			}
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(rival.spec.NodeLabels)) {
			if own := (label{key, rival.spec.NodeLabels[key]}); !carried[own] {
				avoid[key] = append(avoid[key], own.value)
				break
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(avoid)) {
		values := slices.Compact(slices.Sorted(slices.Values(avoid[key])))
		choice.Affinity = append(choice.Affinity, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values})
	}
}
