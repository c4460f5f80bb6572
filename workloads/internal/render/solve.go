package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// route is a LocalQueue and the ClusterQueue behind it.
type route struct {
	local, cluster string
}

// routeFor returns the queues that the child goes to. A parent that names none goes to the DRA queue if its devices are claimed.
func (d *Draft) routeFor(snapshot *inventory.Snapshot, claimed bool) route {
	if claimed && d.draQueue != "" {
		return route{d.draQueue, d.draQueue}
	}
	behind, _ := snapshot.ClusterQueueOf(d.GetNamespace(), d.localQueue)
	return route{d.localQueue, cmp.Or(d.clusterQueue, behind)}
}

// QueueFor returns the ClusterQueue that the child goes to with these choices.
func (d *Draft) QueueFor(snapshot *inventory.Snapshot, choices []*kaiwo.Choice) string {
	return d.routeFor(snapshot, AnyClaimed(choices)).cluster
}

// AnyClaimed says whether any choice is of devices that are claimed through DRA.
func AnyClaimed(choices []*kaiwo.Choice) bool {
	return slices.ContainsFunc(choices, func(choice *kaiwo.Choice) bool { return choice != nil && choice.DeviceClass != "" })
}

// Solve finds the best choice for each pod set. It tries both the default and the DRA queue if the parent may go to either.
func (d *Draft) Solve(snapshot *inventory.Snapshot) inventory.Solution {
	usual := d.SolveIn(snapshot, false)
	if d.draQueue == "" || !d.Request.WantsGPUs() || !snapshot.HasQueue(d.draQueue) {
		return usual
	}
	return snapshot.Better(usual, d.SolveIn(snapshot, true))
}

// SolveIn solves in one queue only: the DRA queue if claimed is set and the parent names none, and else its own.
func (d *Draft) SolveIn(snapshot *inventory.Snapshot, claimed bool) inventory.Solution {
	if d.total > 0 {
		return d.spreadTotal(snapshot, claimed)
	}
	return snapshot.SolveAll(d.podSets(snapshot, claimed))
}

// podSets returns the solver's input for each pod set of the child.
func (d *Draft) podSets(snapshot *inventory.Snapshot, claimed bool) []inventory.Part {
	queue := d.routeFor(snapshot, claimed)
	var sets []inventory.Part
	for _, set := range d.Child.PodSets() {
		pod := &set.Template.Spec
		demand := expand.Demand(pod, d.requestOf(set), set.Replicas, d.Child.Gang())
		unstated := unstatedResources(pod, d.mainContainer(set))
		if demand.Request.WantsGPUs() {
			demand.Unstated = unstated
		} else {
			for _, name := range unstated {
				demand.Host[name] = vram.Sum(demand.Host[name], vram.AmountOf(name, withoutGPUs[name]))
			}
		}
		sets = append(sets, inventory.Part{Demand: demand, Target: inventory.Target{
			Namespace: d.GetNamespace(), LocalQueue: queue.local, ClusterQueue: queue.cluster, PriorityClass: d.Spec.PriorityClass,
			Topology: inventory.TopologyOf(set.Template.Annotations), Pod: pod,
		}})
	}
	return sets
}

// ChildRejected is the reason for a child that cannot run as it is.
const ChildRejected vram.Reason = "ChildRejected"

// Recheck says whether the choices of an existing child still fit and have room.
// If it has one set of workers, replicas is their number.
func (d *Draft) Recheck(snapshot *inventory.Snapshot, current child.Child, replicas int32) inventory.Solution {
	choices := child.Choices(current)
	sets := d.podSets(snapshot, AnyClaimed(choices))
	if len(sets) != len(choices) {
		refusal := &vram.Refusal{Reason: ChildRejected, Message: "Someone has changed the pod sets of its child."}
		return inventory.Solution{Result: vram.Result{Refusal: refusal}}
	}
	if len(child.Workers(current)) == 1 {
		sets[0].Demand.Replicas = replicas
	}
	return snapshot.RecheckAll(sets, choices)
}

// SolverInput returns a digest of all that solving reads of the draft. Drafts with the same digest get the same answers.
func (d *Draft) SolverInput(snapshot *inventory.Snapshot) string {
	sets := d.podSets(snapshot, false)
	for i := range sets {
		pod := sets[i].Target.Pod
		sets[i].Target.Pod = &corev1.PodSpec{
			NodeName: pod.NodeName, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations,
		}
	}
	return parent.Hash(sets, d.total, d.Spec.GPUsPerReplica, d.draQueue)
}
