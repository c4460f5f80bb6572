// Package inventory keeps a snapshot of the cluster's pools, queues and use, and solves demands against it.
//
// This package watches the cluster and is the way in for everything else. The work is done in its internal packages: records reduces
// objects to what matters, pools sorts the nodes, queueing models Kueue, solve answers demands, and whatif adds other GPU layouts.
package inventory

import (
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/whatif"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Snapshot is the cluster at one moment. It never changes, so any number of goroutines may read it.
type Snapshot struct {
	settings settings.Settings
	solver   whatif.Solver
	// blocked is set by WithBlocked.
	blocked []string
}

// NewSnapshot makes a snapshot of some objects, where nothing is watched. Only nodes that are labelled with a generated flavor count.
func NewSnapshot(s settings.Settings, objects Objects) *Snapshot {
	set := &records.Set{RuntimeClassesUnknown: objects.RuntimeClasses == nil, PodPrioritiesUnknown: objects.PodPriorities == nil}
	for _, kind := range kinds {
		kind.load(set, &objects)
	}
	return newSnapshot(s, policyOf(s), set)
}

func policyOf(s settings.Settings) vram.Policy {
	return vram.Policy{
		DefaultVendor: s.DefaultGPUVendor, Catalogue: inspect.New(s).Catalogue(), IgnoreRoom: s.VRAMPolicy == settings.LeastWaste,
	}
}

// newSnapshot does all the work that grows with the cluster, so that none is left for an admission request.
func newSnapshot(s settings.Settings, policy vram.Policy, set *records.Set) *Snapshot {
	configured := *set
	configured.Kueue = s.Kueue
	present := solve.NewCluster(&configured, policy)
	return &Snapshot{settings: s, solver: whatif.Solver{Present: present, Possible: whatif.NewPossible(s, present)}}
}

func (s *Snapshot) model() *queueing.Model {
	return s.solver.Present.Model
}

// Without returns the snapshot as the KaiwoJob or KaiwoService with a run ID sees it, so that it does not stand in its own way.
func (s *Snapshot) Without(run string) *Snapshot {
	view := *s
	view.solver.Present = s.solver.Present.Without(run)
	return &view
}

// Solve finds the best choice among the pools that the target can reach. Its cost grows with pools and not with nodes, unless the pod
// selects nodes itself.
func (s *Snapshot) Solve(demand vram.Demand, target Target) vram.Result {
	return s.solver.Solve(demand, target)
}

// Recheck says whether a choice that was made earlier still fits and has room.
func (s *Snapshot) Recheck(demand vram.Demand, choice kaiwo.Choice, target Target) vram.Result {
	return s.solver.Recheck(demand, choice, target)
}

// SolveAll solves the pod sets of one workload. Those with the same request get the same choice if they can.
func (s *Snapshot) SolveAll(parts []Part) Solution {
	return solve.All(s.solver, parts)
}

// RecheckAll says whether the choices made earlier, one for each pod set, still fit and have room.
func (s *Snapshot) RecheckAll(parts []Part, choices []*kaiwo.Choice) Solution {
	return solve.RecheckAll(s.solver, parts, choices)
}

// Better picks between the solutions of one workload in two queues, as the solver ranks pools. The first wins a tie.
// What it returns lists the candidates of both.
func (s *Snapshot) Better(first, second Solution) Solution {
	return solve.BetterQueue(first, second, s.solver.Present.Policy)
}

// Outranks says whether the first of two solutions for one workload is the better, as the solver ranks pools.
func (s *Snapshot) Outranks(first, second Solution) bool {
	return vram.Outranks(first.Result, second.Result, s.solver.Present.Policy)
}

// Catalogue has the known vendors and models.
func (s *Snapshot) Catalogue() vram.Catalogue {
	return s.solver.Present.Policy.Catalogue
}

// RulesOf returns what a namespace and the cluster add to a pod, and demand of it.
func (s *Snapshot) RulesOf(namespace string) podspec.Rules {
	return s.solver.Present.Rules.Of(namespace)
}

// Stock counts the devices in each pool of the generated flavors, the smallest devices first.
func (s *Snapshot) Stock() []PoolStatus {
	return s.solver.Present.Pools.Statuses()
}

// HasQueue says whether a ClusterQueue exists.
func (s *Snapshot) HasQueue(name string) bool {
	return s.model().ByName[name] != nil
}

// ClusterQueueOf returns the name of the ClusterQueue behind a LocalQueue, and whether that LocalQueue exists.
// One that does not is made on demand, for the ClusterQueue of the same name.
func (s *Snapshot) ClusterQueueOf(namespace, localQueue string) (name string, exists bool) {
	return s.model().ClusterQueueOf(namespace, localQueue)
}

// LocalQueueFor returns the LocalQueue through which a namespace reaches a ClusterQueue, which may have yet to be made.
func (s *Snapshot) LocalQueueFor(namespace, clusterQueue string) string {
	return s.model().LocalQueueFor(namespace, clusterQueue)
}

// LocalQueueOf returns the LocalQueue in which the KaiwoJob or KaiwoService with a run ID waits or runs, if it does.
func (s *Snapshot) LocalQueueOf(run string) string {
	for _, workload := range s.model().WorkloadsOf(run) {
		if !workload.Standby {
			return workload.LocalQueue
		}
	}
	return ""
}

// WouldStopQueue says whether a ClusterQueue would admit nothing more once it has come to a pod of a namespace.
func (s *Snapshot) WouldStopQueue(namespace, clusterQueue string, pod *corev1.PodSpec) bool {
	return s.solver.Present.WouldStopQueue(namespace, clusterQueue, pod)
}

// WouldGetNoFlavor says whether a ClusterQueue would never admit a pod of a namespace, because it requests nothing.
func (s *Snapshot) WouldGetNoFlavor(namespace, clusterQueue string, pod *corev1.PodSpec) bool {
	return s.solver.Present.WouldGetNoFlavor(namespace, clusterQueue, pod)
}

// QueueHolding returns the ClusterQueue in which the KaiwoJob or KaiwoService with a run ID holds quota, if it holds any.
func (s *Snapshot) QueueHolding(run string) string {
	for _, workload := range s.model().WorkloadsOf(run) {
		if workload.Admission != nil {
			return workload.Admission.ClusterQueue
		}
	}
	return ""
}

// Pending is a Kueue Workload that waits in a ClusterQueue.
type Pending struct {
	Namespace, Name string
	// Starts is set if Kueue will admit it without anything else having to end.
	Starts bool
}

// Line lists the Workloads that Kueue would try to admit through a ClusterQueue, in its order.
func (s *Snapshot) Line(clusterQueue string) []Pending {
	var line []Pending
	for _, pending := range s.model().Line(s.model().ByName[clusterQueue]) {
		line = append(line, Pending{Namespace: pending.Namespace, Name: pending.Name, Starts: s.model().Starts(pending)})
	}
	return line
}

// Victims picks, of the expendable run IDs, as few as would let a Workload start that waits for GPUs in a ClusterQueue, and that Kueue
// has tried and found no room for. Earlier ones are picked first. The ending runs count as gone already.
func (s *Snapshot) Victims(clusterQueue string, expendable, ending []string) []string {
	return s.model().Victims(s.model().ByName[clusterQueue], expendable, ending, s.blocked)
}

// AnyWaits says whether any Workload that Kueue would try waits for GPUs.
func (s *Snapshot) AnyWaits() bool {
	for _, pending := range s.model().Pending {
		if pending.WantsGPUs() {
			return true
		}
	}
	return false
}

// HasDemand says whether a policy has anything to go by: work that waits for GPUs, or running work that allows partitions.
func (s *Snapshot) HasDemand() bool {
	return whatif.HasDemand(s.solver.Present)
}

// Outlook returns the input of a policy's planner. It takes the nodes that are being given new layouts, and the layouts that idle nodes
// could be given.
func (s *Snapshot) Outlook(incoming, options []Prospect) Outlook {
	return whatif.NewPlannerInput(s.settings, s.solver.Present, incoming, options)
}
