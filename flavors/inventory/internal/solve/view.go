package solve

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// podView turns a cluster's pools into the solver's input for one pod: only the nodes that the pod may use, and for a pool that has
// none, the reason.
type podView struct {
	Cluster

	filter    pools.PodFilter
	wantsGPUs bool
	topology  records.Topology
	tuning    inspect.Tuning
}

func (c Cluster) viewFor(demand vram.Demand, target Target) podView {
	v := podView{
		Cluster: c, filter: pools.NewPodFilter(target.Pod), wantsGPUs: demand.Request.WantsGPUs(),
		topology: target.Topology, tuning: inspect.Tuning(demand.Request.Tuning),
	}
	// Pods that are admitted one by one are always within one domain.
	v.topology.Required = v.topology.Required && demand.Gang
	return v
}

// allPools returns the pools of all generated flavors, for a pod that goes through no queue.
func (v podView) allPools() []vram.Pool {
	seen := make([]vram.Pool, 0, len(v.Pools.Generated))
	for _, flavor := range v.Pools.Generated {
		for _, pool := range flavor.Pools {
			seen = v.appendPool(seen, pool, nil)
		}
	}
	return seen
}

// poolsIn returns the pools of a queue's flavors, and then, as barred, those of the cluster that the queue does not reach.
func (v podView) poolsIn(queue *queueing.Queue) []vram.Pool {
	type source struct {
		flavor   string
		resource corev1.ResourceName
	}
	seen := make([]vram.Pool, 0, max(len(queue.Flavors), len(v.Pools.Generated)))
	reached := make(map[source]bool, len(queue.Flavors))
	for _, flavor := range queue.Flavors {
		for _, pool := range flavor.Pools {
			if v.runsThrough(queue, flavor, pool) {
				seen = v.appendPool(seen, pool, flavor)
				for name := range flavor.Sources {
					reached[source{name, pool.Device.Resource}] = true
				}
			}
		}
	}
	for _, flavor := range v.Pools.Generated {
		for _, pool := range flavor.Pools {
			if reached[source{flavor.Name, pool.Device.Resource}] {
				continue
			}
			outside := pool.Pool
			outside.Barred = refusalf(vram.NotInQueue,
				"ClusterQueue %s has no quota for the nodes of %s. Use a queue that has.", queue.Name, flavor.Name)
			if pool.Device.Class != "" {
				outside.Barred.Message += " Nodes with DRA have one of their own, whose name ends in -dra."
			} else if pool.Elastic != nil {
				outside.Barred.Message += " ElasticPools have one of their own, whose name ends in -elastic."
			}
			seen = append(seen, outside)
		}
	}
	return seen
}

// runsThrough says whether a flavor decides the pod's node. That is the one that it gets for its GPUs, or without any, for its CPU.
func (v podView) runsThrough(queue *queueing.Queue, flavor *queueing.Flavor, pool *pools.Pool) bool {
	if v.wantsGPUs {
		return slices.Contains(flavor.Covers, pool.Device.Resource)
	}
	return slices.Contains(flavor.Covers, corev1.ResourceCPU) || !queue.Covers(corev1.ResourceCPU)
}

// appendPool adds a pool with the nodes that the pod may use. The flavor is nil for a pod that goes through no queue.
func (v podView) appendPool(all []vram.Pool, pool *pools.Pool, flavor *queueing.Flavor) []vram.Pool {
	seen := pool.Pool
	if flavor != nil {
		seen.Quota = v.supply.Quota(flavor)
		seen.Barred = cmp.Or(
			v.untolerated(flavor.Spec.NodeTaints, pool, flavor, "Flavor "+pool.Flavor+" has"),
			v.missingLevel(flavor.Flavor),
			v.incompleteTuning(flavor.Flavor))
		if seen.Barred != nil {
			return append(all, seen)
		}
	}
	var barred *vram.Refusal
	for _, group := range pool.Groups {
		if group.Repeated && !v.wantsGPUs {
			continue
		}
		if frozen := cannotGrow(group, flavor); frozen != nil {
			barred = frozen
		} else if nodes := v.nodesOf(group, flavor); len(nodes) == 0 {
			if barred == nil {
				barred = v.whyNoNode(pool)
			}
		} else if tainted := v.untolerated(group.Taints, pool, flavor, "The nodes of "+pool.Flavor+" have"); tainted != nil {
			barred = tainted
		} else {
			seen.Nodes = append(seen.Nodes, nodes...)
		}
	}
	if len(seen.Nodes) > 0 {
		return append(all, seen)
	}
	if barred == nil {
		return all
	}
	seen.Barred = barred
	return append(all, seen)
}

