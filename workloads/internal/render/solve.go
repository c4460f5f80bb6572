package render

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// route is a LocalQueue and the ClusterQueue behind it.
type route struct {
	local, cluster string
}

// Lane is one of the queues between which Kaiwo picks for a parent that names none. Kueue cannot have their flavors in one queue.
type Lane int

// The lanes. A parent that names its queue has only the first.
const (
	usualLane Lane = iota
	draLane
	elasticLane
)

// routeFor returns the queues that the child goes to in a lane.
func (d *Draft) routeFor(snapshot *inventory.Snapshot, lane Lane) route {
	if name := d.sideQueues[lane]; name != "" {
		return route{name, name}
	}
	behind, _ := snapshot.ClusterQueueOf(d.GetNamespace(), d.localQueue)
	return route{d.localQueue, cmp.Or(d.clusterQueue, behind)}
}

// laneOf returns the lane of a child with some choices. One without any has only its queue to go by, which may be unknown.
func (d *Draft) laneOf(choices []*kaiwo.Choice, queue string) Lane {
	switch {
	case slices.ContainsFunc(choices, func(choice *kaiwo.Choice) bool { return choice != nil && choice.DeviceClass != "" }):
		return draLane
	case slices.ContainsFunc(choices, vram.IsElastic), queue != "" && queue == d.sideQueues[elasticLane]:
		return elasticLane
	}
	return usualLane
}

// LaneOf returns the lane of an existing child.
func (d *Draft) LaneOf(current child.Child) Lane {
	return d.laneOf(child.Choices(current), current.Object().GetLabels()[keys.KueueQueue])
}

// QueueFor returns the ClusterQueue that the child goes to with these choices.
func (d *Draft) QueueFor(snapshot *inventory.Snapshot, choices []*kaiwo.Choice) string {
	return d.routeFor(snapshot, d.laneOf(choices, "")).cluster
}

// Solve finds the best choice for each pod set, in any of the lanes that the parent may take.
func (d *Draft) Solve(snapshot *inventory.Snapshot) inventory.Solution {
	best := d.SolveIn(snapshot, usualLane)
	// An admin who closes or stops the default queue does not mean its work to buy nodes.
	verdict := cmp.Or(best.Refusal, best.Shortage, &vram.Refusal{}).Reason
	mayBuy := verdict != inventory.QueueClosed && verdict != inventory.QueueStopped
	if d.Request.WantsGPUs() && snapshot.HasQueue(d.sideQueues[draLane]) {
		best = snapshot.Better(best, d.SolveIn(snapshot, draLane))
	}
	if mayBuy && snapshot.ElasticPoolCount() > 0 && snapshot.HasQueue(d.sideQueues[elasticLane]) {
		best = snapshot.Better(best, d.SolveIn(snapshot, elasticLane))
	}
	return best
}

// SolveOther finds the best choice among the pools that none of some choices admits.
func (d *Draft) SolveOther(snapshot *inventory.Snapshot, held []kaiwo.Choice) inventory.Solution {
	other := *d
	other.except = &held
	return other.Solve(snapshot)
}

// InPlace returns the draft for solving a Ray cluster that replaces a running one. Its head may go to any flavor, so that it can take the
// place of the old head.
func (d *Draft) InPlace() *Draft {
	other := *d
	other.inPlace = true
	return &other
}

// breadth says which pools the workers' choice admits. A gang waits for the others with standbys, or moves to them.
func (d *Draft) breadth() inventory.Breadth {
	switch {
	case !d.Child.Gang():
		return inventory.EverySize
	case len(d.Child.PodSets()) == 1:
		return inventory.SameCount
	case len(child.Workers(d.Child)) == 1:
		return inventory.OneFlavor
	}
	return inventory.OneSize
}

// SolveIn solves in one lane only.
func (d *Draft) SolveIn(snapshot *inventory.Snapshot, lane Lane) inventory.Solution {
	if d.total > 0 {
		return d.spreadTotal(snapshot, lane)
	}
	return solveOnOneVendor(snapshot, d.podSets(snapshot, lane))
}

