package workloads

import (
	"cmp"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

// route is a LocalQueue and the ClusterQueue behind it.
type route struct {
	local, cluster string
}

// routeFor sends a workload that names no queue to the one that holds its devices.
func (d *draft) routeFor(snapshot *inventory.Snapshot, claimed bool) route {
	if claimed && d.draQueue != "" {
		return route{d.draQueue, d.draQueue}
	}
	behind, _ := snapshot.ClusterQueueOf(d.GetNamespace(), d.localQueue)
	return route{d.localQueue, cmp.Or(d.clusterQueue, behind)}
}

func anyClaimed(choices []*kaiwo.Choice) bool {
	return slices.ContainsFunc(choices, func(choice *kaiwo.Choice) bool { return choice != nil && choice.DeviceClass != "" })
}

// solve tries both queues, if the workload may go to either.
func (d *draft) solve(snapshot *inventory.Snapshot) inventory.Solution {
	usual := d.solveIn(snapshot, false)
	if d.draQueue == "" || !d.request.WantsGPUs() || !snapshot.HasQueue(d.draQueue) {
		return usual
	}
	return snapshot.Better(usual, d.solveIn(snapshot, true))
}

func (d *draft) solveIn(snapshot *inventory.Snapshot, claimed bool) inventory.Solution {
	if d.total > 0 {
		return d.spreadTotal(snapshot, claimed)
	}
	return snapshot.SolveAll(d.parts(snapshot, claimed))
}
