package pools

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Node is a node with what is in use on it.
type Node struct {
	*records.Node

	// Flavor is the generated flavor that the node belongs to.
	Flavor string
	// Uses are what Kueue counts against the node, and Used is their sum.
	Uses []Use
	Used vram.Amounts
	// Reserved is the part of that which DaemonSets and static pods take. A node's what-if copies have it too.
	Reserved vram.Amounts

	pods []*records.Pod
}

// Use is a number of alike pods that take up part of a node.
type Use struct {
	// Run is the run ID of the KaiwoJob or KaiwoService that they belong to, if any.
	Run string
	// Pod is the namespace/name of the pod, if this is about a single one.
	Pod  string
	Pods int64
	// Requests are those of one pod.
	Requests vram.Amounts
	// Booked is set if this is Kueue's booking for an admitted Workload, whose pods may not exist yet.
	Booked bool
	// Leaving is set if the pods are on their way out.
	Leaving bool
}

// buildNodes counts use as Kueue's topology-aware scheduling does: the nodes that it has booked for admitted Workloads, and every
// pod that no such booking stands for.
func buildNodes(set *records.Set) map[string]*Node {
	nodes, byHostname := make(map[string]*Node, len(set.Nodes)), make(map[string]*Node, len(set.Nodes))
	for name, record := range set.Nodes {
		flavor := set.FlavorOf(record)
		if flavor == nil {
			continue
		}
		nodes[name] = &Node{Node: record, Flavor: flavor.Name}
		// A what-if copy of a node is filed under another key than its name, and nothing runs on it.
		if name == record.Name {
			byHostname[record.Labels[corev1.LabelHostname]] = nodes[name]
		}
	}
	for _, workload := range set.Workloads {
		if admission := workload.Admission; admission != nil {
			for _, booking := range admission.Nodes {
				if node := byHostname[booking.Hostname]; node != nil {
					node.add(Use{
						Run: set.RunOf(workload), Pod: workload.Pod(), Pods: booking.Pods,
						Requests: workload.PodSets[booking.PodSet].Requests, Booked: true, Leaving: admission.Leaving,
					})
				}
			}
		}
	}
	shared := sets.New[string]()
	for _, holders := range []map[string]*records.Pod{set.Pods, set.Claims} {
		for name, pod := range holders {
			if node := nodes[pod.Node]; node != nil {
				node.addPod(set, name, pod.Without(shared))
			}
		}
	}
	for _, node := range nodes {
		if original := nodes[node.Name]; original != nil {
			node.Reserved = original.Reserved
		}
	}
	return nodes
}

// countedByWorkload says whether a pod's use of its node is left to its Workload: either that has a booking which covers the pod, or
// Kueue has ended the booking and will admit other work while the pod terminates.
func countedByWorkload(set *records.Set, pod *records.Pod) bool {
	if pod.Workload == "" {
		return false
	}
	if workload := set.Workloads[pod.Workload]; workload != nil && workload.Admission != nil {
		return len(workload.Admission.Nodes) > 0
	}
	return pod.Terminating
}

func (n *Node) add(use Use) {
	if n.Used == nil {
		n.Used = vram.Amounts{}
	}
	n.Uses = append(n.Uses, use)
	use.AddTo(n.Used)
}

func (n *Node) addPod(set *records.Set, name string, pod *records.Pod) {
	n.pods = append(n.pods, pod)
	if !countedByWorkload(set, pod) {
		n.add(Use{Run: pod.Run, Pod: name, Pods: 1, Requests: pod.Requests, Leaving: pod.Terminating})
	}
	if !pod.Permanent || pod.Terminating {
		return
	}
	if n.Reserved == nil {
		n.Reserved = vram.Amounts{}
	}
	Use{Pods: 1, Requests: pod.Requests}.AddTo(n.Reserved)
}

// left is how much of a resource DaemonSets and static pods leave on the node.
func (n *Node) left(name corev1.ResourceName) int64 {
	return max(0, max(n.Allocatable[name], n.Extended[name])-n.Reserved[name])
}

// AddTo adds the pods' requests to a sum.
func (u Use) AddTo(sum vram.Amounts) {
	for name, amount := range u.Requests {
		sum[name] = vram.Sum(sum[name], records.Times(amount, u.Pods))
	}
}

// heldByPods sums a resource over the pods that are on the node, whatever Kueue has booked.
func (n *Node) heldByPods(name corev1.ResourceName) int64 {
	var held int64
	for _, pod := range n.pods {
		held = vram.Sum(held, pod.Requests[name])
	}
	return held
}
