// Package solve answers GPU demands for a real cluster. It shows the pure solver in vram the pools as one pod in one queue sees them,
// with the room that the model of Kueue leaves.
package solve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Why a queue takes no work.
const (
	QueueNotFound         vram.Reason = "QueueNotFound"
	QueueClosed           vram.Reason = "QueueClosed"
	QueueStopped          vram.Reason = "QueueStopped"
	PriorityClassNotFound vram.Reason = "PriorityClassNotFound"
)

// Target is where a demand's pods are sent.
type Target struct {
	Namespace string
	// Both queues are empty for pods that bypass Kueue.
	LocalQueue, ClusterQueue string
	PriorityClass            string
	Topology                 records.Topology
	// Pod is as the user wrote it. It gives the selector, affinity and tolerations, and is what the namespace's rules apply to.
	Pod *corev1.PodSpec
	// OtherPods counts the pods of the workload's other pod sets, with which these share a ResourceQuota.
	OtherPods int64
	// SpareGPUs asks, for a demand without GPUs, that its pods use GPU nodes only if no others could hold them.
	SpareGPUs bool
	// Companion asks, for a demand without GPUs in a workload that has some, that its pods be kept to one flavor.
	// WorkersFlavor is that of the pods with GPUs, if it could hold the companion too.
	Companion     bool
	WorkersFlavor string
	Breadth       Breadth
	// Except rules out the pools that these choices admit. It is a pointer so that Targets can be compared.
	Except *[]kaiwo.Choice
}

// Cluster is a cluster at one moment. It never changes, so any number of goroutines may use it.
type Cluster struct {
	Records *records.Set
	Rules   records.Rules
	Pools   *pools.Cluster
	Model   *queueing.Model
	Policy  vram.Policy
	// Foreseen is set if the Policy ignores room only because some pools have yet to be made. Work that takes either kind of device then
	// waits for the GPUs that there are, too.
	Foreseen bool

	supply queueing.Supply
	// summaries describe each group of nodes with that supply, as a pod without constraints on nodes sees it.
	summaries map[*pools.Group][]vram.NodeGroup
	reserved  []Reservation
}

// NewCluster does all the work that grows with the number of nodes and Workloads, so that solving does none of it.
func NewCluster(set *records.Set, policy vram.Policy) Cluster {
	rules := records.NewRules(set)
	set = rules.Applied().WithComingNodes()
	c := Cluster{Records: set, Rules: rules, Pools: pools.Build(set), Policy: policy, summaries: map[*pools.Group][]vram.NodeGroup{}}
	c.Model = queueing.New(set, c.Pools)
	c.supply = c.Model.Supply()
	for _, flavor := range c.Pools.Flavors {
		for _, pool := range flavor.Pools {
			for _, group := range pool.Groups {
				c.summaries[group] = []vram.NodeGroup{group.WithFree(c.supply.Used)}
			}
		}
	}
	return c
}

// Without returns the cluster as a KaiwoJob or KaiwoService sees it, in which its own pending Workloads take no room.
func (c Cluster) Without(run string) Cluster {
	c.supply = c.supply.Without(run)
	return c
}

// Solve finds the best choice among the pools that the target can reach.
func (c Cluster) Solve(demand vram.Demand, target Target) vram.Result {
	if target.SpareGPUs {
		return c.solveSparingGPUs(demand, target)
	}
	if target.Companion {
		return c.solveCompanion(demand, target)
	}
	queue := c.Model.ByName[target.ClusterQueue]
	var onlyWithRoom bool
	result := c.answer(demand, target, func(demand vram.Demand, pools []vram.Pool) vram.Result {
		result := c.keepToBestPools(demand, c.choose(demand, target, pools), pools)
		hasRoom := result.Choice != nil && result.Refusal == nil && result.Shortage == nil
		onlyWithRoom = hasRoom && demand.Gang && !c.Policy.IgnoreRoom && queue != nil && queue.AvoidsBorrowing()
		if onlyWithRoom {
			result.Choice.Flavors = c.flavorsWithRoom(demand, *result.Choice, pools)
		}
		return result
	})
	if queue != nil && result.Refusal == nil && result.Choice != nil {
		narrowChoice(result.Choice, queue, onlyWithRoom || target.Breadth >= OneSize)
	}
	return result
}

// flavorsWithRoom lists those of a choice's flavors in which a gang could start now.
func (c Cluster) flavorsWithRoom(demand vram.Demand, choice kaiwo.Choice, pools []vram.Pool) []string {
	return slices.DeleteFunc(slices.Clone(choice.Flavors), func(flavor string) bool {
		alone := vram.Recheck(demand, choice, poolsOf(pools, flavor), c.Policy)
		return alone.Refusal != nil || alone.Shortage != nil
	})
}

// Recheck says whether a choice that was made earlier still fits and has room.
func (c Cluster) Recheck(demand vram.Demand, choice kaiwo.Choice, target Target) vram.Result {
	return c.answer(demand, target, func(demand vram.Demand, pools []vram.Pool) vram.Result {
		return vram.Recheck(demand, choice, pools, c.Policy)
	})
}

