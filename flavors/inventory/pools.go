package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxDevices bounds a histogram, whatever a node claims to have.
const maxDevices = 1 << 16

// flavor is a ResourceFlavor, ours or an admin's, with the nodes that it selects.
type flavor struct {
	*flavorFacts

	// levels are those of its topology, the widest first.
	levels []string
	pools  []*pool
	// sources are the generated flavors that its nodes belong to.
	sources map[string]bool
}

type label struct {
	key, value string
}

// pool has the fields of vram.Pool that do not depend on the queue or the pod.
type pool struct {
	vram.Pool

	groups []*group
	// carried are the labels, of those that admins' flavors select by, that any of its nodes has.
	carried map[label]bool
}

// group is the nodes of a pool that have one shape and the same taints, so that
// a pod's tolerations are checked once for all of them.
type group struct {
	resource corev1.ResourceName
	devices  int64
	gpus     float64
	taints   []corev1.Taint
	members  []*node
	summary  vram.NodeGroup
	// asIs is the summary as a pod without constraints sees it.
	asIs []vram.NodeGroup
	// repeated is set on all but the first group of nodes with several device types.
	repeated bool
}

type node struct {
	*nodeFacts

	pods []*podFacts
	used vram.Amounts
}

func (n *node) add(pod *podFacts) {
	if n.pods = append(n.pods, pod); n.used == nil {
		n.used = vram.Amounts{}
	}
	for name, count := range pod.devices {
		n.used[name] = vram.Sum(n.used[name], count)
	}
}

// buildFlavors also returns the generated flavors that have nodes, by name.
func buildFlavors(f *facts) (all map[string]*flavor, generated []*flavor) {
	members := membersByFlavor(f)
	adminKeys := map[string]bool{}
	for _, facts := range f.flavors {
		for key := range facts.spec.NodeLabels {
			adminKeys[key] = adminKeys[key] || facts.shape == nil
		}
	}
	maps.DeleteFunc(adminKeys, func(_ string, used bool) bool { return !used })

	sources := slices.Sorted(maps.Keys(members))
	all = make(map[string]*flavor, len(f.flavors))
	for name, facts := range f.flavors {
		built := &flavor{flavorFacts: facts, sources: map[string]bool{}}
		all[name] = built
		if levels := f.topologies[string(ptr.Deref(facts.spec.TopologyName, ""))]; levels != nil {
			built.levels = *levels
		}
		if facts.shape != nil {
			built.add(facts, members[name], adminKeys)
			continue
		}
		selector := labels.SelectorFromValidatedSet(facts.spec.NodeLabels)
		for _, source := range sources {
			selected := slices.DeleteFunc(slices.Clone(members[source]), func(n *node) bool { return !selector.Matches(labels.Set(n.object.Labels)) })
			built.add(f.flavors[source], selected, adminKeys)
		}
	}
	for _, name := range sources {
		generated = append(generated, all[name])
	}
	return all, generated
}

func membersByFlavor(f *facts) map[string][]*node {
	nodes := make(map[string]*node, len(f.nodes))
	members := map[string][]*node{}
	for name, facts := range f.nodes {
		if own := f.flavorOf(facts); own != nil {
			nodes[name] = &node{nodeFacts: facts}
			members[own.name] = append(members[own.name], nodes[name])
		}
	}
	for _, holders := range []map[string]*podFacts{f.pods, f.claims} {
		for _, holder := range holders {
			if n := nodes[holder.node]; n != nil {
				n.add(holder)
			}
		}
	}
	return members
}

