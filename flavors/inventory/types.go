package inventory

import (
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/whatif"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// The arguments and results of solving. Their fields are described where they are declared.
type (
	// Target is where a demand's pods are sent: their namespace, queue, priority class and topology, and the pod's own constraints.
	Target = solve.Target
	// Topology asks that the pods of a gang run close together.
	Topology = records.Topology
	// Part is one pod set of a workload, such as a Ray worker group or its head: a demand and its target.
	Part = solve.PodSet
	// Solution is the answer for all pod sets of a workload.
	Solution = solve.Solution
	// PoolStatus counts the devices of one pool.
	PoolStatus = pools.Status
)

// The input of a policy's planner.
type (
	// Outlook is all of that input: the nodes, the layouts that they could have, the pending work and the quota.
	Outlook = whatif.PlannerInput
	// Prospect is a node with the devices that it would have in some layout.
	Prospect = whatif.NodeLayout
	// Place is a node in one layout, with its free devices.
	Place = whatif.Place
	// Allowance is quota that work must fit into.
	Allowance = whatif.Allowance
	// Waiting is a pending Workload that wants GPUs.
	Waiting = whatif.Waiting
	// PodSet is the alike pods of such a Workload.
	PodSet = whatif.PodSet
	// Running is alike pods that allow partitions and have started.
	Running = whatif.Running
)

// Why a queue takes no work.
const (
	QueueNotFound         = solve.QueueNotFound
	QueueClosed           = solve.QueueClosed
	QueueStopped          = solve.QueueStopped
	PriorityClassNotFound = solve.PriorityClassNotFound
)

// ZeroRequests is the refusal of a pod that would stop its queue.
const ZeroRequests = solve.ZeroRequests

// WaitingForPartitioning is the shortage of a choice that only a policy can make room for.
const WaitingForPartitioning = whatif.WaitingForPartitioning

// TopologyOf reads Kueue's topology annotations on a pod template.
func TopologyOf(annotations map[string]string) Topology {
	if level := annotations[kueue.PodSetRequiredTopologyAnnotation]; level != "" {
		return Topology{Level: level, Required: true}
	}
	return Topology{Level: annotations[kueue.PodSetPreferredTopologyAnnotation]}
}

// Strip is a transform for a cache. It drops what no controller reads, which is most of a Node, a Pod and a Workload.
// Those must therefore be patched, and never updated.
func Strip(object any) (any, error) {
	records.Strip(object)
	return object, nil
}

// StripAndShare is Strip for a cache, whose objects nobody changes. Alike Pods and Nodes then share their requests and capacity in memory.
func StripAndShare(object any) (any, error) {
	records.Strip(object)
	records.Share(object)
	return object, nil
}

// Requests is podspec.Requests.
func Requests(spec *corev1.PodSpec) (devices, host corev1.ResourceList) {
	return podspec.Requests(spec)
}

// Claimed is podspec.Claimed.
func Claimed(claim corev1.PodResourceClaim) (name corev1.ResourceName, count int64) {
	return podspec.Claimed(claim)
}
