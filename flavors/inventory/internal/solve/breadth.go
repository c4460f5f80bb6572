package solve

import (
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Breadth says which pools a choice admits, beside the one that won.
//
// It is narrower for a workload with several pod sets. When Kueue finds no nodes for one set, it goes on to the next flavor with all
// sets at once, and starts over when any has none left. So it may never reach a later flavor that has room.
type Breadth int

const (
	// EverySize admits every pool on which the same count serves the request. It is for pods that have no other way to wait.
	EverySize Breadth = iota
	// SameCount leaves out the pools on which fewer devices would do. It is for work that can wait for those with another choice.
	SameCount
	// OneSize admits only the winner's size, in the flavors that could hold the pods.
	OneSize
	// OneFlavor admits only the winner's flavor.
	OneFlavor
)

// choose is the solver's answer for a target: the best choice that it does not have yet, as wide as it may be.
func (c Cluster) choose(demand vram.Demand, target Target, pools []vram.Pool) vram.Result {
	pools = slices.DeleteFunc(slices.Clone(pools), func(pool vram.Pool) bool {
		return target.Except != nil && slices.ContainsFunc(*target.Except, func(had kaiwo.Choice) bool { return vram.Covers(had, pool) })
	})
	demand.OneFlavor = target.Breadth == OneFlavor
	result := vram.Solve(demand, pools, c.Policy)
	if result.Refusal != nil || result.Choice == nil {
		return result
	}
	if c.Policy.IgnoreRoom {
		if c.Foreseen && demand.Request.AllowPartitions && target.Breadth <= SameCount {
			result.Choice = new(vram.Widen(demand, *result.Choice, pools, target.Breadth == EverySize))
		}
		return result
	}
	queue := c.Model.ByName[target.ClusterQueue]
	if result.Shortage != nil && queue != nil {
		result = c.preferPreempting(demand, pools, queue, c.priorityOf(target), result)
	} else if queue != nil {
		result = c.preferOwnQuota(demand, pools, queue, result)
	}
	// Where Kueue or the scheduler might take a larger size first, the choice stays narrow for as long as it has room.
	if target.Breadth <= SameCount && (result.Shortage != nil || queue != nil && risesInSize(pools, demand.Request, *result.Choice)) {
		result.Choice = new(vram.Widen(demand, *result.Choice, pools, target.Breadth == EverySize))
	}
	return result
}

// risesInSize says whether the pools with a choice's resource, which are in their queue's order, come smallest first and one size
// to a flavor.
func risesInSize(pools []vram.Pool, request vram.Request, choice kaiwo.Choice) bool {
	var last *vram.Pool
	for i := range pools {
		pool := &pools[i]
		if pool.Device.Resource != choice.Resource || !request.TakesKind(pool.Device.Kind) || pool.Barred != nil || pool.MixedFlavor != "" {
			continue
		}
		if last != nil && (pool.Device.GiB < last.Device.GiB || pool.Device.GiB > last.Device.GiB && pool.Flavor == last.Flavor) {
			return false
		}
		last = pool
	}
	return true
}
