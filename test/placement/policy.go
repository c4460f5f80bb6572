package main

import "github.com/kaiwo-scheduling/kaiwo/vram"

// maxMoves is how often the operator may switch a waiting job to another choice of GPUs.
const maxMoves = 3

// policy is one way of choosing GPUs for a job.
type policy struct {
	name  string
	solve func(vram.Demand, []vram.Pool) vram.Result
	// moves is how often a waiting job may be switched to another choice.
	moves int
}

var (
	byRoom  = vram.Policy{DefaultVendor: vendor}
	byWaste = vram.Policy{DefaultVendor: vendor, IgnoreRoom: true}

	roomFirst  = policy{"RoomFirst", func(d vram.Demand, pools []vram.Pool) vram.Result { return vram.Solve(d, pools, byRoom) }, maxMoves}
	leastWaste = policy{
		"LeastWaste, pinned", func(d vram.Demand, pools []vram.Pool) vram.Result { return vram.Solve(d, pools, byWaste) }, 0,
	}
	firstFit = policy{"First fit", solveFirstFit, maxMoves}

	policies = []policy{roomFirst, leastWaste, firstFit}
)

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
		if hasRoom(result) {
			return result
		}
		if first.Choice == nil {
			first = result
		}
		pools = pools[alike:]
	}
	return first
}

func hasRoom(result vram.Result) bool {
	return result.Refusal == nil && result.Shortage == nil
}
