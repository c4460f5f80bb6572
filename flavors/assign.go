package flavors

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic"
)

// member is a node, together with the hardware that was read from it and the flavor to which it is assigned.
type member struct {
	node *corev1.Node
	// excluded is set if the setting excludeNodes matches the node.
	excluded bool
	// frozen is set while the node is being re-partitioned. Its half-way states must not create flavors.
	frozen bool
	shape  inspect.Shape
	// claimable is the number of healthy DRA devices. It is nil unless the node offers its GPUs through DRA.
	claimable *int64
	// unreadable says why the node's hardware could not be read, in which case there is no shape.
	unreadable error
	// group is nil for a node without a flavor. A node of an ElasticPool has it before any other is assigned.
	group *group
}

// readable reports whether the node has a shape by which it can be assigned to a flavor.
func (m *member) readable() bool {
	return !m.excluded && !m.frozen && m.unreadable == nil && (m.group == nil || m.group.pool == nil)
}

// labelledFlavor returns the flavor that the node's label names now.
func (m *member) labelledFlavor() string { return m.node.Labels[keys.NodePool] }

// allocatable returns how much the node offers of a resource, including DRA devices, which are not in its status.
func (m *member) allocatable(name corev1.ResourceName) resource.Quantity {
	if m.claimable != nil && inspect.ClassOf(name) != "" {
		return *resource.NewQuantity(*m.claimable, resource.DecimalSI)
	}
	return m.node.Status.Allocatable[name]
}

// problem says why the node has no flavor, or less quota than it should. It returns "" if all is well.
func (m *member) problem() string {
	switch {
	case m.excluded:
		return "the setting excludeNodes leaves the node out"
	case m.unreadable != nil:
		return m.unreadable.Error()
	case m.frozen && m.group == nil:
		return "the node is being re-partitioned"
	case m.group.leftOut:
		return m.group.problem
	}
	return cmp.Or(m.loss(), m.difference())
}

// group is one of Kaiwo's flavors together with the nodes that are assigned to it.
type group struct {
	name string
	// shape is the hardware of the flavor's nodes. It is zero if the annotation that records it on the flavor is damaged.
	shape  inspect.Shape
	labels map[string]string
	// pool is the ElasticPool whose flavor this is, if any.
	pool *elastic.Pool
	// stored is the flavor as it is in the cluster. It is nil for a flavor that is yet to be created.
	stored  *kueue.ResourceFlavor
	members []*member
	// labelled is set if any node has the flavor's label, even a node that is about to lose it.
	labelled bool
	// problem says why the default queue does not have all of the flavor's quota.
	problem string
	// leftOut is set if the flavor is not in the default queue at all.
	leftOut bool
}

func (g *group) empty() bool       { return len(g.members) == 0 && !g.canGrow() }
func (g *group) inUse() bool       { return g.labelled || !g.empty() }
func (g *group) terminating() bool { return g.stored != nil && g.stored.DeletionTimestamp != nil }
func (g *group) hasGPUs() bool     { return len(g.shape.Devices) > 0 }

func (g *group) add(m *member) {
	m.group = g
	g.members = append(g.members, m)
}

// inspectNodes reads the hardware of each node. It returns the nodes oldest first, so that nothing depends on the order
// in which they were listed.
func (p *planner) inspectNodes(nodes []corev1.Node, published inspect.Slices) []*member {
	members := make([]*member, len(nodes))
	for i := range nodes {
		m := &member{node: &nodes[i], excluded: p.excluded(nodes[i].Labels), frozen: frozen(&nodes[i])}
		switch {
		case m.excluded || m.frozen:
		case p.inspector.UsesDRA(m.node, published):
			var healthy int64
			m.shape, healthy, m.unreadable = p.inspector.DRANode(m.node, published)
			if m.unreadable != nil || isDRA(m.shape) {
				m.claimable = &healthy
			}
		default:
			m.shape, m.unreadable = p.inspector.Node(m.node)
			if m.unreadable == nil && !p.settings.DisablePartitioning && unverified(m.node, m.shape) {
				m.shape, m.unreadable = inspect.Shape{}, errUnverified
			}
		}
		m.shape.Labels = p.partingLabels(m.node)
		members[i] = m
	}
	slices.SortFunc(members, func(a, b *member) int { return byAge(&a.node.ObjectMeta, &b.node.ObjectMeta) })
	return members
}

// partingLabels returns those of a node's labels whose values part flavors, as a selector.
func (p *planner) partingLabels(node *corev1.Node) string {
	parting := labels.Set{}
	for _, key := range p.settings.FlavorLabels {
		if value := node.Labels[key]; value != "" {
			parting[key] = value
		}
	}
	return parting.String()
}

// frozen reports whether the node is being re-partitioned, during which its flavor must not change.
func frozen(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, keys.Frozen)
}

