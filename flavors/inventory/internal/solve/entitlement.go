package solve

import (
	"maps"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Why a pool lost to one that the queue has a better claim to.
const (
	noPreemption vram.Reason = "NoPreemption"
	wouldBorrow  vram.Reason = "WouldBorrow"
)

// preferOwnQuota replaces a result that has room by the best choice that has room without borrowing, since lenders can reclaim.
func (c Cluster) preferOwnQuota(demand vram.Demand, pools []vram.Pool, queue *queueing.Queue, usual vram.Result) vram.Result {
	own := c.withoutBorrowing(pools, queue)
	if slices.EqualFunc(own, pools, func(a, b vram.Pool) bool { return maps.Equal(a.Quota, b.Quota) }) {
		return usual
	}
	return c.preferAmong(own, demand, pools, usual,
		vram.Refusal{Reason: wouldBorrow, Message: "has no room in the queue's own quota, and what is borrowed can be reclaimed"})
}

// withoutBorrowing returns the pools with only the queue's own quota free.
func (c Cluster) withoutBorrowing(pools []vram.Pool, queue *queueing.Queue) []vram.Pool {
	if queue.Spec.CohortName == "" {
		return pools
	}
	pools = slices.Clone(pools)
	for i, pool := range pools {
		if flavor := flavorOf(pool, queue); flavor != nil {
			pools[i].Quota = c.supply.OwnQuota(flavor)
		}
	}
	return pools
}

// flavorOf returns the flavor through which a queue reaches a pool, or nil if the pool is barred.
func flavorOf(pool vram.Pool, queue *queueing.Queue) *queueing.Flavor {
	at := slices.IndexFunc(queue.Flavors, func(flavor *queueing.Flavor) bool { return flavor.Name == pool.Flavor })
	if at < 0 || pool.Barred != nil {
		return nil
	}
	return queue.Flavors[at]
}

// preferPreempting replaces a result that has no room by the best choice for which the queue could reclaim its quota or preempt.
// Kueue does either only in the flavors that the pod's affinity allows.
func (c Cluster) preferPreempting(
	demand vram.Demand, pools []vram.Pool, queue *queueing.Queue, priority int32, waits vram.Result,
) vram.Result {
	var cleared []vram.Pool
	for _, pool := range pools {
		flavor := flavorOf(pool, queue)
		if flavor == nil {
			continue
		}
		quota := c.supply.QuotaByPreempting(flavor, priority)
		if quota[pool.Device.Resource].Free <= pool.Quota[pool.Device.Resource].Free {
			continue
		}
		pool.Quota, pool.Waiting, pool.Nodes = quota, 0, slices.Clone(pool.Nodes)
		for i := range pool.Nodes {
			pool.Nodes[i].Free = pool.Nodes[i].Usable
		}
		cleared = append(cleared, pool)
	}
	if len(cleared) == 0 {
		return waits
	}
	return c.preferAmong(cleared, demand, pools, waits,
		vram.Refusal{Reason: noPreemption, Message: "has no room, and the queue could not make any by preempting"})
}

// preferAmong replaces the usual result by the best choice that has room in another view of the pools, if there is one. The pools that
// fit and are not in that choice have then lost for the given reason.
func (c Cluster) preferAmong(view []vram.Pool, demand vram.Demand, pools []vram.Pool, usual vram.Result, lost vram.Refusal) vram.Result {
	if len(demand.Request.Vendors) == 0 {
		demand.Request.Vendor = usual.Choice.Vendor
	}
	preferred := vram.Solve(demand, view, c.Policy)
	if preferred.Refusal != nil || preferred.Shortage != nil || preferred.Grows && usual.Shortage == nil && !usual.Grows ||
		vram.SameDevices(*preferred.Choice, *usual.Choice) {
		return usual
	}
	result := vram.Recheck(demand, *preferred.Choice, pools, c.Policy)
	for _, row := range usual.Candidates {
		samePool := func(other vram.Candidate) bool {
			return other.Flavor == row.Flavor && other.Resource == row.Resource && other.VRAMPerGPU == row.VRAMPerGPU
		}
		if slices.ContainsFunc(result.Candidates, samePool) {
			continue
		}
		if row.Fits {
			row.Chosen, row.Reason, row.Message = false, lost.Reason, lost.Message
		}
		result.Candidates = append(result.Candidates, row)
	}
	result.Choice, result.Hint = preferred.Choice, usual.Hint
	return result
}

// priorityOf returns the value of a target's WorkloadPriorityClass, or zero.
func (c Cluster) priorityOf(target Target) int32 {
	if class := c.Records.Priorities[target.PriorityClass]; class != nil {
		return class.Value
	}
	return 0
}
