package solve

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// solveSparingGPUs solves a demand without GPUs. It keeps the pods off GPU nodes, whose CPU and memory belong with their GPUs, if other
// nodes could hold them. It also keeps them out of flavors that could not, since Kueue may admit by quota alone.
func (c Cluster) solveSparingGPUs(demand vram.Demand, target Target) vram.Result {
	hasGPUs := func(pool vram.Pool) bool { return pool.Device.Resource != "" }
	var affinity []corev1.NodeSelectorRequirement
	usable := func(*pools.Pool) bool { return true }
	result := c.answer(demand, target, func(demand vram.Demand, all []vram.Pool) vram.Result {
		result := vram.Solve(demand, slices.DeleteFunc(slices.Clone(all), hasGPUs), c.Policy)
		if result.Refusal != nil {
			return vram.Solve(demand, withoutElasticGPUs(all), c.Policy)
		}
		// An autoscaler brings no node for a pod that names this label, so there the flavors alone keep the pod off GPUs.
		mayGrow := func(pool vram.Pool) bool {
			return pool.Elastic != nil && slices.Contains(result.WithoutGPUs.Flavors, pool.Flavor)
		}
		if !slices.ContainsFunc(all, mayGrow) {
			affinity = append(affinity, vram.In(keys.NodeType, keys.TypeCPUOnly))
		}
		usable = func(pool *pools.Pool) bool { return !hasGPUs(pool.Pool) }
		return result
	})
	if queue := c.Model.ByName[target.ClusterQueue]; queue != nil && result.Refusal == nil {
		losers := excludeLosers(queue, result.WithoutGPUs.Flavors, corev1.ResourceCPU, usable, false)
		result.WithoutGPUs.Affinity = slices.Concat(affinity, losers)
	}
	return result
}
