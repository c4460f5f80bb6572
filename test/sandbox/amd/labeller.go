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

// labeller returns the container of AMD's node labeller, which labels the Node once, with the GPUs as they were when it
// started. It writes only the labels that a change of layout can affect.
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
			// Like the real labeller, find the old count label through the plain beta label. A mixed layout has no
			// plain label, so its count labels are never removed.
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

// countedLabels returns the labeller's labels. counts gives, for each property such as vram, how many devices have each value.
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
