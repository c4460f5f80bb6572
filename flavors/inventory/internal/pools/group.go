package pools

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxDevices caps the device count that a node reports, since a summary has a slice with an element for each count up to it.
const maxDevices = 1 << 16

// Group is the nodes of a pool that have the same hardware and taints. A pod's tolerations are checked once for the whole group,
// which is why solving costs the same on 5,000 nodes as on 50.
type Group struct {
	// Resource is the name of the pool's devices.
	Resource corev1.ResourceName
	Taints   []corev1.Taint
	Members  []*Node
	// Summary describes the members for the solver. It lacks their free devices, which WithFree adds.
	Summary vram.NodeGroup
	// Repeated is set if the members have several device types, and so are in an earlier pool of the flavor too.
	Repeated bool
	// Emptying names the first member off which a policy keeps new work, if there is one.
	Emptying string

	// unheld is the number of devices in service that no pod holds.
	unheld int64
}

func newGroup(devices inspect.Devices, gpus float64, members []*Node) *Group {
	g := &Group{
		Resource: devices.Resource, Taints: members[0].Taints,
		Summary: vram.NodeGroup{Devices: min(devices.Count, maxDevices), GPUs: gpus},
	}
	return g.Only(members)
}

// Only returns a group of some of the members. Its summary has the largest allocatable among them, so that nothing is refused that
// one of them could hold.
func (g *Group) Only(members []*Node) *Group {
	part := &Group{Resource: g.Resource, Taints: g.Taints, Members: members, Summary: vram.NodeGroup{
		Count: int64(len(members)), Devices: g.Summary.Devices, GPUs: g.Summary.GPUs, Coming: members[0].Coming,
		Allocatable: vram.Amounts{}, Usable: make([]int64, g.Summary.Devices+1),
	}}
	for _, node := range members {
		for _, amounts := range []vram.Amounts{node.Allocatable, node.Extended} {
			for name, amount := range amounts {
				part.Summary.Allocatable[name] = max(part.Summary.Allocatable[name], amount)
			}
		}
		if name := node.Name; node.Emptying && (part.Emptying == "" || name < part.Emptying) {
			part.Emptying = name
		}
		if node.InService {
			part.Summary.Usable[g.healthy(node)]++
		}
		if node.InService && !node.Coming {
			part.unheld += max(0, g.healthy(node)-node.heldByPods(g.Resource))
		}
	}
	part.Summary.MostLeft, part.Summary.LeastLeft = leftOn(members)
	return part
}

// leftOn returns the most and the least that DaemonSets and static pods leave on any of some nodes, of each resource that they take.
// The least passes over a node with under half of the most, so that one crowded node does not shrink the defaults on all others.
func leftOn(nodes []*Node) (most, least vram.Amounts) {
	most, least = vram.Amounts{}, vram.Amounts{}
	for _, node := range nodes {
		for name := range node.Reserved {
			most[name] = 0
		}
	}
	for name := range most {
		for _, node := range nodes {
			most[name] = max(most[name], node.left(name))
		}
		least[name] = most[name]
		for _, node := range nodes {
			if left := node.left(name); left >= most[name]/2 {
				least[name] = min(least[name], left)
			}
		}
	}
	return most, least
}

// healthy is how many of the group's devices a node offers as allocatable.
func (g *Group) healthy(node *Node) int64 {
	return min(node.Allocatable[g.Resource], g.Summary.Devices)
}

// WithFree completes the summary, given how much of a resource is used on a node.
func (g *Group) WithFree(used func(*Node, corev1.ResourceName) int64) vram.NodeGroup {
	summary := g.Summary
	summary.Free = make([]int64, summary.Devices+1)
	for _, node := range g.Members {
		if node.InService {
			summary.Free[max(0, g.healthy(node)-used(node, g.Resource))]++
		}
	}
	return summary
}

// Unheld is the number of devices in service that no pod holds.
func (g *Group) Unheld() int64 {
	return g.unheld
}

// Status counts the devices of one pool.
type Status struct {
	Flavor string
	Device vram.Device
	Nodes  int64
	// PerNode is how many devices a node has.
	PerNode int64
	// MaxNodes is set for an elastic pool. Its other figures are of the nodes that it has ready.
	MaxNodes int64
	// Total is what the hardware has, Usable what is in service, and Free what no pod holds of that.
	Total, Usable, Free int64
	// Tainted is what would be free too, but for a taint that work must tolerate by itself. Taint is one such.
	Tainted int64
	Taint   string
}

// Statuses lists the pools of the generated flavors, the smallest devices first.
func (c *Cluster) Statuses() []Status {
	var all []Status
	for _, flavor := range c.Generated {
		for _, pool := range flavor.Pools {
			status := Status{Flavor: flavor.Name, Device: pool.Device}
			if flavor.Elastic != nil {
				status.MaxNodes = flavor.Elastic.MaxNodes
			}
			for _, group := range pool.Groups {
				if status.PerNode = group.Summary.Devices; group.Summary.Coming {
					continue
				}
				status.Nodes += group.Summary.Count
				status.Total += group.Summary.Count * group.Summary.Devices
				if taint := NewPodFilter(&corev1.PodSpec{}).Untolerated(group.Taints, pool.Tolerations()...); taint == nil {
					status.Free += group.unheld
				} else if group.unheld > 0 {
					status.Tainted += group.unheld
					status.Taint = cmp.Or(status.Taint, taint.ToString())
				}
				for devices, nodes := range group.Summary.Usable {
					status.Usable += int64(devices) * nodes
				}
			}
			all = append(all, status)
		}
	}
	slices.SortStableFunc(all, func(a, b Status) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) })
	return all
}
