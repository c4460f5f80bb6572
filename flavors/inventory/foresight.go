package inventory

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Prospect is a node with devices that it has yet to be given.
type Prospect struct {
	Node    string
	Devices []inspect.Devices
}

// foresight is a copy of the facts to which nodes are added a second time, in another layout, with the flavors and
// the queues' entries that they would bring. So what could be is solved by the same code as what is.
type foresight struct {
	*facts
	settings settings.Settings
	shapes   map[string]*inspect.Shape
	// joined has the flavor that the nodes of another would join with some devices.
	joined map[*flavorFacts][]joining
}

type joining struct {
	devices []inspect.Devices
	flavor  *flavorFacts
}

func newForesight(s settings.Settings, present *facts) *foresight {
	f := *present
	f.nodes, f.flavors, f.queues, f.policies = maps.Clone(f.nodes), maps.Clone(f.flavors), maps.Clone(f.queues), nil
	shapes := make(map[string]*inspect.Shape, len(f.flavors))
	for name, flavor := range f.flavors {
		shapes[name] = flavor.shape
	}
	return &foresight{facts: &f, settings: s, shapes: shapes, joined: map[*flavorFacts][]joining{}}
}

// flavorOf returns nil unless the node has a generated flavor.
func (f *facts) flavorOf(node *nodeFacts) *flavorFacts {
	if node == nil {
		return nil
	}
	if own := f.flavors[node.object.Labels[keys.NodePool]]; own != nil && own.shape != nil {
		return own
	}
	return nil
}

// suppose returns the node as it would be, or nil if it is unknown. That is out of service, and so has no room.
func (f *foresight) suppose(p Prospect) *nodeFacts {
	present := f.nodes[p.Node]
	from := f.flavorOf(present)
	if from == nil || slices.Equal(from.shape.Devices, p.Devices) {
		return present
	}
	flavor := f.flavorFor(from, p.Devices)
	// Cloning a map is many times quicker than filling one.
	labels := maps.Clone(present.object.Labels)
	maps.Copy(labels, flavor.spec.NodeLabels)
	supposed := &nodeFacts{
		object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.Node, Labels: labels}},
		taints: present.taints, allocatable: maps.Clone(present.allocatable),
	}
	for _, d := range from.shape.Devices {
		delete(supposed.allocatable, d.Resource)
	}
	for _, d := range p.Devices {
		supposed.allocatable[d.Resource] = d.Count
	}
	f.nodes[p.Node+"/"+flavor.name] = supposed
	return supposed
}

func (f *foresight) flavorFor(from *flavorFacts, devices []inspect.Devices) *flavorFacts {
	for _, known := range f.joined[from] {
		if slices.Equal(known.devices, devices) {
			return known.flavor
		}
	}
	shape := inspect.Shape{CPU: from.shape.CPU, Memory: from.shape.Memory, Devices: devices}
	name, spec := flavors.Foresee(f.settings, shape, f.shapes)
	if f.flavors[name] == nil {
		spec.TopologyName = from.spec.TopologyName
		f.flavors[name], f.shapes[name] = &flavorFacts{name: name, spec: spec, shape: &shape}, &shape
	}
	for queueName, queue := range f.queues {
		if queueName != flavors.DRAQueue(f.settings) {
			f.queues[queueName] = queue.with(name, devices)
		}
	}
	f.joined[from] = append(f.joined[from], joining{devices, f.flavors[name]})
	return f.flavors[name]
}

// with returns the queue with an entry for the flavor, if its quota follows the nodes and would cover that.
func (q *queueFacts) with(flavor string, devices []inspect.Devices) *queueFacts {
	if !q.generated && (q.share == nil || !q.share.Covers(flavor)) {
		return q
	}
	changed := *q
	changed.spec = *q.spec.DeepCopy()
	if len(changed.spec.ResourceGroups) == 0 {
		changed.spec.ResourceGroups = []kueue.ResourceGroup{{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}}}
	}
	group := &changed.spec.ResourceGroups[0]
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
