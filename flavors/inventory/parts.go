package inventory

import (
	"cmp"
	"math"
	"reflect"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Part is one of the sets of alike pods in a workload, such as a Ray worker group or its head.
type Part struct {
	Demand vram.Demand
	Target Target
}

// Solution is the answer for all parts of a workload.
type Solution struct {
	// Result is that of the first part with GPUs and those that share its choice,
	// with the refusal or shortage of any part.
	vram.Result

	// Choices has an element for each part: nil if it wants no GPUs, or is refused and cannot wait.
	Choices []*kaiwo.Choice
}

// SolveAll gives parts with the same request the same choice where it can, since their pods work together.
func (s *Snapshot) SolveAll(parts []Part) Solution {
	results, choices := make([]vram.Result, len(parts)), make([]*kaiwo.Choice, len(parts))
	var refusal *vram.Refusal
	for i, part := range parts {
		results[i] = s.Solve(part.Demand, part.Target)
		choices[i], refusal = results[i].Choice, cmp.Or(refusal, results[i].Refusal)
	}
	solution := Solution{Result: results[lead(parts)], Choices: choices}
	if solution.Refusal = refusal; len(parts) == 1 {
		return solution
	}
	if refusal == nil {
		for _, alike := range sortParts(parts, func(a, b int) bool { return reflect.DeepEqual(parts[a].Demand.Request, parts[b].Demand.Request) }) {
			if together, agreed := s.agree(parts, alike, choices); agreed && alike[0] == lead(parts) {
				solution.Result = together
			}
		}
		check := s.RecheckAll(parts, choices)
		solution.Refusal, solution.Shortage = check.Refusal, check.Shortage
	}
	for i, part := range parts {
		if solution.Refusal != nil && part.Demand.Request.TotalBytes > 0 {
			choices[i] = nil
		}
	}
	return solution
}

// agree replaces the choices of alike parts with one that holds them all, if there is one.
func (s *Snapshot) agree(parts []Part, alike []int, choices []*kaiwo.Choice) (vram.Result, bool) {
	if len(alike) == 1 {
		return vram.Result{}, false
	}
	all := combined(parts, alike)
	candidates := []*kaiwo.Choice{s.Solve(all.Demand, all.Target).Choice}
	for _, i := range alike {
		candidates = append(candidates, choices[i])
	}
	for _, candidate := range candidates {
		if candidate == nil {
			continue
		}
		together, shared := s.Recheck(all.Demand, *candidate, all.Target), map[int]*kaiwo.Choice{}
		for _, i := range alike {
			if own := s.Recheck(parts[i].Demand, *candidate, parts[i].Target); own.Refusal == nil {
				own.Choice.Affinity, shared[i] = candidate.Affinity, own.Choice
			}
		}
		if together.Refusal == nil && len(shared) == len(alike) {
			for i, choice := range shared {
				choices[i] = choice
			}
			together.Choice.Affinity = candidate.Affinity
			return together, true
		}
	}
	return vram.Result{}, false
}

// RecheckAll says whether the choices made earlier, one for each part, still fit and have room.
func (s *Snapshot) RecheckAll(parts []Part, choices []*kaiwo.Choice) Solution {
	solution := Solution{Choices: make([]*kaiwo.Choice, len(parts))}
	var refusal, shortage *vram.Refusal
	check := func(part Part, choice *kaiwo.Choice) (result vram.Result) {
		if choice == nil {
			result = s.Solve(part.Demand, part.Target)
		} else {
			result = s.Recheck(part.Demand, *choice, part.Target)
		}
		refusal, shortage = cmp.Or(refusal, result.Refusal), cmp.Or(shortage, result.Shortage)
		return result
	}
	for i, part := range parts {
		result := check(part, choices[i])
		if solution.Choices[i] = result.Choice; i == lead(parts) {
			solution.Result = result
		}
	}
	for _, alike := range sortParts(parts, func(a, b int) bool {
		return choices[a] != nil && choices[b] != nil && vram.SameDevices(*choices[a], *choices[b])
	}) {
		if len(alike) > 1 {
			check(combined(parts, alike), choices[alike[0]])
		}
	}
	solution.Refusal, solution.Shortage = refusal, shortage
	return solution
}

// combined stands for several parts at once. It asks for their GPUs and no more, and
// not in one flavor, since Kueue picks a flavor for each part.
func combined(parts []Part, indexes []int) Part {
	first := parts[indexes[0]]
	all := Part{Demand: vram.Demand{Request: first.Demand.Request}, Target: first.Target}
	all.Target.Pod, all.Target.Topology = &corev1.PodSpec{}, Topology{}
	var replicas int64
	for _, i := range indexes {
		replicas += int64(parts[i].Demand.Replicas)
		all.Target.Pod.Tolerations = append(all.Target.Pod.Tolerations, parts[i].Target.Pod.Tolerations...)
	}
	all.Demand.Replicas = int32(min(replicas, math.MaxInt32))
	return all
}

func lead(parts []Part) int {
	for i, part := range parts {
		if part.Demand.Request.WantsGPUs() {
			return i
		}
	}
	return 0
}

// sortParts sorts the indexes of the parts with GPUs into sets of alike ones.
func sortParts(parts []Part, alike func(a, b int) bool) [][]int {
	var groups [][]int
next:
	for i, part := range parts {
		if !part.Demand.Request.WantsGPUs() {
			continue
		}
		for g := range groups {
			if alike(groups[g][0], i) {
				groups[g] = append(groups[g], i)
				continue next
			}
		}
		groups = append(groups, []int{i})
	}
	return groups
}
