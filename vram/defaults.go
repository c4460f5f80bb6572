package vram

import (
	corev1 "k8s.io/api/core/v1"
)

// Bounds are the least and the most that a default may be.
type Bounds struct {
	Least, Most int64
}

// defaultRule is what a container gets of CPU or memory if the user states none.
type defaultRule struct {
	perWholeGPU, withoutGPUs int64
	// step is what a default is rounded down to.
	step int64
}

var defaultRules = map[corev1.ResourceName]defaultRule{
	corev1.ResourceCPU:    {perWholeGPU: 4000, withoutGPUs: 2000, step: 10},
	corev1.ResourceMemory: {perWholeGPU: 32 * gib, withoutGPUs: 16 * gib, step: mib},
}

// bounded rounds a default, and brings it within the demand's bounds.
func (d Demand) bounded(name corev1.ResourceName, amount int64) int64 {
	bounds, found := d.DefaultBounds[name]
	if found {
		amount = min(amount, bounds.Most)
	}
	step := defaultRules[name].step
	return max(amount/step*step, step, bounds.Least)
}

// hostDefaults returns the CPU and memory that a replica gets in a pool for what the user left out. With GPUs it is in proportion to
// them, but no more than 90% of the replica's share of what DaemonSets leave of a node. So no GPU is stranded for lack of CPU or memory.
func (s solver) hostDefaults(t *trial) Amounts {
	if len(s.Unstated) == 0 || !s.Request.WantsGPUs() {
		return s.defaultsWithoutGPUs
	}
	defaults := Amounts{}
	gpus := float64(t.count) / float64(max(t.Device.PerGPU, 1))
	for _, name := range s.Unstated {
		amount := gpus * float64(defaultRules[name].perWholeGPU)
		for _, group := range t.Nodes {
			share := float64(group.leastLeft(name)) * gpus / max(group.GPUs, 1)
			// Sidecars and a runtime's overhead come out of the share too, if the other tenth does not hold them.
			amount = min(amount, share*9/10, share-float64(s.Host[name]))
		}
		defaults[name] = s.bounded(name, int64(amount))
	}
	return defaults
}

// defaultsForCPUWork returns the defaults of a demand without GPUs, which are the same in every pool. They are the usual ones if any node
// holds those. Otherwise they are half of the node that comes nearest, which leaves the rest for other pods, such as a Ray job's own.
func (d Demand) defaultsForCPUWork(pools []Pool) Amounts {
	if len(d.Unstated) == 0 || d.Request.WantsGPUs() {
		return nil
	}
	usual := Amounts{}
	for _, name := range d.Unstated {
		usual[name] = d.bounded(name, defaultRules[name].withoutGPUs)
	}
	best, bestPart := usual, 0.0
	for i := range pools {
		for _, group := range pools[i].Nodes {
			defaults, part := Amounts{}, 1.0
			for name, amount := range usual {
				defaults[name] = amount
				if left := group.mostLeft(name) - d.Host[name]; left < amount {
					defaults[name], part = d.bounded(name, left/2), min(part, float64(left)/float64(amount))
				}
			}
			if part > bestPart || part == bestPart && part > 0 && larger(defaults, best) {
				best, bestPart = defaults, part
			}
		}
	}
	return best
}

// larger orders defaults by memory and then by CPU, so that the order of the pools does not matter.
func larger(a, b Amounts) bool {
	if a[corev1.ResourceMemory] != b[corev1.ResourceMemory] {
		return a[corev1.ResourceMemory] > b[corev1.ResourceMemory]
	}
	return a[corev1.ResourceCPU] > b[corev1.ResourceCPU]
}
