package amd

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	resourcePrefix                     = "amd.com/"
	singleResource corev1.ResourceName = resourcePrefix + "gpu"
)

// devicePlugin returns the plugin's container, or nil if it would exit at once.
func (m *machine) devicePlugin(mixedNaming bool) func(context.Context) {
	gpus := m.hardware()
	if !mixedNaming && !gpus.uniform() {
		return nil
	}
	offered := map[corev1.ResourceName]int64{}
	for mode, devices := range gpus.devices(m.has(OneDeviceShort)) {
		name := singleResource
		if mixedNaming && gpus.partitionable() {
			name = corev1.ResourceName(resourcePrefix + mode.name())
		}
		switch {
		case m.has(NoDevices):
			devices = 0
		case m.has(PartitionsUnseen):
			devices /= gpus.partitions(mode)
		}
		offered[name] = devices
	}
	return func(ctx context.Context) {
		if pause(ctx, m.delay(PublishDelayAnnotation)) {
			m.offer(ctx, offered, "capacity", "allocatable")
		}
	}
}

// offer writes devices to fields of the node's status as the kubelet does: a name that is gone stays, with zero.
func (m *machine) offer(ctx context.Context, devices map[corev1.ResourceName]int64, fields ...string) {
	m.persist(ctx, func() error {
		node := m.reference()
		if err := m.live.Get(ctx, client.ObjectKeyFromObject(node), node); err != nil {
			return err
		}
		resources := map[corev1.ResourceName]int64{}
		for name := range node.Status.Capacity {
			if isGPU(name) {
				resources[name] = 0
			}
		}
		maps.Copy(resources, devices)
		status := map[string]any{}
		for _, field := range fields {
			status[field] = resources
		}
		return m.live.Status().Patch(ctx, node, mergePatch(map[string]any{"status": status}))
	})
}
