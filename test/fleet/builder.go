// Package fleet builds Nodes and ResourceSlices for tests, as the kubelet and the vendors' labellers, device plugins
// and DRA drivers would leave them.
package fleet

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Builder describes a Node for a test. Start from a function such as CPU or MI300X, chain changes, and call Node. Every
// method returns a copy, so one Builder can be the base of several.
type Builder struct {
	name  string
	gpu   hardware
	gpus  int64
	edits []func(*corev1.Node)
}

// hardware is what AMD's node labeller reports of one device.
type hardware struct {
	deviceID, product string
	gib, computeUnits int64
	perGPU            int64
}

// with returns a copy that makes one more edit to the finished Node.
func (b Builder) with(edit func(*corev1.Node)) Builder {
	b.edits = append(slices.Clip(b.edits), edit)
	return b
}

// GPUs sets the number of GPUs before partitioning, in labels and resources alike.
func (b Builder) GPUs(n int) Builder {
	b.gpus = int64(n)
	return b
}

// CPUs sets the CPU capacity and allocatable.
func (b Builder) CPUs(quantity string) Builder { return b.Resource(corev1.ResourceCPU, quantity) }

// Memory sets the memory capacity and allocatable.
func (b Builder) Memory(quantity string) Builder { return b.Resource(corev1.ResourceMemory, quantity) }

// Resource sets the capacity and allocatable of any resource.
func (b Builder) Resource(name corev1.ResourceName, quantity string) Builder {
	return b.with(func(n *corev1.Node) { n.Status.Capacity[name] = resource.MustParse(quantity) }).Allocatable(name, quantity)
}

// Allocatable sets what is usable of a resource and leaves its capacity, as an unhealthy GPU does.
func (b Builder) Allocatable(name corev1.ResourceName, quantity string) Builder {
	return b.with(func(n *corev1.Node) { n.Status.Allocatable[name] = resource.MustParse(quantity) })
}

// Label sets a label.
func (b Builder) Label(key, value string) Builder {
	return b.with(func(n *corev1.Node) { n.Labels[key] = value })
}

// Labels sets labels that are written as key=value with space between them, each under the prefix.
func (b Builder) Labels(prefix, labels string) Builder {
	for label := range strings.FieldsSeq(labels) {
		key, value, _ := strings.Cut(label, "=")
		b = b.Label(prefix+key, value)
	}
	return b
}

// WithoutLabels removes the labels whose keys contain any of the given texts.
func (b Builder) WithoutLabels(texts ...string) Builder {
	return b.with(func(n *corev1.Node) {
		maps.DeleteFunc(n.Labels, func(key, _ string) bool {
			return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(key, text) })
		})
	})
}

// Unlabelled removes all that AMD's node labeller writes.
func (b Builder) Unlabelled() Builder { return b.WithoutLabels("amd.com/gpu.") }

// Taint adds a taint.
func (b Builder) Taint(key, value string, effect corev1.TaintEffect) Builder {
	return b.with(func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
	})
}

// Cordoned marks the node unschedulable.
func (b Builder) Cordoned() Builder {
	return b.with(func(n *corev1.Node) { n.Spec.Unschedulable = true })
}

// NotReady turns the Ready condition false.
func (b Builder) NotReady() Builder {
	return b.with(func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionFalse })
}

// Node builds the Node.
func (b Builder) Node() *corev1.Node {
	node := &corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: b.name, Labels: map[string]string{
			corev1.LabelHostname:   b.name,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Capacity: corev1.ResourceList{
				corev1.ResourceCPU:              resource.MustParse("64"),
				corev1.ResourceMemory:           resource.MustParse("256Gi"),
				corev1.ResourcePods:             resource.MustParse("110"),
				corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
			},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}},
		},
	}
	if b.gpu.deviceID != "" {
		b.addGPUs(node)
	}
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	for _, edit := range b.edits {
		edit(node)
	}
	return node
}

// addGPUs gives the Node the capacity of an AMD GPU node, and the labels that AMD's node labeller would write.
func (b Builder) addGPUs(node *corev1.Node) {
	devices := b.gpus * b.gpu.perGPU
	node.Status.Capacity[corev1.ResourceCPU] = resource.MustParse("128")
	node.Status.Capacity[corev1.ResourceMemory] = resource.MustParse("1536Gi")
	node.Status.Capacity[GPU] = resource.MustParse(decimal(devices))

	counted := func(kind, value string, count int64) {
		node.Labels["amd.com/gpu."+kind] = value
		node.Labels["beta.amd.com/gpu."+kind] = value
		node.Labels["beta.amd.com/gpu."+kind+"."+value] = decimal(count)
	}
	counted("device-id", b.gpu.deviceID, b.gpus)
	counted("family", "AI", b.gpus)
	if b.gpu.product != "" {
		counted("product-name", b.gpu.product, b.gpus)
	}
	counted("vram", decimal(b.gpu.gib)+"G", devices)
	counted("cu-count", decimal(b.gpu.computeUnits), devices)
	counted("simd-count", decimal(4*b.gpu.computeUnits), devices)
	node.Labels["amd.com/gpu.driver-version"] = "6.12.12"
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