// nodesOf describes the nodes of a group that the pod selects, with an element for each domain if it must stay within one.
// It goes node by node only if it has to.
func (v podView) nodesOf(group *pools.Group, flavor *queueing.Flavor) []vram.NodeGroup {
	confined := v.topology.Required && flavor != nil
	if v.filter.SelectsAll() && v.tuning == "" && !confined {
		if v.supply.Differs(group) {
			return []vram.NodeGroup{group.WithFree(v.supply.Used)}
		}
		return v.summaries[group]
	}
	byDomain := map[string][]*pools.Node{}
	for _, member := range group.Members {
		node := v.withTuning(member)
		if node == nil || !v.filter.Selects(node.Node) {
			continue
		}
		var domain string
		if confined {
			domain = flavor.DomainOf(node.Node, v.topology.Level)
		}
		byDomain[domain] = append(byDomain[domain], node)
	}
	var summaries []vram.NodeGroup
	for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
		summary := group.Only(byDomain[domain]).WithFree(v.supply.Used)
		summary.Domain = domain
		summaries = append(summaries, summary)
	}
	return summaries
}

// whyNoNode explains why the pod selects no node of a pool: its tuning, or else its own selector or affinity.
func (v podView) whyNoNode(pool *pools.Pool) *vram.Refusal {
	tuned := func(group *pools.Group) bool {
		return slices.ContainsFunc(group.Members, func(node *pools.Node) bool { return v.withTuning(node) != nil })
	}
	if !slices.ContainsFunc(pool.Groups, tuned) {
		return refusalf(vram.TuningNotFound,
			"No node of %s has a status for %s; tuning takes the name of a Skyhook or NodeWright resource that selects them.",
			pool.Flavor, v.tuning)
	}
	return refusalf(vram.NodesExcluded, "The pod's own nodeSelector or affinity matches no node of %s.", pool.Flavor)
}

// untolerated bars a pool for a taint that the pod will not tolerate, even with what its choice and its flavor add.
// The subject starts the sentence that says so.
func (v podView) untolerated(taints []corev1.Taint, pool *pools.Pool, flavor *queueing.Flavor, subject string) *vram.Refusal {
	if len(taints) == 0 {
		return nil
	}
	var added []corev1.Toleration
	if v.wantsGPUs {
		added = pool.Tolerations()
	}
	if flavor != nil {
		added = append(added, flavor.Spec.Tolerations...)
	}
	if taint := v.filter.Untolerated(taints, added...); taint != nil {
		return refusalf(vram.NodesExcluded, "%s the taint %s, which the pod does not tolerate.", subject, taint.ToString())
	}
	return nil
}

// blameTaint replaces a shortage of free devices if enough are free on nodes with a taint that the pod does not tolerate.
func (v podView) blameTaint(result vram.Result, queue *queueing.Queue) *vram.Refusal {
	if result.Shortage == nil || result.Shortage.Reason != vram.GPUsInUse {
		return result.Shortage
	}
	for _, flavor := range queue.Flavors {
		for _, pool := range flavor.Pools {
			for _, group := range pool.Groups {
				if !vram.Covers(*result.Choice, pool.Pool) || group.Unheld() < int64(result.Choice.Count) {
					continue
				}
				subject := "The nodes of " + pool.Flavor + " with free " + string(pool.Device.Resource) + " have"
				if tainted := v.untolerated(group.Taints, pool, flavor, subject); tainted != nil && len(v.nodesOf(group, flavor)) > 0 {
					return &vram.Refusal{Reason: vram.NodesUnavailable, Message: tainted.Message}
				}
			}
		}
	}
	return result.Shortage
}

// missingLevel bars a flavor whose topology lacks the level that the pods ask for.
func (v podView) missingLevel(flavor *pools.Flavor) *vram.Refusal {
	switch level := v.topology.Level; {
	case flavor.HasLevel(level):
		return nil
	case len(flavor.Levels) == 0:
		return refusalf(vram.TopologyLevelNotFound, "Flavor %s has no topology, so it cannot keep pods within one %s.", flavor.Name, level)
	default:
		return refusalf(vram.TopologyLevelNotFound,
			"%s is no level of the queue's topology. The levels are %s.", level, strings.Join(flavor.Levels, ", "))
	}
}

// withTuning returns a node as a pod that needs a Skyhook tuning sees it: nil if the tuning does not select it, and out of service
// until the tuning is complete.
func (v podView) withTuning(node *pools.Node) *pools.Node {
	if v.tuning == "" {
		return node
	}
	switch selected, complete := v.tuning.On(node.Labels); {
	case !selected:
		return nil
	case complete:
		return node
	}
	record := *node.Node
	record.InService = false
	return &pools.Node{Node: &record, Reserved: node.Reserved}
}

// incompleteTuning bars a flavor in which Kueue would count untuned nodes as room, because its topology does not end at the hostname.
func (v podView) incompleteTuning(flavor *pools.Flavor) *vram.Refusal {
	if v.tuning == "" || flavor.HasLevel(corev1.LabelHostname) {
		return nil
	}
	for _, node := range flavor.Nodes {
		if _, complete := v.tuning.On(node.Labels); !complete {
			return refusalf(vram.TuningNotFound,
				"The tuning %s is not complete on every node of %s, "+
					"and without a topology down to the hostname Kueue cannot tell them apart.",
				v.tuning, flavor.Name)
		}
	}
	return nil
}
