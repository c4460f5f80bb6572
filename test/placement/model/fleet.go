// Package model replays jobs on a simulated fleet. Kaiwo's own solver picks their devices and its own planner the layouts, while Kueue,
// the operator and the nodes are modelled.
package model

import (
	"cmp"
	"fmt"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// vendor is that of every simulated GPU, since a request never crosses vendors.
const vendor = kaiwo.AMD

var gpu = inspect.ResourceOf(vendor)

// Node is a node's hardware, and the layout in which it starts.
type Node struct {
	Model string
	// GiB is the memory of one whole GPU.
	GiB, GPUs int64
	// Cut is the number of partitions into which each GPU is cut. It is 1 for whole GPUs.
	Cut int64
}

// WithCut returns the node in another layout.
func (n Node) WithCut(cut int64) Node {
	n.Cut = cut
	return n
}

// DeviceGiB is the memory of one of the node's devices.
func (n Node) DeviceGiB() int64 {
	return n.GiB / n.Cut
}

// Devices is how many the node has.
func (n Node) Devices() int64 {
	return n.GPUs * n.Cut
}

// Device describes the node's devices as the solver takes them.
func (n Node) Device() vram.Device {
	device := vram.Device{Vendor: vendor, Model: n.Model, Kind: kaiwo.Whole, Resource: gpu, GiB: n.DeviceGiB(), PerGPU: n.Cut}
	if n.Cut > 1 {
		device.Kind = kaiwo.Partitioned
	}
	return device
}

// Fleet is the simulated nodes, in the order of their names.
type Fleet []Node

// GPUs counts the physical GPUs.
func (f Fleet) GPUs() (gpus int64) {
	for _, n := range f {
		gpus += n.GPUs
	}
	return gpus
}

// Layouts lists each sort of node as it is and with each of some cuts, in the order of Kaiwo's queue: small devices first, then
// small nodes.
func (f Fleet) Layouts(cuts ...int64) []Node {
	layouts := slices.Clone(f)
	for _, n := range f {
		for _, cut := range cuts {
			layouts = append(layouts, n.WithCut(cut))
		}
	}
	slices.SortFunc(layouts, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.DeviceGiB(), b.DeviceGiB()), cmp.Compare(a.Devices(), b.Devices()),
			cmp.Compare(a.Model, b.Model), cmp.Compare(a.Cut, b.Cut))
	})
	return slices.Compact(layouts)
}

// flavor is the nodes that have one layout.
type flavor struct {
	layout Node
	// pool is the solver's view, with no quota to limit it.
	pool vram.Pool
	// nodes are in the order of their names.
	nodes []*node
	// places describe such a node to the planner, by its number of free devices.
	places []*inventory.Place
}

func newFlavor(layout Node) *flavor {
	devices := layout.Devices()
	f := &flavor{layout: layout, pool: vram.Pool{
		Flavor: fmt.Sprintf("%s-%dx%dgi", layout.Model, devices, layout.DeviceGiB()), Device: layout.Device(),
		Nodes: []vram.NodeGroup{
			{Devices: devices, GPUs: float64(layout.GPUs), Usable: make([]int64, devices+1), Free: make([]int64, devices+1)},
		},
	}}
	for free := range devices + 1 {
		f.places = append(f.places, &inventory.Place{
			Flavor: f.pool.Flavor, Pools: []vram.Pool{{Device: f.pool.Device}}, Free: vram.Amounts{gpu: free}, InUse: devices - free,
		})
	}
	return f
}

// fits says whether a node in service has so many free devices.
func (f *flavor) fits(count int64) bool {
	histogram := f.pool.Nodes[0].Free
	return count < int64(len(histogram)) && slices.ContainsFunc(histogram[count:], func(nodes int64) bool { return nodes > 0 })
}

// fullest returns the node that Kueue picks for a pod: the first of those that hold the fewest such pods, and at least one.
func (f *flavor) fullest(count int64) (best *node) {
	for _, n := range f.nodes {
		if n.inService && n.free >= count && (best == nil || n.free/count < best.free/count) {
			best = n
		}
	}
	return best
}

// node is one simulated node.
type node struct {
	index  int
	flavor *flavor
	// free is the number of unused devices.
	free      int64
	inService bool
	runs      []*Run
	// idleSince is when its last job ended, and cooldownEnd when it may be changed again.
	idleSince, cooldownEnd Seconds
	// change is nil unless the node is emptying or being changed.
	change *change
}

// set changes the node's free devices and whether it is in service, and keeps its flavor's histograms in step.
func (n *node) set(free int64, inService bool) {
	group := &n.flavor.pool.Nodes[0]
	count := func(nodes int64) {
		if n.inService {
			group.Usable[group.Devices] += nodes
			group.Free[n.free] += nodes
		}
	}
	count(-1)
	n.free, n.inService = free, inService
	count(1)
}

// join moves a node that is out of service to a flavor, and puts it in service there.
func (n *node) join(to *flavor) {
	if from := n.flavor; from != nil {
		from.nodes = slices.DeleteFunc(from.nodes, func(other *node) bool { return other == n })
		from.pool.Nodes[0].Count--
	}
	at, _ := slices.BinarySearchFunc(to.nodes, n, func(a, b *node) int { return a.index - b.index })
	to.nodes, n.flavor = slices.Insert(to.nodes, at, n), to
	to.pool.Nodes[0].Count++
	n.set(to.layout.Devices(), true)
}
