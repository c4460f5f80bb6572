package solve

import (
	"slices"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// keepToBestPools narrows a choice of elastic pools that has room. Kueue takes the first flavor with quota, and knows neither which pool
// has a node ready nor which has failed to deliver one. The pools after the best stay, for Kueue to go on to if that one fails.
func (c Cluster) keepToBestPools(demand vram.Demand, result vram.Result, all []vram.Pool) vram.Result {
	if !vram.IsElastic(result.Choice) || result.Refusal != nil || result.Shortage != nil {
		return result
	}
	if !demand.Gang {
		demand.Replicas = 1
	}
	var kept []vram.Pool
	for _, pool := range all {
		if !vram.Covers(*result.Choice, pool) || !slices.Contains(result.Choice.Flavors, pool.Flavor) {
			continue
		}
		alone := vram.Recheck(demand, *result.Choice, []vram.Pool{pool}, c.Policy)
		isBest := alone.Shortage == nil && (result.Grows || !alone.Grows)
		if alone.Refusal == nil && (isBest || len(kept) > 0 && !c.passedOver(pool)) {
			kept = append(kept, pool)
		}
	}
	if len(kept) > 0 {
		result.Choice = new(vram.OnlyIn(*result.Choice, kept))
	}
	return result
}

func (c Cluster) passedOver(pool vram.Pool) bool {
	declared := c.Pools.ElasticPool(pool)
	return declared != nil && declared.PassedOver()
}

// blamePassedOver returns the shortage of work for which a pool could add nodes, were it not passed over. Otherwise it is nil.
func (c Cluster) blamePassedOver(result vram.Result, seen []vram.Pool) *vram.Refusal {
	if result.Shortage == nil || result.Choice == nil {
		return nil
	}
	for _, pool := range seen {
		if pool.Barred == nil && c.passedOver(pool) && vram.Covers(*result.Choice, pool) {
			declared := c.Pools.ElasticPool(pool)
			return refusalf(vram.NodesUnavailable, "ElasticPool %s has failed to deliver a node in time, and is tried again at %s.",
				declared.Name, declared.PassedOverUntil.Format(time.RFC3339))
		}
	}
	return nil
}

// cannotGrow bars the nodes that an autoscaler could add in a flavor with a topology. Kueue admits work there only onto nodes that exist,
// unless a ProvisioningRequest brings them first.
func cannotGrow(group *pools.Group, flavor *queueing.Flavor) *vram.Refusal {
	if !group.Summary.Coming || flavor == nil || flavor.Spec.TopologyName == nil || flavor.HasChecks() {
		return nil
	}
	return refusalf(vram.NotInQueue,
		"Flavor %s has a topology, so Kueue admits work only onto nodes that exist, and no autoscaler adds any. "+
			"Use a flavor without one, or give the queue a ProvisioningRequest check.", flavor.Name)
}

// withoutElasticGPUs bars the pools for which work without GPUs would make an autoscaler buy GPUs.
func withoutElasticGPUs(all []vram.Pool) []vram.Pool {
	all = slices.Clone(all)
	for i, pool := range all {
		if pool.Elastic != nil && pool.Device.Resource != "" && pool.Barred == nil {
			all[i].Barred = refusalf(vram.NodesExcluded,
				"ElasticPool %s has GPUs, and work without any gets none of its nodes. "+
					"Ask an admin for a pool of CPU nodes.", pool.Elastic.Name)
		}
	}
	return all
}