// podSets returns the solver's input for each pod set of the child.
func (d *Draft) podSets(snapshot *inventory.Snapshot, lane Lane) []inventory.Part {
	queue := d.routeFor(snapshot, lane)
	usesGPUs := d.Request.WantsGPUs() || slices.ContainsFunc(d.Child.PodSets(), hasDevices)
	var sets []inventory.Part
	allPods := d.allPods()
	for _, set := range d.Child.PodSets() {
		request := d.requestOf(set)
		if request.WantsGPUs() && len(request.Models) == 0 {
			request.Vendor = cmp.Or(request.Vendor, d.ownVendor)
		}
		unstated := unstatedResources(&set.Template.Spec, d.mainContainer(set))
		pod := withZeroRequests(set.Template.Spec, d.mainContainer(set).Name, unstated)
		demand := expand.Demand(pod, request, set.Replicas, d.Child.Gang())
		demand.Unstated, demand.MinReplicas = unstated, set.MinReplicas
		sets = append(sets, inventory.Part{Demand: demand, Target: inventory.Target{
			Namespace: d.GetNamespace(), LocalQueue: queue.local, ClusterQueue: queue.cluster, PriorityClass: d.Spec.PriorityClass,
			Topology: inventory.TopologyOf(set.Template.Annotations), Pod: pod, OtherPods: allPods - int64(set.Replicas),
			Breadth: d.breadth(), Except: d.exceptFor(set),
			// A pod that is pinned to a node goes there.
			SpareGPUs: !usesGPUs && pod.NodeName == "",
			Companion: usesGPUs && !request.WantsGPUs() && !hasDevices(set) && pod.NodeName == "" && !d.inPlace,
		}})
	}
	return sets
}

func hasDevices(set child.PodSet) bool {
	devices, _ := podspec.Requests(&set.Template.Spec)
	return len(devices) > 0 || len(set.Template.Spec.ResourceClaims) > 0
}

func (d *Draft) exceptFor(set child.PodSet) *[]kaiwo.Choice {
	if set.Role != child.Worker {
		return nil
	}
	return d.except
}

// withZeroRequests returns a copy of a pod in which a container requests zero of the resources for which it will get a default.
// That keeps a LimitRange's own default from being counted as well.
func withZeroRequests(pod corev1.PodSpec, container string, names []corev1.ResourceName) *corev1.PodSpec {
	pod.Containers = slices.Clone(pod.Containers)
	own := &pod.Containers[slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == container })].Resources
	own.Requests = maps.Clone(own.Requests)
	for _, name := range names {
		set(&own.Requests, name, resource.Quantity{})
	}
	return &pod
}

// ChildRejected is the reason for a child that cannot run as it is.
const ChildRejected vram.Reason = "ChildRejected"

// Recheck says whether the choices of an existing child fit the draft's pods, and have room.
// If it has one set of workers, replicas is their number.
func (d *Draft) Recheck(snapshot *inventory.Snapshot, current child.Child, replicas int32) inventory.Solution {
	return recheck(snapshot, d.podSets(snapshot, d.LaneOf(current)), current, replicas)
}

// RecheckAsMade is Recheck for the child's own pods. Those have the defaults of the time when it was made, which may no longer fit.
func (d *Draft) RecheckAsMade(snapshot *inventory.Snapshot, current child.Child, replicas int32) inventory.Solution {
	sets, made := d.podSets(snapshot, d.LaneOf(current)), current.PodSets()
	for i := range min(len(sets), len(made)) {
		demand, target, pod := &sets[i].Demand, &sets[i].Target, made[i].Template.Spec
		demand.Host, demand.Unstated = expand.Demand(&pod, demand.Request, demand.Replicas, demand.Gang).Host, nil
		pod.NodeSelector = target.Pod.NodeSelector // Kueue adds a flavor's labels to an admitted child's.
		if demand.Request.WantsGPUs() {
			// The choice stands for the rest of the affinity, and is far quicker to check.
			pod.Affinity = target.Pod.Affinity
		}
		target.Pod, target.SpareGPUs = &pod, false
	}
	return recheck(snapshot, sets, current, replicas)
}

func recheck(snapshot *inventory.Snapshot, sets []inventory.Part, current child.Child, replicas int32) inventory.Solution {
	choices := child.Choices(current)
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
	sets := d.podSets(snapshot, usualLane)
	for i := range sets {
		pod := sets[i].Target.Pod
		read := podspec.OnlyResources(pod)
		read.NodeName, read.NodeSelector, read.Affinity, read.Tolerations = pod.NodeName, pod.NodeSelector, pod.Affinity, pod.Tolerations
		read.PriorityClassName, sets[i].Target.Pod = pod.PriorityClassName, &read
	}
	return parent.Hash(sets, d.total, d.Spec.GPUsPerReplica, d.sideQueues)
}
