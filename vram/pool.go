package vram

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Pool is one type of device in one flavor, as one pod sees it.
type Pool struct {
	Flavor string
	// FlavorLabels are the flavor's node labels.
	FlavorLabels map[string]string
	// Device is zero for nodes without GPUs.
	Device Device
	// MixedFlavor is set if the nodes have several device types. Their labels
	// then describe none of them, so affinity names this flavor.
	MixedFlavor string
	// Elastic is set if an autoscaler grows the pool.
	Elastic *Elastic
	// Nodes are those that the pod may use, whether they are usable just now or not.
	Nodes []NodeGroup
	// Barred says why the pod may use no node of the pool.
	Barred *Refusal
	// Quota is the flavor's, for each resource that the queue covers.
	Quota map[corev1.ResourceName]Quota
	// Waiting is the number of free devices that pending work has claimed.
	Waiting int64
}

// NodeGroup is a set of alike nodes.
type NodeGroup struct {
	Count int64
	// Coming is set if the nodes do not exist yet, and an autoscaler would add them.
	Coming bool
	// Domain is where the nodes stand, if the demand must keep within one.
	Domain string
	// Devices is how many of the pool's devices each node has.
	Devices int64
	// GPUs is how many whole GPUs each node's devices amount to, over all its pools.
	GPUs        float64
	Allocatable Amounts
	// MostLeft and LeastLeft are what DaemonSets and static pods leave of that, on the best and the worst of the nodes.
	// For a resource that they lack, all of it is left.
	MostLeft, LeastLeft Amounts
	// Usable and Free are histograms: element n is the number of nodes that are
	// in service and have n healthy, or n unused, devices.
	Usable, Free []int64
}

func (g NodeGroup) mostLeft(name corev1.ResourceName) int64 {
	if left, found := g.MostLeft[name]; found {
		return left
	}
	return g.Allocatable[name]
}

func (g NodeGroup) leastLeft(name corev1.ResourceName) int64 {
	if left, found := g.LeastLeft[name]; found {
		return left
	}
	return g.Allocatable[name]
}

// Quota is what a queue can grant of one resource in one flavor, borrowing included.
type Quota struct {
	// Limit is the most that it could ever grant, and Free what it can now.
	Limit, Free int64
}

// FreeDevices counts the unused devices on nodes that are in service.
func (p Pool) FreeDevices() int64 {
	var free int64
	for _, group := range p.Nodes {
		free += fitting(group.Free, 1, Unlimited)
	}
	return free
}

// fitting counts the replicas of count devices that fit the nodes of a histogram, at most perNode on each.
func fitting(histogram []int64, count, perNode int64) int64 {
	var replicas int64
	for devices, nodes := range histogram {
		if count == 0 {
			replicas += nodes * perNode
		} else {
			replicas += nodes * min(int64(devices)/count, perNode)
		}
	}
	return replicas
}

// label returns the value of a descriptive label on the pool's nodes.
func (p Pool) label(key string) (value string, known bool) {
	switch key {
	case keys.NodePool:
		return p.MixedFlavor, true
	case keys.NodeVendor:
		return string(p.Device.Vendor), true
	case keys.NodeModel:
		return p.Device.Model, true
	case keys.NodeVRAM:
		return cmp.Or(p.Device.size(), keys.Unknown), true
	case keys.NodePartitioned:
		return p.is(kaiwo.Partitioned), true
	case keys.NodeShared:
		return p.is(kaiwo.Shared), true
	}
	return "", false
}

func (p Pool) is(kind kaiwo.DeviceKind) string {
	if p.MixedFlavor != "" {
		return keys.Mixed
	}
	return strconv.FormatBool(p.Device.Kind == kind)
}

// Covers says whether a pod that was expanded to the choice could get the pool's devices.
func Covers(choice kaiwo.Choice, pool Pool) bool {
	if choice.Resource != pool.Device.Resource {
		return false
	}
	for _, requirement := range choice.Affinity {
		if pool.keepsOff(requirement) {
			return false
		}
		if requirement.Operator == corev1.NodeSelectorOpNotIn {
			if value, set := pool.FlavorLabels[requirement.Key]; set && slices.Contains(requirement.Values, value) {
				return false
			}
		} else if value, known := pool.label(requirement.Key); known && !slices.Contains(requirement.Values, value) {
			return false
		}
	}
	return true
}

// Claim sets free devices aside for replicas that wait with a choice, filling the
// pools in order as Kueue would. A replica that no node could take now claims
// nothing, or it would keep smaller work off devices that it cannot use.
func Claim(pools []Pool, choice kaiwo.Choice, replicas int64) {
	count := int64(max(choice.Count, 1))
	for i := range pools {
		pool := &pools[i]
		if !Covers(choice, *pool) {
			continue
		}
		var fit int64
		for _, group := range pool.Nodes {
			fit += fitting(group.Free, count, Unlimited)
		}
		taken := max(0, min(replicas, fit, (pool.FreeDevices()-pool.Waiting)/count))
		pool.Waiting += taken * count
		replicas -= taken
	}
}
