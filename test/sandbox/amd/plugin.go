package amd

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

const (
	resourcePrefix                     = "amd.com/"
	singleResource corev1.ResourceName = resourcePrefix + "gpu"
)

// devicePlugin returns the container of AMD's device plugin, which offers the GPUs as they were when it started. It
// cannot start on a node with GPUs in several modes unless it names resources by mode.
func (m *machine) devicePlugin(pod *corev1.Pod) agents.Container {
	gpus, mixedNaming := m.hardware(), slices.Contains(pod.Spec.Containers[0].Args, mixedNamingFlag)
	if m.Has(PluginNeverStarts) || !mixedNaming && !gpus.uniform() {
		return agents.Container{}
	}
	offered := map[corev1.ResourceName]int64{}
	for mode, devices := range gpus.devices(m.Has(OneDeviceShort)) {
		name := singleResource
		if mixedNaming && gpus.partitionable() {
			name = corev1.ResourceName(resourcePrefix + mode.name())
		}
		switch {
		case m.Has(NoDevices):
			devices = 0
		case m.Has(PartitionsUnseen):
			devices /= gpus.partitions(mode)
		}
		offered[name] = devices
	}
	return m.DevicePlugin(isGPU, offered)
}
