package flavors

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// marks are what Kaiwo keeps on a node. They stand in for a copy of it, which is large.
type marks struct {
	// descriptive is shared with the flavor, and nil without one.
	descriptive map[string]string
	// block and rack are empty for no label.
	block, rack                 string
	problem, applied, claimable string
	tainted                     bool
}

// marking is a node that lacks its marks.
type marking struct {
	node *corev1.Node
	marks
}

func (p *planner) marksOf(m *member) marks {
	var wanted marks
	if m.unreadable != nil {
		wanted.problem = m.unreadable.Error()
	}
	if m.claimable != nil {
		wanted.claimable = strconv.FormatInt(*m.claimable, 10)
	}
	if m.group != nil {
		wanted.descriptive = m.group.labels
	}
	// A record that cannot be read claims nothing, which leaves everything to the admin.
	before, _ := labels.ConvertSelectorToLabelsMap(m.node.Annotations[keys.Applied])
	after := labels.Set{}
	level := func(key, source string) string {
		switch own, copied := m.node.Labels[key], m.node.Labels[source]; {
		case own != "" && own != keys.None && own != before[key]:
			return own
		case m.group == nil:
			return ""
		case copied == "":
			// Kueue passes over a node that lacks a level.
			return keys.None
		default:
			after[key] = copied
			return copied
		}
	}
	wanted.block, wanted.rack = level(keys.TopologyBlock, p.settings.Topology.BlockLabel), level(keys.TopologyRack, p.settings.Topology.RackLabel)
	if wanted.tainted = hasTaint(m.node.Spec.Taints, keys.TaintGPU); before.Has(keys.TaintGPU) || !wanted.tainted {
		if wanted.tainted = p.settings.TaintGPUNodes && m.group != nil && m.group.hasGPUs(); wanted.tainted {
			after[keys.TaintGPU] = "true"
		}
	}
	wanted.applied = after.String()
	return wanted
}

// labels yields each of our label keys, with an empty value if the node should lack it.
func (m marks) labels(yield func(key, value string) bool) {
	for _, key := range descriptiveKeys {
		if !yield(key, m.descriptive[key]) {
			return
		}
	}
	_ = yield(keys.TopologyBlock, m.block) && yield(keys.TopologyRack, m.rack)
}

func (m marks) areOn(node *corev1.Node) bool {
	for key, value := range m.labels {
		if node.Labels[key] != value {
			return false
		}
	}
	return node.Annotations[keys.Problem] == m.problem && node.Annotations[keys.Applied] == m.applied &&
		node.Annotations[keys.Claimable] == m.claimable && hasTaint(node.Spec.Taints, keys.TaintGPU) == m.tainted
}

// on returns a marked copy of a node, which shares with it all that stays the same.
func (m marks) on(node *corev1.Node) *corev1.Node {
	marked := *node
	marked.Labels, marked.Annotations = labels.Merge(node.Labels, nil), maps.Clone(node.Annotations)
	for key, value := range m.labels {
		if marked.Labels[key] = value; value == "" {
			delete(marked.Labels, key)
		}
	}
	annotate(&marked.ObjectMeta, keys.Problem, m.problem)
	annotate(&marked.ObjectMeta, keys.Applied, m.applied)
	annotate(&marked.ObjectMeta, keys.Claimable, m.claimable)
	marked.Spec.Taints = withTaint(node.Spec.Taints, keys.TaintGPU, m.tainted)
	return &marked
}

// Unmarked returns a node without the labels, annotations and taint that go with a flavor. An admin's own stay.
func Unmarked(node *corev1.Node) *corev1.Node {
	return (&planner{}).marksOf(&member{node: node}).on(node.DeepCopy())
}