func byAge(a, b *metav1.ObjectMeta) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// flavorSet holds Kaiwo's flavors while nodes are assigned to them.
type flavorSet struct {
	oldestFirst []*group
	byName      map[string]*group
	// taken has the name of every flavor, whoever made it.
	taken sets.Set[string]
}

// assign puts each node into a flavor, adding flavors as needed, and returns all of Kaiwo's flavors but the elastic ones. A node that
// is being re-partitioned stays in the flavor that it has, and so may one that cannot be read just now.
func assign(members []*member, flavors []kueue.ResourceFlavor) []*group {
	s := newFlavorSet(flavors)
	s.restore(members)
	for _, m := range members {
		if m.readable() {
			s.groupFor(m).add(m)
		}
	}
	for _, m := range members {
		if g := s.byName[m.labelledFlavor()]; g != nil {
			g.labelled = true
			if m.frozen || m.unreadable != nil && !inspect.Unusable(m.unreadable) && g.mayKeep(m.node) {
				g.add(m)
			}
		}
	}
	return s.oldestFirst
}

// newFlavorSet starts from the flavors that are in the cluster.
func newFlavorSet(flavors []kueue.ResourceFlavor) *flavorSet {
	s := &flavorSet{byName: map[string]*group{}, taken: sets.New[string]()}
	for i := range flavors {
		flavor := &flavors[i]
		s.taken.Insert(flavor.Name)
		if Managed(flavor) && !elastic.IsOurs(flavor) {
			shape, _ := ShapeOf(flavor)
			s.register(&group{name: flavor.Name, shape: shape, labels: flavor.Spec.NodeLabels, stored: flavor})
		}
	}
	slices.SortFunc(s.oldestFirst, func(a, b *group) int { return byAge(&a.stored.ObjectMeta, &b.stored.ObjectMeta) })
	return s
}

func (s *flavorSet) register(g *group) *group {
	s.oldestFirst = append(s.oldestFirst, g)
	s.byName[g.name] = g
	s.taken.Insert(g.name)
	return g
}

// create adds a flavor that is not in the cluster yet.
func (s *flavorSet) create(name string, shape inspect.Shape) *group {
	return s.register(&group{name: name, shape: shape, labels: describe(name, shape)})
}

// restore rebuilds a flavor that was deleted, or whose recorded shape is damaged, from the nodes that still have its
// label. The name must come back because running pods select nodes by it.
func (s *flavorSet) restore(members []*member) {
	// Prefer a node whose shape gives exactly this name, such as the one for which the flavor was made. The other nodes
	// are within 1% of that one, but maybe not of each other.
	for _, exactNameOnly := range []bool{true, false} {
		for _, m := range members {
			name := m.labelledFlavor()
			g := s.byName[name]
			damaged := g != nil && g.shape.CPU.IsZero()
			if !m.readable() || s.taken.Has(name) && !damaged || !couldName(name, m.shape) || exactNameOnly && name != baseName(m.shape) {
				continue
			}
			if !damaged {
				s.create(name, m.shape)
			} else if maps.Equal(g.labels, describe(name, m.shape)) {
				g.shape = m.shape
			}
		}
	}
}

// groupFor returns the flavor for a node: its current one unless the node has gained or changed hardware, else the oldest that
// matches, else a new one. A flavor of its own would make a broken node look healthy, and take it from the gangs that need it.
func (s *flavorSet) groupFor(m *member) *group {
	shape := m.shape
	if g := s.byName[m.labelledFlavor()]; g != nil {
		if isPartOf(shape, g.shape) {
			return g
		}
		shape = withLostHardware(shape, g.shape)
	}
	for _, g := range s.oldestFirst {
		if matches(shape, g.shape) && isPartOf(m.shape, g.shape) {
			return g
		}
	}
	return s.create(freeName(baseName(shape), s.taken.Has), shape)
}

// withLostHardware returns the shape that a re-partitioned node would have with the CPUs and memory that it has lost since it joined its
// former flavor. A node with another model of GPU is another machine, and has lost nothing.
func withLostHardware(node, former inspect.Shape) inspect.Shape {
	if len(node.Devices) == 0 || len(former.Devices) == 0 || node.Devices[0].Model != former.Devices[0].Model {
		return node
	}
	asBefore := node
	asBefore.Devices = former.Devices
	if !isPartOf(asBefore, former) || matches(asBefore, former) {
		return node
	}
	node.CPU, node.Memory = former.CPU, former.Memory
	return node
}

// mayKeep reports whether a GPU node that cannot be read just now may stay in this flavor. It may not if it has more
// devices than the flavor: its GPUs were then split, and the smaller devices would be taken for the former ones.
func (g *group) mayKeep(node *corev1.Node) bool {
	return g.hasGPUs() && !slices.ContainsFunc(g.shape.Devices, func(d inspect.Devices) bool {
		allocatable := node.Status.Allocatable[d.Resource]
		return allocatable.CmpInt64(d.Count) > 0
	})
}
