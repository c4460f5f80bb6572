package model

import (
	"cmp"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxStandbys is for how many further choices the operator lets a job wait.
const maxStandbys = 3

// Picker is one way of choosing devices for a job.
type Picker struct {
	solve func(vram.Demand, []vram.Pool) vram.Result
	// pinned is set if a job waits for the size that won, and for no other.
	pinned bool
	// compare orders the slots of a job that several could serve at once, the better first.
	compare func(a, b slot) int
}

var (
	byRoom  = vram.Policy{DefaultVendor: vendor}
	byWaste = vram.Policy{DefaultVendor: vendor, IgnoreRoom: true}
)

// RoomFirst and LeastWaste are Kaiwo's two ways, and FirstFit is a baseline.
var (
	RoomFirst  = Picker{solve: solveBy(byRoom), compare: byMemory}
	LeastWaste = Picker{solve: solveBy(byWaste), pinned: true, compare: byMemory}
	FirstFit   = Picker{solve: solveFirstFit, compare: byQueueOrder}
)

func solveBy(ranking vram.Policy) func(vram.Demand, []vram.Pool) vram.Result {
	return func(demand vram.Demand, pools []vram.Pool) vram.Result { return vram.Solve(demand, pools, ranking) }
}

// solveFirstFit takes the first device size, in the queue's order, that has room, or else the first that fits.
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
func byMemory(a, b slot) int {
	return cmp.Or(cmp.Compare(a.count*a.layout.DeviceGiB(), b.count*b.layout.DeviceGiB()), cmp.Compare(a.count, b.count))
}

func byQueueOrder(a, b slot) int {
	return cmp.Compare(a.layout.DeviceGiB(), b.layout.DeviceGiB())
}

// choose returns the best choice among some pools, with every size of which the same count serves. As in the operator, a job that finds
// no room there turns to the pools that a policy could make, if they waste less. It returns the solver's refusal if there is no choice.
func (p Picker) choose(demand vram.Demand, present, possible []vram.Pool) (*kaiwo.Choice, *vram.Refusal) {
	result := p.solve(demand, present)
	if len(possible) > 0 && (result.Refusal != nil || result.Shortage != nil) {
		if foreseen := vram.Solve(demand, possible, byWaste); foreseen.Refusal == nil && vram.Outranks(foreseen, result, byWaste) {
			if !demand.Request.AllowPartitions {
				return foreseen.Choice, nil
			}
			result, present = foreseen, possible
		}
	}
	if result.Choice == nil || result.Refusal != nil {
		return nil, cmp.Or(result.Refusal, &vram.Refusal{Message: "No pool fits."})
	}
	if p.pinned {
		return result.Choice, nil
	}
	return new(vram.Widen(demand, *result.Choice, present, false)), nil
}

// except returns the pools that none of some choices admits.
func except(pools []vram.Pool, held []kaiwo.Choice) []vram.Pool {
	return slices.DeleteFunc(slices.Clone(pools), func(pool vram.Pool) bool {
		return slices.ContainsFunc(held, func(choice kaiwo.Choice) bool { return vram.Covers(choice, pool) })
	})
}
