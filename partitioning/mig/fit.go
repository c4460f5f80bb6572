package mig

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// profileName matches a MIG profile such as 1g.10gb or 1c.3g.40gb+me. It captures the compute slices of a sub-divided instance,
// the instance's profile, its slices, its GB, and any suffix.
var profileName = regexp.MustCompile(`^(?:([1-8])c\.)?(([1-8])g\.([1-9]\d{0,3})gb)([-+][a-z.,+-]*[a-z])?$`)

// checkFits returns an error if the instances do not fit on one GPU, which the manager would notice only after changing the MIG mode.
// If it cannot tell, it returns its doubts. A config that was generated from the hardware is trusted, since NVIDIA's driver knows its
// cards better than our catalogue does.
func (c cards) checkFits(instances map[string]uint8, fromHardware bool) (doubts []string, err error) {
	known := c.catalogued.Slices
	var compute, memory int64
	for _, profile := range slices.Sorted(maps.Keys(instances)) {
		parts, count := profileName.FindStringSubmatch(profile), int64(instances[profile])
		if parts == nil {
			return nil, fmt.Errorf("has %q, which is no MIG profile such as 1g.10gb", profile)
		}
		if fromHardware || len(known) == 0 {
			continue
		}
		i := slices.IndexFunc(known, func(slice inspect.MIGSlice) bool { return slice.Profile == parts[2]+parts[5] })
		if i < 0 {
			return nil, fmt.Errorf("asks for %s, which the %s does not have; it has %s", profile, c.Product, profilesOf(known))
		}
		// An instance that is sub-divided holds several devices.
		each := int64(1)
		if part := number(parts[1]); part > 0 {
			each = number(parts[3]) / part
		}
		if count > known[i].PerGPU*each {
			return nil, fmt.Errorf("asks for %d of %s on a GPU, and the %s holds %d", count, profile, c.Product, known[i].PerGPU*each)
		}
		if known[i].OnSomeDrivers {
			doubts = append(doubts, fmt.Sprintf("asks for %s, which only some drivers have on the %s", profile, c.Product))
		}
		if parts[1] == "" {
			compute, memory = compute+count*number(parts[3]), memory+count*number(parts[4])
		}
	}
	if len(known) == 0 && !fromHardware && len(instances) > 0 {
		doubts = append(doubts, fmt.Sprintf("may not fit the %s, whose slices the setting models.nvidia does not list", c.Product))
	}
	// The sizes in the names are rounded up, so two halves may exceed the whole by a little.
	if allCompute, allMemory := capacityOf(known); compute > allCompute || 100*memory > 105*allMemory {
		return nil, fmt.Errorf("asks for %dg.%dgb in all on a GPU, and the %s has %dg.%dgb",
			compute, memory, c.Product, allCompute, allMemory)
	}
	return doubts, nil
}

// capacityOf returns a card's compute slices and GB: the most that any one of its profiles fills.
func capacityOf(profiles []inspect.MIGSlice) (compute, memory int64) {
	for _, slice := range profiles {
		if parts := profileName.FindStringSubmatch(slice.Profile); parts != nil {
			compute, memory = max(compute, slice.PerGPU*number(parts[3])), max(memory, slice.PerGPU*number(parts[4]))
		}
	}
	return compute, memory
}

func profilesOf(all []inspect.MIGSlice) []string {
	names := make([]string, len(all))
	for i, slice := range all {
		names[i] = slice.Profile
	}
	return names
}
