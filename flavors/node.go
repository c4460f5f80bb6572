package flavors

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/kmm"
)

// nodeMetadata holds the labels, annotations and taint that Kaiwo keeps on a node. The planner works with this instead
// of a copy of the Node, which is large.
type nodeMetadata struct {
	// descriptive holds the labels of the node's flavor, in a map shared with it. It is nil for a node without a flavor.
	descriptive map[string]string
	// block and rack are the values of the topology labels. An empty one means no label.
	block, rack string
	// These are the values of the annotations keys.Problem, keys.Degraded, keys.Applied and keys.Claimable.
	problem, degraded, applied, claimable string
	// tainted is set if the node has the taint keys.TaintGPU.
	tainted bool
}

// nodeUpdate is a node together with the metadata that it should have, but does not have yet.
type nodeUpdate struct {
	node *corev1.Node
	nodeMetadata
}

// metadataFor returns the metadata that a node should have. An admin may set the topology labels and the GPU taint too,
// so the annotation keys.Applied records which of them Kaiwo set, and the admin's own are left alone.
func (p *planner) metadataFor(m *member) nodeMetadata {
	wanted := nodeMetadata{degraded: m.loss()}
	if m.unreadable != nil {
		wanted.problem = m.unreadable.Error()
	}
	if m.claimable != nil {
		wanted.claimable = strconv.FormatInt(*m.claimable, 10)
	}
	if m.group != nil {
		wanted.descriptive = m.group.labels
	}
	// If the annotation cannot be read, everything counts as set by the admin.
	before, _ := labels.ConvertSelectorToLabelsMap(m.node.Annotations[keys.Applied])
	after := labels.Set{}
	level := func(key, source string) string {
		own, copied := m.node.Labels[key], m.node.Labels[source]
		switch {
		case own != "" && own != keys.None && own != before[key]:
			return own
		case m.group == nil:
			return ""
		case copied == "":
			// Kueue ignores a node that lacks the label of any topology level, so give it a placeholder.
			return keys.None
		default:
			after[key] = copied
			return copied
		}
	}
	wanted.block = level(keys.TopologyBlock, p.settings.Topology.BlockLabel)
	wanted.rack = level(keys.TopologyRack, p.settings.Topology.RackLabel)
	wanted.tainted = hasTaint(m.node.Spec.Taints, keys.TaintGPU)
	if before.Has(keys.TaintGPU) || !wanted.tainted {
		wanted.tainted = p.settings.TaintGPUNodes && m.group != nil && m.group.hasGPUs() &&
			// An autoscaler would not expect the taint, and would bring node after node for a pod that it keeps off.
			m.group.pool == nil &&
			// A new taint could cost the node its driver. One that is there already has proved harmless.
			(wanted.tainted || !kmm.TaintMayUnload(m.node))
		if wanted.tainted {
			after[keys.TaintGPU] = "true"
		}
	}
	wanted.applied = after.String()
	return wanted
}

// labels yields each of our label keys, with an empty value if the node should lack it.
func (m nodeMetadata) labels(yield func(key, value string) bool) {
	for _, key := range descriptiveKeys {
		if !yield(key, m.descriptive[key]) {
			return
		}
	}
	_ = yield(keys.TopologyBlock, m.block) && yield(keys.TopologyRack, m.rack)
}

// isOn reports whether the node already has exactly this metadata.
func (m nodeMetadata) isOn(node *corev1.Node) bool {
	for key, value := range m.labels {
		if node.Labels[key] != value {
			return false
		}
	}
	return node.Annotations[keys.Problem] == m.problem && node.Annotations[keys.Degraded] == m.degraded &&
		node.Annotations[keys.Applied] == m.applied && node.Annotations[keys.Claimable] == m.claimable &&
		hasTaint(node.Spec.Taints, keys.TaintGPU) == m.tainted
}

// appliedTo returns a copy of the node with this metadata. The copy shares all unchanged fields with the original.
func (m nodeMetadata) appliedTo(node *corev1.Node) *corev1.Node {
	updated := *node
	updated.Labels, updated.Annotations = labels.Merge(node.Labels, nil), maps.Clone(node.Annotations)
	for key, value := range m.labels {
		updated.Labels[key] = value
		if value == "" {
			delete(updated.Labels, key)
		}
	}
	annotate(&updated.ObjectMeta, keys.Problem, m.problem)
	annotate(&updated.ObjectMeta, keys.Degraded, m.degraded)
	annotate(&updated.ObjectMeta, keys.Applied, m.applied)
	annotate(&updated.ObjectMeta, keys.Claimable, m.claimable)
	updated.Spec.Taints = withTaint(node.Spec.Taints, keys.TaintGPU, m.tainted)
	return &updated
}

// Unmarked returns a copy of a node without the labels, annotations and taint that Kaiwo gave it. Those that an admin set stay.
func Unmarked(node *corev1.Node) *corev1.Node {
	unmarked := (&planner{}).metadataFor(&member{node: node}).appliedTo(node.DeepCopy())
	delete(unmarked.Annotations, keys.FreedAt)
	return unmarked
}