// answer runs the solver on the pools that the target sees, and adds what is wrong with the target's queue or its pod.
func (c Cluster) answer(demand vram.Demand, target Target, solve func(vram.Demand, []vram.Pool) vram.Result) vram.Result {
	demand, target, brokenRule := c.underRules(demand, target)
	view := c.viewFor(demand, target)
	if view.topology.Required && target.ClusterQueue != "" {
		demand.Within = view.topology.Level
	}
	queue := c.Model.ByName[target.ClusterQueue]
	var refusal *vram.Refusal
	// Without nodes there is no default queue either, and the nodes are the thing to report.
	if target.ClusterQueue != "" && len(c.Pools.Generated) > 0 {
		refusal = c.refuse(queue, target)
	}
	var seen []vram.Pool
	if queue != nil && refusal == nil {
		seen = view.poolsIn(queue)
	} else {
		seen = view.allPools()
	}
	c.setAsideReserved(seen)

	result := solve(demand, seen)
	result.Refusal = c.blameRuntimeClass(result.Refusal, target)
	if result.Refusal == nil && brokenRule == nil {
		brokenRule = c.overQuota(demand, result.Choice, target.Namespace)
	}
	switch {
	case refusal != nil:
		result.Refusal, result.Shortage, result.Candidates = refusal, nil, nil
		if demand.Request.TotalBytes > 0 {
			result.Choice = nil
		}
	case brokenRule != nil:
		result.Refusal, result.Shortage = brokenRule, nil
	case queue != nil && result.Refusal == nil:
		inPools := cmp.Or(c.blamePassedOver(result, seen), blameEmptying(result, queue), view.blameTaint(result, queue))
		result.Shortage = c.shortageIn(queue, target, inPools)
	}
	return result
}

// refuse says why the target's queue, which may be nil, could never take its work.
func (c Cluster) refuse(queue *queueing.Queue, target Target) *vram.Refusal {
	behind, exists := c.Model.ClusterQueueOf(target.Namespace, target.LocalQueue)
	switch {
	case queue == nil:
		return refusalf(QueueNotFound, "There is no ClusterQueue %s; the cluster has %s.", target.ClusterQueue, someNames(c.Model.ByName))
	case behind != queue.Name:
		return refusalf(QueueClosed,
			"LocalQueue %s in namespace %s leads to ClusterQueue %s, not %s. Use that one, or have the LocalQueue removed.",
			target.LocalQueue, target.Namespace, behind, queue.Name)
	case target.PriorityClass != "" && c.Records.Priorities[target.PriorityClass] == nil:
		return refusalf(PriorityClassNotFound,
			"There is no WorkloadPriorityClass %s; the cluster has %s.", target.PriorityClass, someNames(c.Records.Priorities))
	case !c.Model.Admits(queue, target.Namespace):
		return refusalf(QueueClosed,
			"The namespaceSelector of ClusterQueue %s does not admit namespace %s. Use another queue, or ask an admin%s.",
			queue.Name, target.Namespace, wayIn(queue))
	case !exists && !c.Model.MakesLocalQueuesFor(queue):
		return refusalf(QueueClosed,
			"Namespace %s has no LocalQueue %s for ClusterQueue %s. Use another queue, or ask an admin to make one.",
			target.Namespace, target.LocalQueue, queue.Name)
	}
	return nil
}

// wayIn ends the advice to ask an admin, for a queue that admits the namespaces with Kaiwo's label.
func wayIn(queue *queueing.Queue) string {
	if selector := queue.Spec.NamespaceSelector; selector != nil && selector.MatchLabels[keys.DefaultQueue] == "true" {
		return " to label the namespace " + keys.DefaultQueue + "=true"
	}
	return ""
}

// shortageIn says why work would wait in a queue, given what the solver found lacking in the pools, if anything.
func (c Cluster) shortageIn(queue *queueing.Queue, target Target, inPools *vram.Refusal) *vram.Refusal {
	if stopped := c.Model.Stopped(queue, target.Namespace, target.LocalQueue); stopped != "" {
		return &vram.Refusal{Reason: QueueStopped, Message: stopped}
	}
	if inPools == nil && c.supply.Blocker(queue, c.priorityOf(target)) != nil {
		return refusalf(vram.Queued,
			"There is room for it, but ClusterQueue %s admits nothing until the work at its head has started.", queue.Name)
	}
	return inPools
}

// blameEmptying returns the shortage of work that has quota and lacks nodes, if a policy keeps it off one of them. Otherwise it is nil.
func blameEmptying(result vram.Result, queue *queueing.Queue) *vram.Refusal {
	lacksNodes := []vram.Reason{vram.NodesUnavailable, vram.GPUsInUse, vram.GPUsScattered}
	if result.Shortage == nil || result.Choice == nil || !slices.Contains(lacksNodes, result.Shortage.Reason) {
		return nil
	}
	for _, flavor := range queue.Flavors {
		for _, pool := range flavor.Pools {
			at := slices.IndexFunc(pool.Groups, func(group *pools.Group) bool { return group.Emptying != "" })
			if at >= 0 && vram.Covers(*result.Choice, pool.Pool) {
				return refusalf(vram.NodesUnavailable, "No node of %s has room for it. A PartitioningPolicy keeps new work off %s until "+
					"that has emptied, to give it another layout; `kaiwo partition status` says for whom.",
					pool.Flavor, pool.Groups[at].Emptying)
			}
		}
	}
	return nil
}

func refusalf(reason vram.Reason, format string, args ...any) *vram.Refusal {
	return &vram.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// someNames lists the first few names of some objects, for a message.
func someNames[T any](objects map[string]T) string {
	const shown = 10
	names := slices.Sorted(maps.Keys(objects))
	if len(names) == 0 {
		return "none"
	}
	if len(names) > shown {
		names = append(names[:shown], "…")
	}
	return strings.Join(names, ", ")
}
