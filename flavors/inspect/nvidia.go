package inspect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

var nvidia = vendor{
	name: kaiwo.NVIDIA,
	isGPU: func(name corev1.ResourceName) bool {
		// Network cards share the domain.
		return strings.HasPrefix(string(name), "nvidia.com/gpu") || strings.HasPrefix(string(name), "nvidia.com/mig-")
	},
	announces: func(key, value string) bool {
		switch key {
		case "nvidia.com/gpu.product", "nvidia.com/gpu.count", "nvidia.com/gpu.memory":
			return true
		case "nvidia.com/gpu.present",
			"feature.node.kubernetes.io/pci-10de.present",
			"feature.node.kubernetes.io/pci-0300_10de.present",
			"feature.node.kubernetes.io/pci-0302_10de.present":
			return value == "true"
		}
		return false
	},
	read: unsupported("NVIDIA"),
}
