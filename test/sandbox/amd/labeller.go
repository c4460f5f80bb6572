package amd

import (
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

const (
	plainPrefix    = "amd.com/gpu."
	betaPrefix     = "beta.amd.com/gpu."
	partitionLabel = plainPrefix + "compute-memory-partition"
)

// labeller returns the labeller's container. It writes only the labels that a layout can change.
func (m *machine) labeller(pod *corev1.Pod) agents.Container {
	gpus := m.hardware()
	counts := map[string]map[string]int64{"vram": {}, "cu-count": {}, "simd-count": {}}
	for mode, devices := range gpus.devices(m.Has(OneDeviceShort)) {
		parts := gpus.partitions(mode)
		counts["vram"][decimal(gpus.gib/parts)+"G"] += devices
		counts["cu-count"][decimal(gpus.computeUnits/parts)] += devices
		counts["simd-count"][decimal(4*gpus.computeUnits/parts)] += devices
	}
	fresh := countedLabels(counts)
	if slices.Contains(pod.Spec.Containers[0].Args, partitionLabelArg) && gpus.partitionable() && gpus.uniform() {
		fresh[partitionLabel] = gpus.modes[0].name()
	}
	return agents.Container{Play: func(ctx context.Context) {
		if !agents.Pause(ctx, m.Delay(agents.PublishDelayAnnotation)) {
			return
		}
		m.WithNode(ctx, func(node *corev1.Node) error {
			// Old counts are found through the plain beta key, so those of a mixed layout are never removed.
			labels := map[string]any{partitionLabel: nil}
			for kind := range counts {
				labels[plainPrefix+kind], labels[betaPrefix+kind] = nil, nil
				if old, found := node.Labels[betaPrefix+kind]; found {
					labels[betaPrefix+kind+"."+old] = nil
				}
			}
			maps.Copy(labels, fresh)
			return m.Live.Patch(ctx, node, agents.MetadataPatch("labels", labels))
		})
	}}
}

// countedLabels spells out how many devices have each value of each kind.
func countedLabels(counts map[string]map[string]int64) map[string]any {
	labels := map[string]any{}
	for kind, values := range counts {
		for value, devices := range values {
			labels[betaPrefix+kind+"."+value] = decimal(devices)
			if len(values) == 1 {
				labels[plainPrefix+kind], labels[betaPrefix+kind] = value, value
			} else {
				labels[plainPrefix+kind+"."+value] = decimal(devices)
			}
		}
	}
	return labels
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
