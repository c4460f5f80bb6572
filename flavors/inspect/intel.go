package inspect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

const intelPrefix = "gpu.intel.com/"

var intel = vendor{
	name:  kaiwo.Intel,
	isGPU: func(name corev1.ResourceName) bool { return strings.HasPrefix(string(name), intelPrefix) },
	announces: func(key, value string) bool {
		return strings.HasPrefix(key, intelPrefix) || key == "intel.feature.node.kubernetes.io/gpu" && value == "true"
	},
	read: unsupported("Intel"),
}
