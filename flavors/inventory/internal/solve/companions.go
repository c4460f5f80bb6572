package solve

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// A companion is a pod set without GPUs in a workload that has some, such as a Ray head. It is kept to one flavor, for two reasons.
//
// While the workload waits, Kueue tries the companion in one flavor after another, and starts over whenever that changes the Workload's
// status. This can go on for ever, and nothing behind it in the queue is tried meanwhile.
//
// And a companion that borrows makes the whole Workload a borrower, which others may preempt although its GPUs are the queue's own.

// berth says how well a flavor suits a companion. The lowest is the best.
type berth int

const (
	ownCPUNodes berth = iota
	// besideWorkers needs no room now, since the workload waits for that flavor anyway.
	besideWorkers
	ownGPUNodes
	borrowed
	noRoom
)

// solveCompanion solves a companion's demand, and adds the affinity for the flavor that suits it best. Without one that has room, it
// adds none and names no flavor.
func (c Cluster) solveCompanion(demand vram.Demand, target Target) vram.Result {
	queue := c.Model.ByName[target.ClusterQueue]
	var best string
	result := c.answer(demand, target, func(demand vram.Demand, all []vram.Pool) vram.Result {
		result := vram.Solve(demand, all, c.Policy)
		if result.Refusal == nil && queue != nil {
			stated := withDefaults(demand, result.WithoutGPUs.Defaults)
			best = c.viewFor(demand, target).bestFlavorFor(stated, all, queue, target.WorkersFlavor)
		}
		return result
	})
	result.WithoutGPUs.Flavors = nil
	if best != "" && result.Refusal == nil {
		anyPool := func(*pools.Pool) bool { return true }
		result.WithoutGPUs.Flavors = []string{best}
		result.WithoutGPUs.Affinity = excludeLosers(queue, result.WithoutGPUs.Flavors, corev1.ResourceCPU, anyPool, true)
	}
	return result
}

// bestFlavorFor returns the flavor with the best berth for a companion, and of those the one with the most room. It may return "".
func (v podView) bestFlavorFor(demand vram.Demand, all []vram.Pool, queue *queueing.Queue, workersFlavor string) string {
	best, bestBerth, mostRoom := "", noRoom, int64(0)
	for _, flavor := range queue.Flavors {
		own := poolsOf(all, flavor.Name)
		if len(own) == 0 || !slices.Contains(flavor.Covers, corev1.ResourceCPU) {
			continue
		}
		alone := vram.Solve(demand, own, v.Policy)
		if alone.Refusal != nil {
			continue
		}
		hasRoom := alone.Shortage == nil && v.hasNodeFor(demand.Host, flavor)
		unborrowed := hasRoom && vram.Solve(demand, v.withoutBorrowing(own, queue), v.Policy).Shortage == nil
		found := noRoom
		switch {
		case unborrowed && own[0].Device.Resource == "":
			found = ownCPUNodes
		case flavor.Name == workersFlavor:
			found = besideWorkers
		case unborrowed:
			found = ownGPUNodes
		case hasRoom:
			found = borrowed
		}
		if room := alone.Candidates[0].Room; found != noRoom && cmp.Or(cmp.Compare(found, bestBerth), cmp.Compare(mostRoom, room)) < 0 {
			best, bestBerth, mostRoom = flavor.Name, found, room
		}
	}
	return best
}

// hasNodeFor says whether a node of a flavor has these amounts free. The solver's room does not show what unqueued pods take of them.
func (v podView) hasNodeFor(need vram.Amounts, flavor *queueing.Flavor) bool {
	holds := func(node *pools.Node) bool {
		for name, amount := range need {
			if amount > 0 && node.Allocatable[name]-v.supply.Used(node, name) < amount {
				return false
			}
		}
		return node.InService && v.filter.Selects(node.Node)
	}
	for _, pool := range flavor.Pools {
		for _, group := range pool.Groups {
			if v.untolerated(group.Taints, pool, flavor, "") == nil && slices.ContainsFunc(group.Members, holds) {
				return true
			}
		}
	}
	return false
}

func poolsOf(all []vram.Pool, flavor string) []vram.Pool {
	return slices.DeleteFunc(slices.Clone(all), func(pool vram.Pool) bool { return pool.Flavor != flavor })
}

// withDefaults returns a demand that states the defaults which it was given.
func withDefaults(demand vram.Demand, defaults corev1.ResourceList) vram.Demand {
	demand.Host, demand.Unstated = added(demand.Host, vram.AmountsOf(defaults)), nil
	return demand
}

func added(a, b vram.Amounts) vram.Amounts {
	sum := vram.Amounts{}
	maps.Copy(sum, a)
	for name, amount := range b {
		sum[name] = vram.Sum(sum[name], amount)
	}
	return sum
}

// offerWorkersFlavor solves a workload's companions again, knowing its workers' flavor, if that holds them all together.
func offerWorkersFlavor(solver Solver, sets []PodSet, choices []*kaiwo.Choice, others []vram.WithoutGPUs) {
	workers, choice := sets[firstWithGPUs(sets)], choices[firstWithGPUs(sets)]
	isCompanion := func(set PodSet) bool { return set.Target.Companion }
	if choice == nil || len(choice.Flavors) == 0 || !slices.ContainsFunc(sets, isCompanion) {
		return
	}
	// Nothing says on which node they will be, so each worker must leave room for them.
	crowded := withDefaults(workers.Demand, choice.Defaults)
	for i, set := range sets {
		if isCompanion(set) {
			crowded.Host = added(crowded.Host, withDefaults(set.Demand, others[i].Defaults).Host)
		}
	}
	together := solver.Recheck(crowded, *choice, workers.Target)
	if together.Refusal != nil || len(together.Choice.Flavors) == 0 {
		return
	}
	for i, set := range sets {
		if isCompanion(set) {
			set.Target.WorkersFlavor = together.Choice.Flavors[0]
			others[i] = solver.Solve(set.Demand, set.Target).WithoutGPUs
		}
	}
}
