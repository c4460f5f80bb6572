package flavors

import (
	"maps"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// descriptiveKeys are the labels that describe a flavor's hardware. Kaiwo sets them on each node, and the flavor
// selects nodes by them.
var descriptiveKeys = []string{
	keys.NodePool, keys.NodeType, keys.NodeVendor, keys.NodeModel, keys.NodeVRAM, keys.NodePartitioned, keys.NodeShared,
}

// describe returns the labels of a flavor and of its nodes. A label about devices is "none" if there are no devices,
// and "mixed" if the devices differ in it.
func describe(name string, shape inspect.Shape) map[string]string {
	common := func(value func(inspect.Devices) string) string {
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
		keys.NodeVendor:      common(func(d inspect.Devices) string { return string(d.Vendor) }),
		keys.NodeModel:       common(func(d inspect.Devices) string { return d.Model }),
		keys.NodeVRAM:        common(func(d inspect.Devices) string { return sizeLabel(d.GiB) }),
		keys.NodePartitioned: common(func(d inspect.Devices) string { return strconv.FormatBool(d.Kind == kaiwo.Partitioned) }),
		keys.NodeShared:      common(func(d inspect.Devices) string { return strconv.FormatBool(d.Kind == kaiwo.Shared) }),
	}
}

func sizeLabel(gib int64) string {
	if gib == 0 {
		return keys.Unknown
	}
	return strconv.FormatInt(gib, 10) + "Gi"
}

// flavorFor returns the ResourceFlavor as it should be. In a flavor that already exists, it changes only Kaiwo's taints
// and annotations.
func (p *planner) flavorFor(g *group, topology string) *kueue.ResourceFlavor {
	if g.pool != nil {
		return p.elasticFlavor(g)
	}
	flavor := g.stored.DeepCopy()
	if flavor == nil {
		flavor = &kueue.ResourceFlavor{
			TypeMeta:   kueueKind("ResourceFlavor"),
			ObjectMeta: managedMeta(g.name),
			Spec:       kueue.ResourceFlavorSpec{NodeLabels: maps.Clone(g.labels)},
		}
		if !isDRA(g.shape) {
			flavor.Spec.TopologyName = new(kueue.TopologyReference(topology))
		}
	}
	// The stored shape is damaged, so there is nothing to derive taints and annotations from.
	if g.shape.CPU.IsZero() {
		return flavor
	}
	if _, recorded := ShapeOf(flavor); !recorded {
		annotate(&flavor.ObjectMeta, keys.Shape, encodeShape(g.shape))
	}
	annotate(&flavor.ObjectMeta, keys.Problem, g.problem)
	for _, taint := range kindTaints {
		flavor.Spec.NodeTaints = withTaint(flavor.Spec.NodeTaints, taint.key, taint.isNeededBy(g.shape))
	}
	// DRA flavors never get the GPU taint, because their queue has no CPU flavor on which a Ray head could run instead.
	flavor.Spec.NodeTaints = withTaint(flavor.Spec.NodeTaints, keys.TaintGPU, g.hasGPUs() && !isDRA(g.shape) && !p.settings.CPUSpillOver)
	return flavor
}

// annotate sets an annotation, or removes it if the value is empty.
func annotate(meta *metav1.ObjectMeta, key, value string) {
	if value == "" {
		delete(meta.Annotations, key)
	} else {
		metav1.SetMetaDataAnnotation(meta, key, value)
	}
}
