package inventory

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Target is where a demand's pods are sent.
type Target struct {
	Namespace string
	// Both queues are empty for pods that bypass Kueue.
	LocalQueue, ClusterQueue string
	PriorityClass            string
	// Pod gives the selector, affinity and tolerations that the user wrote.
	Pod *corev1.PodSpec
}

// Solve finds the best choice among the pools that the target can reach. Its cost
// grows with pools and not with nodes, unless the pod selects nodes itself.
func (s *Snapshot) Solve(demand vram.Demand, target Target) vram.Result {
	result := s.run(demand, target, func(pools []vram.Pool) vram.Result { return vram.Solve(demand, pools, s.policy) })
	if q := s.queues[target.ClusterQueue]; q != nil && result.Refusal == nil && result.Choice != nil {
		q.steer(result.Choice)
	}
	return result
}

// Recheck says whether a choice that was made earlier still fits and has room.
func (s *Snapshot) Recheck(demand vram.Demand, choice kaiwo.Choice, target Target) vram.Result {
	return s.run(demand, target, func(pools []vram.Pool) vram.Result { return vram.Recheck(demand, choice, pools, s.policy) })
}

func (s *Snapshot) run(demand vram.Demand, target Target, solve func([]vram.Pool) vram.Result) vram.Result {
	v := newViewer(demand, target.Pod)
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

	result := solve(pools)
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

// viewer sees pools as one pod does.
type viewer struct {
	pod       *corev1.PodSpec
	wantsGPUs bool
	// selects is nil if the pod has no node constraints of its own.
	selects func(*node) bool
}

func newViewer(demand vram.Demand, pod *corev1.PodSpec) viewer {
	v := viewer{pod: pod, wantsGPUs: demand.Request.WantsGPUs()}
	if len(requiredTerms(pod)) > 0 || len(pod.NodeSelector) > 0 || pod.NodeName != "" {
		required := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod})
		v.selects = func(n *node) bool {
			matches, _ := required.Match(n.object) // A malformed term matches nothing, as in the scheduler.
			return matches && (pod.NodeName == "" || pod.NodeName == n.object.Name)
		}
	}
	return v
}

func (v viewer) direct(flavors []*flavor) []vram.Pool {
	var pools []vram.Pool
	for _, f := range flavors {
		for _, p := range f.pools {
			pools = v.appendPool(pools, p, nil)
		}
	}
	return pools
}

func (v viewer) through(q *queue, generated []*flavor) []vram.Pool {
	var pools []vram.Pool
	type source struct {
		flavor   string
		resource corev1.ResourceName
	}
	reached := map[source]bool{}
	// Work without GPUs is placed by the flavor that it gets for CPU, if the queue hands out any.
	byCPU := slices.ContainsFunc(q.offers, func(o offer) bool { return slices.Contains(o.covers, corev1.ResourceCPU) })
	for i := range q.offers {
		o := &q.offers[i]
		for _, p := range o.pools {
			if v.wantsGPUs && !slices.Contains(o.covers, p.Device.Resource) || !v.wantsGPUs && byCPU && !slices.Contains(o.covers, corev1.ResourceCPU) {
				continue
			}
			pools = v.appendPool(pools, p, o)
			for name := range o.sources {
				reached[source{name, p.Device.Resource}] = true
			}
		}
	}
	for _, f := range generated {
		for _, p := range f.pools {
			if !reached[source{f.name, p.Device.Resource}] {
				outside := p.Pool
				outside.Barred = &vram.Refusal{Reason: vram.NotInQueue, Message: fmt.Sprintf("ClusterQueue %s has no quota for the nodes of %s. Use a queue that has.", q.name, f.name)}
				pools = append(pools, outside)
			}
		}
	}
	return pools
}

// appendPool adds the nodes of p that the pod may use. The offer is nil outside a queue.
func (v viewer) appendPool(pools []vram.Pool, p *pool, o *offer) []vram.Pool {
	seen, tolerations := p.Pool, v.pod.Tolerations
	if v.wantsGPUs {
		tolerations = slices.Concat(tolerations, vram.Tolerations(p.Device.Vendor, p.Device.Kind))
	}
	if o != nil {
		seen.Quota = o.quota
		tolerations = slices.Concat(tolerations, o.spec.Tolerations)
		if seen.Barred = untolerated(o.spec.NodeTaints, tolerations, "Flavor "+p.Flavor+" has"); seen.Barred != nil {
			return append(pools, seen)
		}
	}
	var barred *vram.Refusal
	for _, g := range p.groups {
		if g.repeated && !v.wantsGPUs {
			continue
		}
		summary := g.summary
		if v.selects != nil {
			summary = g.summarize(slices.DeleteFunc(slices.Clone(g.members), func(n *node) bool { return !v.selects(n) }))
		}
		if summary.Count == 0 {
			if barred == nil {
				barred = &vram.Refusal{Reason: vram.NodesExcluded, Message: "The pod's own nodeSelector or affinity matches no node of " + p.Flavor + "."}
			}
		} else if tainted := untolerated(g.taints, tolerations, "The nodes of "+p.Flavor+" have"); tainted != nil {
			barred = tainted
		} else {
			seen.Nodes = append(seen.Nodes, summary)
		}
	}
	if len(seen.Nodes) == 0 {
		if seen.Barred = barred; barred == nil {
			return pools
		}
	}
	return append(pools, seen)
}

func untolerated(taints []corev1.Taint, tolerations []corev1.Toleration, subject string) *vram.Refusal {
	if len(taints) == 0 {
		return nil
	}
	taint, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations, repels, true)
	if !found {
		return nil
	}
	return &vram.Refusal{Reason: vram.NodesExcluded, Message: fmt.Sprintf("%s the taint %s, which the pod does not tolerate.", subject, taint.ToString())}
}

// steer keeps Kueue off an admin's flavors that did not win. Those lack our
// labels, so Kueue would take one as a match, and the pod would hold quota on
// nodes that its affinity rules out.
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
		if rival.shape != nil || won(rival) || !slices.Contains(rival.covers, choice.Resource) {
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
