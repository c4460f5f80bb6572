package solve

import (
	"cmp"
	"math"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Solver answers for one set of alike pods.
type Solver interface {
	Solve(vram.Demand, Target) vram.Result
	Recheck(vram.Demand, kaiwo.Choice, Target) vram.Result
}

// PodSet is one of the sets of alike pods in a workload, such as a Ray worker group or its head.
type PodSet struct {
	Demand vram.Demand
	Target Target
}

// Solution is the answer for all pod sets of a workload.
type Solution struct {
	// Result is that of the first pod set with GPUs and those that share its choice, with the refusal or shortage of any pod set.
	vram.Result

	// ClusterQueue is the one in which it was solved. Only All fills it in.
	ClusterQueue string
	// Choices has an element for each pod set. It is nil if the set wants no GPUs, or is refused and has no choice to wait with.
	Choices []*kaiwo.Choice
	// OthersGet has an element for each pod set too, which says what the set gets if it wants no GPUs. Only All fills it in.
	OthersGet []vram.WithoutGPUs
	// OthersWait is set if no flavor has room for a companion. Only RecheckAll sets it.
	OthersWait bool
}

// All solves the pod sets of one workload. Those with the same request get the same choice if they can, since their pods work together.
func All(solver Solver, sets []PodSet) Solution {
	results, choices := make([]vram.Result, len(sets)), make([]*kaiwo.Choice, len(sets))
	var refusal *vram.Refusal
	others := make([]vram.WithoutGPUs, len(sets))
	for i, set := range sets {
		results[i] = solver.Solve(set.Demand, set.Target)
		choices[i], others[i], refusal = results[i].Choice, results[i].WithoutGPUs, cmp.Or(refusal, results[i].Refusal)
	}
	solution := Solution{
		Result: results[firstWithGPUs(sets)], ClusterQueue: sets[0].Target.ClusterQueue, Choices: choices, OthersGet: others,
	}
	solution.Refusal = refusal
	if len(sets) == 1 {
		return solution
	}
	if refusal == nil {
		sameRequest := func(a, b int) bool { return reflect.DeepEqual(sets[a].Demand.Request, sets[b].Demand.Request) }
		for _, alike := range groupAlike(sets, sameRequest) {
			if together, found := shareChoice(solver, sets, alike, choices); found && alike[0] == firstWithGPUs(sets) {
				together.Hint = solution.Hint
				solution.Result = together
			}
		}
		check := RecheckAll(solver, sets, choices)
		if check.Refusal != nil && moveOneAside(solver, sets, choices) {
			check = RecheckAll(solver, sets, choices)
			solution.Result = check.Result
			solution.Choice = choices[firstWithGPUs(sets)]
		}
		offerWorkersFlavor(solver, sets, choices, others)
		solution.Refusal, solution.Shortage = check.Refusal, check.Shortage
	}
	for i, set := range sets {
		if solution.Refusal != nil && set.Demand.Request.TotalBytes > 0 {
			choices[i] = nil
		}
	}
	return solution
}

// shareChoice looks for one choice that holds all of some alike pod sets, and if it finds one, writes it into their choices.
func shareChoice(solver Solver, sets []PodSet, alike []int, choices []*kaiwo.Choice) (together vram.Result, found bool) {
	all := combined(sets, alike)
	candidates := []*kaiwo.Choice{solver.Solve(all.Demand, all.Target).Choice}
	for _, i := range alike {
		candidates = append(candidates, choices[i])
	}
	for _, candidate := range candidates {
		if candidate == nil {
			continue
		}
		together = solver.Recheck(all.Demand, *candidate, all.Target)
		shared := map[int]*kaiwo.Choice{}
		for _, i := range alike {
			if own := solver.Recheck(sets[i].Demand, *candidate, sets[i].Target); own.Refusal == nil {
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

// moveOneAside serves pod sets that each fit, but not together. If it is enough that one of them takes other pools, it writes that into
// the choices, and says so.
func moveOneAside(solver Solver, sets []PodSet, choices []*kaiwo.Choice) bool {
	for i, set := range slices.Backward(sets) {
		if choices[i] == nil {
			continue
		}
		set.Target.Except = new(append(slices.Clone(ptr.Deref(set.Target.Except, nil)), *choices[i]))
		other, tried := solver.Solve(set.Demand, set.Target), slices.Clone(choices)
		if tried[i] = other.Choice; other.Refusal == nil && RecheckAll(solver, sets, tried).Refusal == nil {
			choices[i] = other.Choice
			return true
		}
	}
	return false
}

// RecheckAll says whether the choices made earlier, one for each pod set, still fit and have room.
func RecheckAll(solver Solver, sets []PodSet, choices []*kaiwo.Choice) Solution {
	solution := Solution{Choices: make([]*kaiwo.Choice, len(sets))}
	var refusal, shortage *vram.Refusal
	check := func(set PodSet, choice *kaiwo.Choice) (result vram.Result) {
		if choice == nil {
			result = solver.Solve(set.Demand, set.Target)
		} else {
			result = solver.Recheck(set.Demand, *choice, set.Target)
		}
		refusal, shortage = cmp.Or(refusal, result.Refusal), cmp.Or(shortage, result.Shortage)
		return result
	}
	for i, set := range sets {
		result := check(set, choices[i])
		solution.Choices[i] = result.Choice
		solution.OthersWait = solution.OthersWait || set.Target.Companion && len(result.WithoutGPUs.Flavors) == 0
		if i == firstWithGPUs(sets) {
			solution.Result = result
		}
	}
	sameDevices := func(a, b int) bool {
		return choices[a] != nil && choices[b] != nil && vram.SameDevices(*choices[a], *choices[b])
	}
	for _, alike := range groupAlike(sets, sameDevices) {
		check(combined(sets, alike), choices[alike[0]])
	}
	for i := range sets {
		if rivals := confinedTo(i, solution.Choices); slices.ContainsFunc(rivals, func(j int) bool { return !sameDevices(i, j) }) {
			check(combined(sets, rivals), choices[i])
		}
	}
	solution.Refusal, solution.Shortage = refusal, shortage
	return solution
}

// confinedTo returns the index of a pod set, and then those of the others that take as many GPUs and have only its flavors to take them
// from, although they say so in other words.
func confinedTo(i int, choices []*kaiwo.Choice) []int {
	own, indexes := choices[i], []int{i}
	if own == nil {
		return nil
	}
	for j, other := range choices {
		if j != i && other != nil && other.Resource == own.Resource && other.Count == own.Count && len(other.Flavors) > 0 &&
			!slices.ContainsFunc(other.Flavors, func(flavor string) bool { return !slices.Contains(own.Flavors, flavor) }) {
			indexes = append(indexes, j)
		}
	}
	return indexes
}

// combined returns one pod set that stands for several. It asks for their GPUs and no more, and not in one flavor, since Kueue picks
// a flavor for each pod set.
func combined(sets []PodSet, indexes []int) PodSet {
	first := sets[indexes[0]]
	all := PodSet{Demand: vram.Demand{Request: first.Demand.Request}, Target: first.Target}
	all.Target.Pod, all.Target.Topology = &corev1.PodSpec{}, records.Topology{}
	var replicas int64
	for _, i := range indexes {
		replicas += int64(sets[i].Demand.Replicas)
		all.Target.Pod.Tolerations = append(all.Target.Pod.Tolerations, sets[i].Target.Pod.Tolerations...)
	}
	all.Demand.Replicas = int32(min(replicas, math.MaxInt32))
	return all
}

// firstWithGPUs returns the index of the pod set that speaks for the workload, which is 0 if none wants GPUs.
func firstWithGPUs(sets []PodSet) int {
	return max(0, slices.IndexFunc(sets, func(set PodSet) bool { return set.Demand.Request.WantsGPUs() }))
}

// groupAlike returns the indexes of the pod sets with GPUs in groups of alike ones, leaving out groups of one.
func groupAlike(sets []PodSet, alike func(a, b int) bool) [][]int {
	var groups [][]int
	for i, set := range sets {
		if !set.Demand.Request.WantsGPUs() {
			continue
		}
		if g := slices.IndexFunc(groups, func(group []int) bool { return alike(group[0], i) }); g >= 0 {
			groups[g] = append(groups[g], i)
		} else {
			groups = append(groups, []int{i})
		}
	}
	return slices.DeleteFunc(groups, func(group []int) bool { return len(group) == 1 })
}
