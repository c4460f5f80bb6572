package inventory

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// viewer sees pools as one pod does.
type viewer struct {
	pod       *corev1.PodSpec
	wantsGPUs bool
	// selects is nil if the pod has no node constraints of its own.
	selects  func(*node) bool
	topology Topology
	tuning   inspect.Tuning
	// released is set to see the cluster as it would be without some work.
	released *released
}

func newViewer(demand vram.Demand, target Target) viewer {
	pod := target.Pod
	v := viewer{pod: pod, wantsGPUs: demand.Request.WantsGPUs(), topology: target.Topology, tuning: inspect.Tuning(demand.Request.Tuning)}
	// Pods that are admitted one by one are always within one domain.
	v.topology.Required = v.topology.Required && demand.Gang
	if len(requiredTerms(pod)) > 0 || len(pod.NodeSelector) > 0 || pod.NodeName != "" {
		required := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod})
		v.selects = func(n *node) bool {
			matches, _ := required.Match(n.object) // A malformed term matches nothing, as in the scheduler.
			return matches && (pod.NodeName == "" || pod.NodeName == n.object.Name)
		}
	}
	return v
}

func (v viewer) direct(generated []*flavor) []vram.Pool {
	pools := make([]vram.Pool, 0, len(generated))
	for _, f := range generated {
		for _, p := range f.pools {
			pools = v.appendPool(pools, p, nil)
		}
	}
	return pools
}

func (v viewer) through(q *queue, generated []*flavor) []vram.Pool {
	pools := make([]vram.Pool, 0, max(len(q.offers), len(generated)))
	type source struct {
		flavor   string
		resource corev1.ResourceName
	}
	reached := make(map[source]bool, len(q.offers))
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
				if p.Device.Class != "" {
					outside.Barred.Message += " Nodes with DRA have one of their own, whose name ends in -dra."
				}
				pools = append(pools, outside)
			}
		}
	}
	return pools
}

// appendPool adds the nodes of p that the pod may use. The offer is nil outside a queue.
func (v viewer) appendPool(pools []vram.Pool, p *pool, o *offer) []vram.Pool {
	seen := p.Pool
	if o != nil {
		if seen.Quota = o.quota; v.released != nil {
			seen.Quota = v.released.into(o)
		}
		if seen.Barred = cmp.Or(v.untolerated(o.spec.NodeTaints, p, o, "Flavor %s has"), v.topology.lacksLevel(o.flavor), v.missesTuning(o.flavor)); seen.Barred != nil {
			return append(pools, seen)
		}
	}
	var barred *vram.Refusal
	for _, g := range p.groups {
		if g.repeated && !v.wantsGPUs {
			continue
		}
		if summaries := v.summarize(g, o); len(summaries) == 0 {
			if barred == nil {
				barred = v.noNodeIn(p)
			}
		} else if tainted := v.untolerated(g.taints, p, o, "The nodes of %s have"); tainted != nil {
			barred = tainted
		} else if seen.Nodes == nil {
			seen.Nodes = slices.Clip(summaries)
		} else {
			seen.Nodes = append(seen.Nodes, summaries...)
		}
	}
	if len(seen.Nodes) == 0 {
		if seen.Barred = barred; barred == nil {
			return pools
		}
	}
	return append(pools, seen)
}

func (v viewer) noNodeIn(p *pool) *vram.Refusal {
	if v.tuning != "" && !slices.ContainsFunc(p.groups, func(g *group) bool {
		return slices.ContainsFunc(g.members, func(n *node) bool { return v.tuned(n) != nil })
	}) {
		return &vram.Refusal{Reason: vram.TuningNotFound, Message: fmt.Sprintf(
			"No node of %s has a status for %s; tuning takes the name of a Skyhook or NodeWright resource that selects them.", p.Flavor, v.tuning)}
	}
	return &vram.Refusal{Reason: vram.NodesExcluded, Message: "The pod's own nodeSelector or affinity matches no node of " + p.Flavor + "."}
}

// summarize goes node by node only if it must.
func (v viewer) summarize(g *group, o *offer) []vram.NodeGroup {
	confined := v.topology.Required && o != nil
	if v.selects == nil && v.released == nil && v.tuning == "" && !confined {
		return g.asIs
	}
	var members []*node
	for _, n := range g.members {
		if v.selects != nil && !v.selects(n) {
			continue
		}
		if v.released != nil {
			n = v.released.from(n)
		}
		if n = v.tuned(n); n != nil {
			members = append(members, n)
		}
	}
	if len(members) == 0 {
		return nil
	}
	if !confined {
		return []vram.NodeGroup{g.summarize(members)}
	}
	domains, nodes := v.topology.byDomain(o.flavor, members)
	summaries := make([]vram.NodeGroup, len(domains))
	for i, domain := range domains {
		summaries[i] = g.summarize(nodes[domain])
		summaries[i].Domain = domain
	}
	return summaries
}

// untolerated takes a subject with a place for the flavor's name.
func (v viewer) untolerated(taints []corev1.Taint, p *pool, o *offer, subject string) *vram.Refusal {
	if len(taints) == 0 {
		return nil
	}
	tolerations := slices.Clip(v.pod.Tolerations)
	if v.wantsGPUs {
		tolerations = append(tolerations, flavors.Tolerations(p.Device.Vendor, p.Device.Kind, p.MixedFlavor != "")...)
	}
	if o != nil {
		tolerations = append(tolerations, o.spec.Tolerations...)
	}
	taint, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations, repels, true)
	if !found {
		return nil
	}
	return &vram.Refusal{Reason: vram.NodesExcluded, Message: fmt.Sprintf(subject+" the taint %s, which the pod does not tolerate.", p.Flavor, taint.ToString())}
}
