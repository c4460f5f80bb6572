// Package pools sorts the nodes into the flavors that select them and the pools of devices that they offer, counts what is in use
// on each, and says whether a pod may run there.
package pools

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Cluster is the flavors of a cluster, with their nodes.
type Cluster struct {
	// Flavors has Kaiwo's and the admins' alike.
	Flavors map[string]*Flavor
	// Generated are those of Kaiwo's flavors that have nodes, in order of name.
	Generated []*Flavor
	// Nodes are those that belong to a generated flavor, by name.
	Nodes map[string]*Node
}

// Flavor is a ResourceFlavor with the nodes that it selects.
type Flavor struct {
	*records.Flavor

	// Levels are those of the flavor's topology, the widest first.
	Levels []string
	Nodes  []*Node
	Pools  []*Pool
	// Sources are the generated flavors that its nodes belong to. For a generated flavor, that is itself.
	Sources map[string]bool
}

// Pool is one type of device in one flavor. Its vram.Pool has only the fields that depend on neither the queue nor the pod.
type Pool struct {
	vram.Pool

	Groups []*Group
	// AdminLabels are the labels of the pool's nodes that some admin's flavor selects by.
	AdminLabels map[Label]bool
}

// Tolerations are those that a choice of the pool's devices adds to a pod.
func (p *Pool) Tolerations() []corev1.Toleration {
	return podspec.TolerationsOfAnyEffect(p.Device.Vendor, p.Device.Kind, p.MixedFlavor != "")
}

// CanGrow says whether the pool is elastic and lacks some of its nodes.
func (p *Pool) CanGrow() bool {
	return slices.ContainsFunc(p.Groups, func(group *Group) bool { return group.Summary.Coming })
}

// ElasticPool returns the declaration of a pool that an autoscaler grows, and nil for any other.
func (c *Cluster) ElasticPool(pool vram.Pool) *elastic.Pool {
	if pool.Elastic == nil {
		return nil
	}
	return c.Flavors[keys.ElasticPrefix+pool.Elastic.Name].Elastic
}

// Label is a node label with its value.
type Label struct {
	Key, Value string
}

// Build sorts the nodes of a set of records into flavors and pools.
func Build(set *records.Set) *Cluster {
	c := &Cluster{Flavors: make(map[string]*Flavor, len(set.Flavors)), Nodes: buildNodes(set)}
	members := map[string][]*Node{}
	for _, node := range c.Nodes {
		members[node.Flavor] = append(members[node.Flavor], node)
	}
	sources, adminKeys := slices.Sorted(maps.Keys(members)), adminLabelKeys(set)

	for name, record := range set.Flavors {
		flavor := &Flavor{Flavor: record, Sources: map[string]bool{}}
		c.Flavors[name] = flavor
		if topology := set.Topologies[string(ptr.Deref(record.Spec.TopologyName, ""))]; topology != nil {
			flavor.Levels = topology.Levels
		}
		if record.Shape != nil {
			flavor.add(record, members[name], adminKeys)
			continue
		}
		for _, source := range sources {
			selected := slices.DeleteFunc(slices.Clone(members[source]), func(node *Node) bool { return !flavor.Selects(node.Node) })
			flavor.add(set.Flavors[source], selected, adminKeys)
		}
	}
	for _, name := range sources {
		c.Generated = append(c.Generated, c.Flavors[name])
	}
	return c
}