// add takes in nodes of one generated flavor. Their devices are read from that
// flavor and not from the nodes, so a restarting device plugin changes nothing.
func (f *flavor) add(source *flavorFacts, nodes []*node, adminKeys map[string]bool) {
	if len(nodes) == 0 {
		return
	}
	f.sources[source.name] = true
	byTaints, carried := map[string][]*node{}, map[label]bool{}
	for _, n := range nodes {
		var taints string
		if len(n.taints) > 0 {
			taints = fmt.Sprint(n.taints)
		}
		byTaints[taints] = append(byTaints[taints], n)
		for key := range adminKeys {
			if value, set := n.object.Labels[key]; set {
				carried[label{key, value}] = true
			}
		}
	}

	types, mixedFlavor := source.shape.Devices, ""
	if len(types) == 0 {
		types = []inspect.Devices{{}}
	} else if len(types) > 1 {
		mixedFlavor = source.name
	}
	var gpus float64
	for _, devices := range types {
		gpus += float64(devices.Count) / float64(max(devices.PerGPU, 1))
	}
	for i, devices := range types {
		p := f.pool(devices.Device, mixedFlavor)
		maps.Copy(p.carried, carried)
		for _, taints := range slices.Sorted(maps.Keys(byTaints)) {
			members := byTaints[taints]
			g := &group{resource: devices.Resource, devices: min(devices.Count, maxDevices), gpus: gpus, taints: members[0].taints, members: members, repeated: i > 0}
			g.summary = g.summarize(members)
			g.asIs = []vram.NodeGroup{g.summary}
			p.groups = append(p.groups, g)
		}
	}
}

// total sums a resource over all member nodes, in service or not. The flavor may be nil.
func (f *flavor) total(name corev1.ResourceName) int64 {
	if f == nil {
		return 0
	}
	var devices, other int64
	for _, p := range f.pools {
		for _, g := range p.groups {
			if g.resource == name {
				devices += g.summary.Count * g.devices
			} else if !g.repeated {
				other = vram.Sum(other, min(g.summary.Allocatable[name], vram.Unlimited/g.summary.Count)*g.summary.Count)
			}
		}
	}
	return cmp.Or(devices, other)
}

func (f *flavor) pool(device vram.Device, mixedFlavor string) *pool {
	for _, p := range f.pools {
		if p.Device == device && p.MixedFlavor == mixedFlavor {
			return p
		}
	}
	p := &pool{Pool: vram.Pool{Flavor: f.name, FlavorLabels: f.spec.NodeLabels, Device: device, MixedFlavor: mixedFlavor}, carried: map[label]bool{}}
	f.pools = append(f.pools, p)
	return p
}

// summarize takes the largest allocatable of the members, so that nothing that one of them holds is refused.
func (g *group) summarize(members []*node) vram.NodeGroup {
	summary := vram.NodeGroup{
		Count: int64(len(members)), Devices: g.devices, GPUs: g.gpus, Allocatable: vram.Amounts{},
		Usable: make([]int64, g.devices+1), Free: make([]int64, g.devices+1),
	}
	for _, n := range members {
		for _, amounts := range []vram.Amounts{n.allocatable, n.extended} {
			for name, amount := range amounts {
				summary.Allocatable[name] = max(summary.Allocatable[name], amount)
			}
		}
		if n.inService {
			healthy := min(n.allocatable[g.resource], g.devices)
			summary.Usable[healthy]++
			summary.Free[max(0, healthy-n.used[g.resource])]++
		}
	}
	return summary
}

// PoolStatus is the stock of one pool.
type PoolStatus struct {
	Flavor string
	Device vram.Device
	Nodes  int64
	// Total is what the hardware has, Usable what is in service, and Free what no pod holds of that.
	Total, Usable, Free int64
}

// Stock lists the pools of the generated flavors.
func (s *Snapshot) Stock() []PoolStatus {
	var stock []PoolStatus
	for _, f := range s.generated {
		for _, p := range f.pools {
			status := PoolStatus{Flavor: f.name, Device: p.Device}
			for _, g := range p.groups {
				status.Nodes += g.summary.Count
				status.Total += g.summary.Count * g.devices
				for devices := range g.devices + 1 {
					status.Usable += devices * g.summary.Usable[devices]
					status.Free += devices * g.summary.Free[devices]
				}
			}
			stock = append(stock, status)
		}
	}
	slices.SortStableFunc(stock, func(a, b PoolStatus) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) })
	return stock
}
