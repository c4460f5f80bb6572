package amd

import (
	"context"
	"maps"
	"strconv"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	plainPrefix    = "amd.com/gpu."
	betaPrefix     = "beta.amd.com/gpu."
	partitionLabel = plainPrefix + "compute-memory-partition"
)

// labeller returns the labeller's container. It writes only the labels that a layout can change.
func (m *machine) labeller(withPartitionLabel bool) func(context.Context) {
	gpus := m.hardware()
	counts := map[string]map[string]int64{"vram": {}, "cu-count": {}, "simd-count": {}}
	for mode, devices := range gpus.devices(m.has(OneDeviceShort)) {
		parts := gpus.partitions(mode)
		counts["vram"][decimal(gpus.gib/parts)+"G"] += devices
		counts["cu-count"][decimal(gpus.computeUnits/parts)] += devices
		counts["simd-count"][decimal(4*gpus.computeUnits/parts)] += devices
	}
	fresh := countedLabels(counts)
	if withPartitionLabel && gpus.partitionable() && gpus.uniform() {
		fresh[partitionLabel] = gpus.modes[0].name()
	}
	return func(ctx context.Context) {
		if !pause(ctx, m.delay(PublishDelayAnnotation)) {
			return
		}
		m.persist(ctx, func() error {
			node := m.reference()
			if err := m.live.Get(ctx, client.ObjectKeyFromObject(node), node); err != nil {
				return err
			}
			// Old counts are found through the plain beta key, so those of a mixed layout are never removed.
			labels := map[string]any{partitionLabel: nil}
			for kind := range counts {
				labels[plainPrefix+kind], labels[betaPrefix+kind] = nil, nil
				if old, found := node.Labels[betaPrefix+kind]; found {
					labels[betaPrefix+kind+"."+old] = nil
				}
			}
			maps.Copy(labels, fresh)
			return m.live.Patch(ctx, node, metadataPatch("labels", labels))
		})
	}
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