// adminLabelKeys lists the node labels by which the admins' own flavors, and the elastic ones, select nodes.
func adminLabelKeys(set *records.Set) []string {
	var all []string
	for _, flavor := range set.Flavors {
		if flavor.Shape == nil || flavor.Elastic != nil {
			all = slices.AppendSeq(all, maps.Keys(flavor.Spec.NodeLabels))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Selects says whether a node has all of the flavor's labels. One that has yet to come may get labels that only its autoscaler knows.
func (f *Flavor) Selects(node *records.Node) bool {
	if node.Coming {
		return mayGetLabels(node, f.Spec.NodeLabels)
	}
	return labels.ValidatedSetSelector(f.Spec.NodeLabels).Matches(labels.Set(node.Labels))
}

// add takes in nodes of one generated flavor, the source. Their devices are read from that flavor and not from the nodes, so a
// device plugin that restarts changes nothing.
func (f *Flavor) add(source *records.Flavor, nodes []*Node, adminKeys []string) {
	if len(nodes) == 0 {
		return
	}
	f.Sources[source.Name], f.Nodes = true, append(f.Nodes, nodes...)
	byTaints, adminLabels := map[string][]*Node{}, map[Label]bool{}
	for _, node := range nodes {
		var taints string
		if len(node.Taints) > 0 || node.Coming {
			taints = fmt.Sprint(node.Taints, node.Coming)
		}
		byTaints[taints] = append(byTaints[taints], node)
		for _, key := range adminKeys {
			if value, found := node.Labels[key]; found {
				adminLabels[Label{key, value}] = true
			}
		}
	}

	deviceTypes, mixedFlavor := source.Shape.Devices, ""
	if len(deviceTypes) == 0 {
		deviceTypes = []inspect.Devices{{}}
	} else if len(deviceTypes) > 1 {
		mixedFlavor = source.Name
	}
	var gpus float64
	for _, devices := range deviceTypes {
		gpus += float64(devices.Count) / float64(max(devices.PerGPU, 1))
	}
	for i, devices := range deviceTypes {
		pool := f.poolOf(devices.Device, mixedFlavor, source.Elastic)
		maps.Copy(pool.AdminLabels, adminLabels)
		for _, taints := range slices.Sorted(maps.Keys(byTaints)) {
			group := newGroup(devices, gpus, byTaints[taints])
			group.Repeated = i > 0
			pool.Groups = append(pool.Groups, group)
		}
	}
}

// poolOf returns the flavor's pool of a device type, adding it if it is new.
// The nodes of an ElasticPool, which may be nil, are a pool by themselves.
func (f *Flavor) poolOf(device vram.Device, mixedFlavor string, declared *elastic.Pool) *Pool {
	for _, pool := range f.Pools {
		if pool.Device == device && pool.MixedFlavor == mixedFlavor && pool.Elastic == nil && declared == nil {
			return pool
		}
	}
	pool := &Pool{
		Pool:        vram.Pool{Flavor: f.Name, FlavorLabels: f.Spec.NodeLabels, Device: device, MixedFlavor: mixedFlavor},
		AdminLabels: map[Label]bool{},
	}
	if declared != nil {
		pool.Elastic = &vram.Elastic{Name: declared.Name, NodeLabels: declared.NodeLabels}
	}
	f.Pools = append(f.Pools, pool)
	return pool
}

// Total sums a resource over all the flavor's nodes, in service or not.
func (f *Flavor) Total(name corev1.ResourceName) int64 {
	var devices, other int64
	for _, pool := range f.Pools {
		for _, group := range pool.Groups {
			if group.Resource == name {
				devices += group.Summary.Count * group.Summary.Devices
			} else if !group.Repeated {
				other = vram.Sum(other, records.Times(group.Summary.Allocatable[name], group.Summary.Count))
			}
		}
	}
	return cmp.Or(devices, other)
}

// PoolsIn lists the pools of a flavor, the smallest devices first. If any of some nodes is in it, only their pools are listed.
func (c *Cluster) PoolsIn(flavor string, nodes []string) []vram.Pool {
	named := c.Flavors[flavor]
	if named == nil {
		return nil
	}
	sources := map[string]bool{}
	for _, name := range nodes {
		if node := c.Nodes[name]; node != nil && named.Selects(node.Node) {
			sources[node.Flavor] = true
		}
	}
	if len(sources) == 0 {
		sources = named.Sources
	}
	var pools []vram.Pool
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		for _, pool := range c.Flavors[source].Pools {
			pools = append(pools, pool.Pool)
		}
	}
	slices.SortStableFunc(pools, func(a, b vram.Pool) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) })
	return pools
}
