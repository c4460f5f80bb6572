package flavors

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// member is a node, what was read from it and where it belongs.
type member struct {
	node     *corev1.Node
	excluded bool
	// frozen is set during a re-partition, whose half-way states must make no flavor.
	frozen bool
	shape  inspect.Shape
	// claimable is the number of healthy DRA devices, and nil unless the node's GPUs come that way.
	claimable *int64
	// unreadable says why there is no shape.
	unreadable error
	// group is nil for a node without a flavor.
	group *group
}

func (m *member) readable() bool { return !m.excluded && !m.frozen && m.unreadable == nil }

// carried is the flavor that the node's label names now.
func (m *member) carried() string { return m.node.Labels[keys.NodePool] }

func (m *member) allocatable(name corev1.ResourceName) resource.Quantity {
	if m.claimable != nil && inspect.ClassOf(name) != "" {
		return *resource.NewQuantity(*m.claimable, resource.DecimalSI)
	}
	return m.node.Status.Allocatable[name]
}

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
	return ""
}

// group is one of our flavors with its nodes.
type group struct {
	name string
	// shape is zero if the record on the flavor is damaged.
	shape  inspect.Shape
	labels map[string]string
	// stored is nil for a flavor that is yet to be created.
	stored  *kueue.ResourceFlavor
	members []*member
	// carried is whether any node has the flavor's label, even one that is about to lose it.
	carried bool
	// problem says what the default queue lacks of the flavor, and leftOut that it lacks all of it.
	problem string
	leftOut bool
}

func (g *group) inUse() bool       { return g.carried || len(g.members) > 0 }
func (g *group) terminating() bool { return g.stored != nil && g.stored.DeletionTimestamp != nil }
func (g *group) hasGPUs() bool     { return len(g.shape.Devices) > 0 }

func (g *group) add(m *member) {
	m.group = g
	g.members = append(g.members, m)
}

// read inspects the nodes, oldest first, so that nothing depends on the order in which they came.
func (p *planner) read(nodes []corev1.Node, published inspect.Slices) []*member {
	members := make([]*member, len(nodes))
	for i := range nodes {
		m := &member{node: &nodes[i], excluded: p.excluded(nodes[i].Labels), frozen: frozen(&nodes[i])}
		switch {
		case m.excluded || m.frozen:
		case p.inspector.UsesDRA(m.node, published):
			var healthy int64
			if m.shape, healthy, m.unreadable = p.inspector.DRANode(m.node, published); m.unreadable != nil || isDRA(m.shape) {
				m.claimable = &healthy
			}
		default:
			m.shape, m.unreadable = p.inspector.Node(m.node)
		}
		members[i] = m
	}
	slices.SortFunc(members, func(a, b *member) int { return byAge(&a.node.ObjectMeta, &b.node.ObjectMeta) })
	return members
}

func frozen(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, keys.Frozen)
}

func byAge(a, b *metav1.ObjectMeta) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// roster holds our flavors while nodes are assigned to them.
type roster struct {
	oldestFirst []*group
	byName      map[string]*group
	// taken has the name of every flavor, whoever made it.
	taken sets.Set[string]
}

// assign gives every member its group, founding flavors as needed, and returns all our flavors.
func assign(members []*member, flavors []kueue.ResourceFlavor) []*group {
	r := newRoster(flavors)
	r.restore(members)
	for _, m := range members {
		if m.readable() {
			r.groupFor(m).add(m)
		}
	}
	for _, m := range members {
		if g := r.byName[m.carried()]; g != nil {
			g.carried = true
			if m.frozen || m.unreadable != nil && !inspect.Unusable(m.unreadable) && g.mayKeep(m.node) {
				g.add(m)
			}
		}
	}
	return r.oldestFirst
}

func newRoster(flavors []kueue.ResourceFlavor) *roster {
	r := &roster{byName: map[string]*group{}, taken: sets.New[string]()}
	for i := range flavors {
		flavor := &flavors[i]
		r.taken.Insert(flavor.Name)
		if Managed(flavor) {
			shape, _ := ShapeOf(flavor)
			r.enrol(&group{name: flavor.Name, shape: shape, labels: flavor.Spec.NodeLabels, stored: flavor})
		}
	}
	slices.SortFunc(r.oldestFirst, func(a, b *group) int { return byAge(&a.stored.ObjectMeta, &b.stored.ObjectMeta) })
	return r
}

func (r *roster) enrol(g *group) *group {
	r.oldestFirst = append(r.oldestFirst, g)
	r.byName[g.name] = g
	r.taken.Insert(g.name)
	return g
}

func (r *roster) found(name string, shape inspect.Shape) *group {
	return r.enrol(&group{name: name, shape: shape, labels: describe(name, shape)})
}

// restore brings back, from the nodes that still name it, a flavor that was
// deleted or lost its record. Running pods select nodes by that name.
func (r *roster) restore(members []*member) {
	// The founder goes first if it is still there: the others are within 1% of it, but maybe not of each other.
	for _, foundersOnly := range []bool{true, false} {
		for _, m := range members {
			name := m.carried()
			g := r.byName[name]
			damaged := g != nil && g.shape.CPU.IsZero()
			if !m.readable() || r.taken.Has(name) && !damaged || !couldName(name, m.shape) || foundersOnly && name != baseName(m.shape) {
				continue
			}
			if !damaged {
				r.found(name, m.shape)
			} else if maps.Equal(g.labels, describe(name, m.shape)) {
				g.shape = m.shape
			}
		}
	}
}

func (r *roster) groupFor(m *member) *group {
	if g := r.byName[m.carried()]; g != nil && (matches(m.shape, g.shape) || lacksSomeOf(m.shape, g.shape)) {
		return g
	}
	for _, g := range r.oldestFirst {
		if matches(m.shape, g.shape) {
			return g
		}
	}
	return r.found(freeName(baseName(m.shape), r.taken.Has), m.shape)
}

// lacksSomeOf is for DRA, whose drivers may drop a sick device. No label tells how many the hardware has.
func lacksSomeOf(node, flavor inspect.Shape) bool {
	if !isDRA(node) || !isDRA(flavor) {
		return false
	}
	node.Devices = []inspect.Devices{{Device: node.Devices[0].Device, Count: max(node.Devices[0].Count, flavor.Devices[0].Count)}}
	return matches(node, flavor)
}

// mayKeep reports whether a GPU node that cannot be read just now may stay in its flavor.
// More devices than the flavor has means that they were split, and slices would pass for what they were.
func (g *group) mayKeep(node *corev1.Node) bool {
	return g.hasGPUs() && !slices.ContainsFunc(g.shape.Devices, func(d inspect.Devices) bool {
		allocatable := node.Status.Allocatable[d.Resource]
		return allocatable.CmpInt64(d.Count) > 0
	})
}
