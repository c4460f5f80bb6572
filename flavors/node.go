package flavors

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// marked returns a member's node with our labels, annotations and taint as they should be.
func (p *planner) marked(m *member) *corev1.Node {
	node := *m.node
	node.Annotations = maps.Clone(node.Annotations)
	node.Labels = make(map[string]string, len(m.node.Labels))
	maps.Copy(node.Labels, m.node.Labels)

	problem := ""
	if m.unreadable != nil {
		problem = m.unreadable.Error()
	}
	annotate(&node.ObjectMeta, keys.Problem, problem)

	if m.group != nil {
		maps.Copy(node.Labels, m.group.labels)
	} else {
		for _, key := range descriptiveKeys {
			delete(node.Labels, key)
		}
	}

	// A record that cannot be read claims nothing, which leaves everything to the admin.
	before, _ := labels.ConvertSelectorToLabelsMap(node.Annotations[keys.Applied])
	after := labels.Set{}
	for level, source := range map[string]string{
		keys.TopologyBlock: p.settings.Topology.BlockLabel,
		keys.TopologyRack:  p.settings.Topology.RackLabel,
	} {
		if value := node.Labels[level]; value != "" && value != keys.None && value != before[level] {
			continue
		}
		switch value := m.node.Labels[source]; {
		case m.group == nil:
			delete(node.Labels, level)
		case value == "":
			// Kueue passes over a node that lacks a level.
			node.Labels[level] = keys.None
		default:
			node.Labels[level], after[level] = value, value
		}
	}
	if before.Has(keys.TaintGPU) || !hasTaint(node.Spec.Taints, keys.TaintGPU) {
		wanted := p.settings.TaintGPUNodes && m.group != nil && m.group.hasGPUs()
		node.Spec.Taints = withTaint(node.Spec.Taints, keys.TaintGPU, wanted)
		if wanted {
			after[keys.TaintGPU] = "true"
		}
	}
	annotate(&node.ObjectMeta, keys.Applied, after.String())
	return &node
}

// Unmarked returns a node without the labels, annotations and taint that go with a flavor. An admin's own stay.
func Unmarked(node *corev1.Node) *corev1.Node {
	return (&planner{}).marked(&member{node: node.DeepCopy()})
}

// sameMarks reports whether two versions of a node agree in their labels and in our annotations and taint.
func sameMarks(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) &&
		a.Annotations[keys.Problem] == b.Annotations[keys.Problem] &&
		a.Annotations[keys.Applied] == b.Annotations[keys.Applied] &&
		hasTaint(a.Spec.Taints, keys.TaintGPU) == hasTaint(b.Spec.Taints, keys.TaintGPU)
}
