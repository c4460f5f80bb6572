// Package whatif describes the cluster as it would be if some nodes had other GPU layouts. It adds those nodes to a copy of the
// records, with the flavors and queue entries that they would bring, so that what could be is solved by the same code as what is.
package whatif

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// NodeLayout is a node with the devices that it would have in some layout.
type NodeLayout struct {
	Node    string
	Devices []inspect.Devices
}

// builder adds nodes in other layouts to a copy of a cluster's records.
type builder struct {
	*records.Set

	settings settings.Settings
	// joined remembers, for the nodes of each flavor, which flavor they would join with which devices.
	joined map[*records.Flavor][]joining
}

// joining is the flavor that a node would join if it had these devices.
type joining struct {
	devices []inspect.Devices
	flavor  *records.Flavor
}

func newBuilder(s settings.Settings, present *records.Set) *builder {
	set := *present
	set.Nodes, set.Flavors, set.Queues = maps.Clone(set.Nodes), maps.Clone(set.Flavors), maps.Clone(set.Queues)
	return &builder{Set: &set, settings: s, joined: map[*records.Flavor][]joining{}}
}

// addNode adds a copy of a node in another layout, and returns it. The copy is out of service, so it fits work and has no room for it.
// If the node has that layout already, or has no flavor, addNode returns the node as it is, which is nil for an unknown one.
func (b *builder) addNode(layout NodeLayout) *records.Node {
	present := b.Nodes[layout.Node]
	from := b.FlavorOf(present)
	if from == nil || slices.Equal(from.Shape.Devices, layout.Devices) {
		return present
	}
	flavor := b.flavorFor(from, layout.Devices)
	labels := maps.Clone(present.Labels)
	maps.Copy(labels, flavor.Spec.NodeLabels)
	changed := &records.Node{
		Name: layout.Node, Labels: labels,
		Taints: present.Taints, Allocatable: maps.Clone(present.Allocatable),
	}
	for _, devices := range from.Shape.Devices {
		delete(changed.Allocatable, devices.Resource)
	}
	for _, devices := range layout.Devices {
		changed.Allocatable[devices.Resource] = devices.Count
	}
	b.Nodes[layout.Node+"/"+flavor.Name] = changed
	return changed
}

// flavorFor returns the flavor that a node of the flavor from would join if it had these devices. It adds the flavor if it is new, and
// lists it in the queues whose quota follows the nodes.
func (b *builder) flavorFor(from *records.Flavor, devices []inspect.Devices) *records.Flavor {
	for _, known := range b.joined[from] {
		if slices.Equal(known.devices, devices) {
			return known.flavor
		}
	}
	shape := inspect.Shape{CPU: from.Shape.CPU, Memory: from.Shape.Memory, Devices: devices, Labels: from.Shape.Labels}
	flavor := b.oldestMatch(shape)
	if flavor == nil {
		taken := make(map[string]*inspect.Shape, len(b.Flavors))
		for name := range b.Flavors {
			taken[name] = nil
		}
		name, spec := flavors.Foresee(b.settings, shape, taken)
		spec.TopologyName = from.Spec.TopologyName
		flavor = &records.Flavor{Name: name, Spec: spec, Shape: &shape}
		b.Flavors[name] = flavor
	}
	for name, queue := range b.Queues {
		if name != flavors.DRAQueue(b.settings) && name != flavors.ElasticQueue(b.settings) {
			b.Queues[name] = withFlavor(queue, flavor.Name, devices)
		}
	}
	b.joined[from] = append(b.joined[from], joining{devices, flavor})
	return flavor
}

// oldestMatch returns the flavor that the flavor controller would put a node of this shape in, or nil if it would make a new one.
func (b *builder) oldestMatch(shape inspect.Shape) *records.Flavor {
	byAge := func(a, b *records.Flavor) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	}
	for _, flavor := range slices.SortedFunc(maps.Values(b.Flavors), byAge) {
		if flavor.Elastic != nil {
			continue
		}
		// Given one flavor, Foresee returns its name only if the shape matches it.
		if name, _ := flavors.Foresee(b.settings, shape, map[string]*inspect.Shape{flavor.Name: flavor.Shape}); name == flavor.Name {
			return flavor
		}
	}
	return nil
}

// withFlavor returns the queue with an entry for the flavor, if its quota follows the nodes and would cover that flavor.
func withFlavor(queue *records.ClusterQueue, flavor string, devices []inspect.Devices) *records.ClusterQueue {
	if !queue.Generated && (queue.Terms == nil || !queue.Terms.Share.Covers(flavor)) {
		return queue
	}
	changed := *queue
	changed.Spec = *queue.Spec.DeepCopy()
	if len(changed.Spec.ResourceGroups) == 0 {
		changed.Spec.ResourceGroups = []kueue.ResourceGroup{
			{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}},
		}
	}
	group := &changed.Spec.ResourceGroups[0]
	for _, d := range devices {
		if !slices.Contains(group.CoveredResources, d.Resource) {
			group.CoveredResources = append(group.CoveredResources, d.Resource)
		}
	}
	if !slices.ContainsFunc(group.Flavors, func(entry kueue.FlavorQuotas) bool { return string(entry.Name) == flavor }) {
		entry := kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(flavor)}
		for _, name := range group.CoveredResources {
			entry.Resources = append(entry.Resources, kueue.ResourceQuota{Name: name})
		}
		group.Flavors = append(group.Flavors, entry)
	}
	return &changed
}
