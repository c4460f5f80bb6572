package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// vendor is that of every simulated GPU, since a request never crosses vendors.
const vendor = kaiwo.AMD

// shape is a node's hardware: its GPU model, the memory of one GPU, and the number of GPUs.
type shape struct {
	model        string
	gib, perNode int64
}

// flavor is all the nodes of one shape.
type flavor struct {
	shape

	nodes int64
}

// fleet is the simulated cluster. It lists flavors in the order of Kaiwo's generated queue: small devices first, then small nodes.
type fleet []flavor

func newFleet(nodes map[shape]int64) fleet {
	var f fleet
	for s, count := range nodes {
		f = append(f, flavor{s, count})
	}
	slices.SortFunc(f, func(a, b flavor) int {
		return cmp.Or(cmp.Compare(a.gib, b.gib), cmp.Compare(a.perNode, b.perNode), cmp.Compare(a.model, b.model))
	})
	return f
}

func (f fleet) gpus() (gpus int64) {
	for _, one := range f {
		gpus += one.nodes * one.perNode
	}
	return gpus
}

// flavorsFor returns the flavors on which the pod could have run as it was written.
func (f fleet) flavorsFor(p pod) fleet {
	return slices.DeleteFunc(slices.Clone(f), func(one flavor) bool {
		return one.perNode < p.gpus || len(p.models) > 0 && !slices.Contains(p.models, one.model)
	})
}

// draw returns the flavor of a random GPU.
func (f fleet) draw(random *rand.Rand) flavor {
	gpu := int64(random.Float64() * float64(f.gpus()))
	for i := 0; ; i++ {
		gpu -= f[i].nodes * f[i].perNode
		if gpu < 0 {
			return f[i]
		}
	}
}

// idlePools returns the solver's input for the idle fleet: one pool for each flavor, with no quota to limit it.
func (f fleet) idlePools() []vram.Pool {
	pools := make([]vram.Pool, len(f))
	for i, one := range f {
		idle := append(make([]int64, one.perNode), one.nodes)
		pools[i] = vram.Pool{
			Flavor: fmt.Sprintf("%s-%dx%dgi", one.model, one.perNode, one.gib),
			Device: vram.Device{
				Vendor: vendor, Model: one.model, Kind: kaiwo.Whole, Resource: inspect.ResourceOf(vendor), GiB: one.gib, PerGPU: 1,
			},
			Nodes: []vram.NodeGroup{
				{Count: one.nodes, Devices: one.perNode, GPUs: float64(one.perNode), Usable: idle, Free: slices.Clone(idle)},
			},
		}
	}
	return pools
}
