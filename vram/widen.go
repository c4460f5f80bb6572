package vram

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// Widen lets a choice, which names one size and kind of device, use every size and kind of which the same count serves the demand. Unless
// oversized is set it leaves out the sizes of which fewer would do. The choice's size, kind and waste stay those of the pool that won.
func Widen(demand Demand, choice kaiwo.Choice, pools []Pool, oversized bool) kaiwo.Choice {
	indexOf := func(key string) int {
		return slices.IndexFunc(choice.Affinity, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
	}
	sizes, kinds := indexOf(keys.NodeVRAM), indexOf(keys.NodePartitioned)
	bySize, byKind := demand.Request.TotalBytes > 0 && sizes >= 0, demand.Request.AllowPartitions && kinds >= 0
	byPool := demand.Request.TotalBytes > 0 && IsElastic(&choice)
	if !bySize && !byKind && !byPool {
		return choice
	}
	demand.Request = demand.Request.among(pools)
	if oversized {
		demand.Request.Count = choice.Count
	}
	// A pool is of use if it holds as many replicas as can start by themselves.
	s := solver{Demand: demand, vendors: []kaiwo.Vendor{choice.Vendor}, replicas: 1}
	if demand.Gang {
		s.replicas = int64(max(cmp.Or(demand.MinReplicas, demand.Replicas), 1))
	}
	trials := s.tryAll(pools)
	serving := &option{}
	var labelKeys string
	if own := slices.IndexFunc(pools, func(pool Pool) bool { return Covers(choice, pool) }); byPool && own >= 0 {
		labelKeys = pools[own].labelKeys()
	}
	for _, o := range s.options(trials) {
		t := o.trials[0]
		if t.Device.Resource == choice.Resource && t.count == int64(choice.Count) && t.MixedFlavor == "" && t.labelKeys() == labelKeys {
			serving.trials = append(serving.trials, o.trials...)
		}
	}
	if len(serving.trials) == 0 {
		return choice
	}
	wide := s.choice(serving, trials)
	choice.Flavors, choice.Defaults, choice.Affinity = wide.Flavors, wide.Defaults, slices.Clone(choice.Affinity)
	if byPool {
		choice.Affinity = wide.Affinity
	}
	if bySize {
		choice.Affinity[sizes] = In(keys.NodeVRAM, collect(serving.trials, func(t *trial) string { return t.Device.size() })...)
	}
	if byKind {
		choice.Affinity[kinds] = In(keys.NodePartitioned,
			collect(serving.trials, func(t *trial) string { return t.is(kaiwo.Partitioned) })...)
	}
	return choice
}
