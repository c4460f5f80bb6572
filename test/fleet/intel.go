package fleet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// The resources of Intel's device plugin.
const (
	I915 corev1.ResourceName = "gpu.intel.com/i915"
	Xe   corev1.ResourceName = "gpu.intel.com/xe"
)

// Flex170 returns a node with Intel Flex 170 GPUs. Node Feature Discovery counts the given PCI functions on it, and the
// device plugin offers the given devices.
func Flex170(name string, functions, devices int64) Builder {
	return labelled(name, "gpu.intel.com/", fmt.Sprintf(
		"product=Flex_170 family=Flex_Series device.count=%d device-id.0380-56c0.present=true device-id.0380-56c0.count=%[1]d", functions)).
		Resource(I915, decimal(devices)).Resource("gpu.intel.com/monitoring", "1")
}

// B60 returns a node with one Arc Pro B60 beside an integrated GPU. The labels count both under the integrated GPU's id.
func B60(name string) Builder {
	return labelled(name, "gpu.intel.com/",
		"device-id.0300-7d67.present=true device-id.0300-e211.present=true device-id.0300-7d67.count=2").
		Label("intel.feature.node.kubernetes.io/gpu", "true").Resource(I915, "1").Resource(Xe, "1")
}
