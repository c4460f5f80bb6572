package flavors

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

var descriptiveKeys = []string{
	keys.NodePool, keys.NodeType, keys.NodeVendor, keys.NodeModel, keys.NodeVRAM, keys.NodePartitioned, keys.NodeShared,
}

// describe returns the labels of a flavor and of its nodes.
func describe(name string, shape inspect.Shape) map[string]string {
	agreed := func(value func(inspect.Devices) string) string {
		result := keys.None
		for i, d := range shape.Devices {
			if i > 0 && value(d) != result {
				return keys.Mixed
			}
			result = value(d)
		}
		return result
	}
	nodeType := keys.TypeGPU
	if len(shape.Devices) == 0 {
		nodeType = keys.TypeCPUOnly
	}
	return map[string]string{
		keys.NodePool:        name,
		keys.NodeType:        nodeType,
		keys.NodeVendor:      agreed(func(d inspect.Devices) string { return string(d.Vendor) }),
		keys.NodeModel:       agreed(func(d inspect.Devices) string { return d.Model }),
		keys.NodeVRAM:        agreed(func(d inspect.Devices) string { return strconv.FormatInt(d.GiB, 10) + "Gi" }),
		keys.NodePartitioned: agreed(func(d inspect.Devices) string { return strconv.FormatBool(d.Kind == kaiwo.Partitioned) }),
		keys.NodeShared:      agreed(func(inspect.Devices) string { return "false" }),
	}
}

// flavorFor returns the flavor as it should be. Of a stored one it changes only our taints and annotations.
func (p *planner) flavorFor(g *group, topology string) *kueue.ResourceFlavor {
	flavor := g.stored.DeepCopy()
	if flavor == nil {
		flavor = &kueue.ResourceFlavor{
			TypeMeta:   kueueKind("ResourceFlavor"),
			ObjectMeta: managedMeta(g.name),
			Spec:       kueue.ResourceFlavorSpec{NodeLabels: maps.Clone(g.labels), TopologyName: new(kueue.TopologyReference(topology))},
		}
	}
	if g.shape.CPU.IsZero() {
		return flavor
	}
	if _, recorded := ShapeOf(flavor); !recorded {
		annotate(&flavor.ObjectMeta, keys.Shape, encodeShape(g.shape))
	}
	annotate(&flavor.ObjectMeta, keys.Problem, g.problem)
	flavor.Spec.NodeTaints = withTaint(flavor.Spec.NodeTaints, keys.TaintPartitioned, needsPartitionTaint(g.shape))
	flavor.Spec.NodeTaints = withTaint(flavor.Spec.NodeTaints, keys.TaintGPU, g.hasGPUs() && !p.settings.CPUSpillOver)
	return flavor
}

// needsPartitionTaint spares a mixed flavor whose partitions have a resource name of their own,
// since pods that want its whole GPUs do not tolerate the taint.
func needsPartitionTaint(shape inspect.Shape) bool {
	partitioned := 0
	for _, d := range shape.Devices {
		if d.Kind != kaiwo.Partitioned {
			continue
		}
		if d.Resource == d.Vendor.Resource() {
			return true
		}
		partitioned++
	}
	return partitioned > 0 && partitioned == len(shape.Devices)
}

// annotate sets an annotation, or removes it if the value is empty.
func annotate(meta *metav1.ObjectMeta, key, value string) {
	if value == "" {
		delete(meta.Annotations, key)
	} else {
		metav1.SetMetaDataAnnotation(meta, key, value)
	}
}

func hasTaint(taints []corev1.Taint, key string) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == key })
}

// withTaint returns the taints with or without one of ours, and does not change its argument.
func withTaint(taints []corev1.Taint, key string, wanted bool) []corev1.Taint {
	switch {
	case wanted == hasTaint(taints, key):
		return taints
	case wanted:
		return append(slices.Clip(taints), corev1.Taint{Key: key, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return t.Key == key })
}
