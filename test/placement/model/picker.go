package main

import (
	"cmp"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxStandbys is for how many further choices the operator lets a job wait.
const maxStandbys = 3

// policy is one way of choosing GPUs for a job.
type policy struct {
	name  string
	solve func(vram.Demand, []vram.Pool) vram.Result
	// pinned is set if a job waits for the size that won, and for no other.
	pinned bool
	// compare orders the slots of a job that several could serve at once, the better first.
	compare func(pools []vram.Pool, a, b slot) int
}

var (
	byRoom  = vram.Policy{DefaultVendor: vendor}
	byWaste = vram.Policy{DefaultVendor: vendor, IgnoreRoom: true}

	roomFirst  = policy{name: "RoomFirst", solve: solveBy(byRoom), compare: byMemory}
	leastWaste = policy{name: "LeastWaste, pinned", solve: solveBy(byWaste), pinned: true, compare: byMemory}
	firstFit   = policy{name: "First fit", solve: solveFirstFit, compare: byQueueOrder}

	policies = []policy{roomFirst, leastWaste, firstFit}
)

func solveBy(ranking vram.Policy) func(vram.Demand, []vram.Pool) vram.Result {
	return func(demand vram.Demand, pools []vram.Pool) vram.Result { return vram.Solve(demand, pools, ranking) }
}

// solveFirstFit is the baseline policy. It takes the first device size, in the queue's order, that has room, or else
// the first that fits.
func solveFirstFit(demand vram.Demand, pools []vram.Pool) vram.Result {
	var first vram.Result
	for len(pools) > 0 {
		alike := 1
		for alike < len(pools) && pools[alike].Device.GiB == pools[0].Device.GiB {
			alike++
		}
		result := vram.Solve(demand, pools[:alike], byRoom)
		if result.Refusal == nil && result.Shortage == nil {
			return result
		}
		if first.Choice == nil {
			first = result
		}
		pools = pools[alike:]
	}
	return first
}

// byMemory puts the least waste first, and then the fewest devices.
func byMemory(pools []vram.Pool, a, b slot) int {
	return cmp.Or(cmp.Compare(a.count*pools[a.pool].Device.GiB, b.count*pools[b.pool].Device.GiB), cmp.Compare(a.count, b.count))
}

func byQueueOrder(_ []vram.Pool, a, b slot) int {
	return cmp.Compare(a.pool, b.pool)
}

// choose returns the best choice among the pools that none of some choices admits, with every size of which the same count serves.
// It returns the solver's refusal if there is none.
func (p policy) choose(demand vram.Demand, pools []vram.Pool, held []kaiwo.Choice) (*kaiwo.Choice, *vram.Refusal) {
	pools = slices.DeleteFunc(slices.Clone(pools), func(pool vram.Pool) bool {
		return slices.ContainsFunc(held, func(choice kaiwo.Choice) bool { return vram.Covers(choice, pool) })
	})
	result := p.solve(demand, pools)
	if result.Choice == nil || p.pinned {
		return result.Choice, result.Refusal
	}
	return new(vram.Widen(demand, *result.Choice, pools, false)), nil
}
