// Package records reduces each watched object to the few fields that a snapshot is built from.
//
// Each kind has a function that returns the object's record, or nil if the object does not matter. An update that leaves the record
// as it was, such as a node's heartbeat, causes no new snapshot. A record is never changed once it is made.
package records

import (
	nodev1 "k8s.io/api/node/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// Set holds the records of a cluster, each kind by name or by namespace/name.
type Set struct {
	Nodes      map[string]*Node
	Pods       map[string]*Pod
	Namespaces map[string]*Namespace
	// Claims are the ResourceClaims that hold GPUs. Each counts like a pod on its node.
	Claims map[string]*Pod

	LimitRanges    map[string]*LimitRange
	ResourceQuotas map[string]*ResourceQuota
	RuntimeClasses map[string]*nodev1.RuntimeClass
	PodPriorities  map[string]*PodPriorityClass
	// These are set if the classes could not be listed, so that one that a pod names may exist all the same.
	RuntimeClassesUnknown, PodPrioritiesUnknown bool

	Flavors     map[string]*Flavor
	Topologies  map[string]*KueueTopology
	Queues      map[string]*ClusterQueue
	Cohorts     map[string]*Cohort
	LocalQueues map[string]*LocalQueue
	Priorities  map[string]*PriorityClass
	Workloads   map[string]*Workload

	Policies map[string]*Policy

	// Kueue is what the settings say of Kueue's own configuration.
	Kueue settings.Kueue
}

// FlavorOf returns the flavor that Kaiwo generated for a node. It is nil if there is none, or if the node is nil.
func (s *Set) FlavorOf(node *Node) *Flavor {
	if node == nil {
		return nil
	}
	if flavor := s.Flavors[node.Labels[keys.NodePool]]; flavor != nil && flavor.Shape != nil {
		return flavor
	}
	return nil
}

// RunOf returns the run ID of the KaiwoJob or KaiwoService behind a Workload, if there is one.
// The Workload of a single pod does not copy the pod's labels, so its run ID is looked up on that pod.
func (s *Set) RunOf(workload *Workload) string {
	if workload.Run != "" || !workload.OwnedByPod {
		return workload.Run
	}
	if pod := s.Pods[workload.Namespace+"/"+workload.Owner]; pod != nil {
		return pod.Run
	}
	return ""
}
