package mig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// whole takes the place of a MIG profile's name for a GPU with MIG off.
const whole = "whole"

// layout is a node's devices before sharing.
type layout struct {
	// devices counts them by profile, spelt as in labels. The counts are 0 if the number of GPUs is unknown.
	devices map[string]int64
	// groups describe the GPUs. They are nil for a layout that was read from a node's labels.
	groups []infra.GPUGroup
	// empty is set if a GPU has MIG on and no instances.
	empty bool
	// doubts say what could not be checked of the config, each as the end of a sentence about it.
	doubts []string
}

func (l layout) hasWhole() bool {
	_, found := l.devices[whole]
	return found
}

func (l layout) profiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.devices)), func(profile string) bool { return profile == whole })
}

func (l layout) sliced() bool { return len(l.profiles()) > 0 || l.empty }

// labelSpelling returns a MIG profile as labels and resource names spell it, such as 1g.10gb.me.
func labelSpelling(profile string) string { return strings.ReplaceAll(profile, "+", ".") }

// layoutOf returns the layout that a config gives these cards. Each GPU gets the last entry that names it, as the manager goes in order.
func (configs migConfigs) layoutOf(name string, c cards) (layout, error) {
	l := layout{devices: map[string]int64{}}
	entries, guessed, err := c.applicable(configs.ByName[name])
	if err != nil {
		return l, err
	}
	if guessed && !configs.fromHardware {
		l.doubts = append(l.doubts,
			fmt.Sprintf("has a device-filter that may not match this %s, whose exact PCI id no label gives", c.Product))
	}
	if len(entries) == 0 {
		return l, fmt.Errorf("has no entry whose device-filter matches the %s", c.Product)
	}
	for _, e := range entries {
		switch beyond := slices.IndexFunc(e.Devices.indexes, func(i int64) bool { return i < 0 || i >= c.Count }); {
		case beyond >= 0 && c.Count == 0:
			return l, errors.New("names GPUs by index, and the node's labels do not say how many it has; apply all-disabled first")
		case beyond >= 0:
			return l, fmt.Errorf("names GPU %d, and the node has 0 to %d", e.Devices.indexes[beyond], c.Count-1)
		}
		doubts, err := c.checkFits(e.Instances, configs.fromHardware)
		if err != nil {
			return l, err
		}
		l.doubts = append(l.doubts, doubts...)
	}
	slices.Reverse(entries)
	for gpu := range max(c.Count, 1) {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.Devices.all || slices.Contains(e.Devices.indexes, gpu) })
		if i < 0 {
			return l, fmt.Errorf("says nothing of GPU %d; add an entry for it, with mig-enabled: false to keep it whole", gpu)
		}
		l.add(entries[i], min(c.Count, 1))
	}
	return l, nil
}

// add counts so many GPUs as having an entry's instances.
func (l *layout) add(e entry, gpus int64) {
	group := infra.GPUGroup{Mode: whole, GPUs: gpus, DevicesPerGPU: 1}
	if *e.Enabled {
		var words []string
		group.DevicesPerGPU = 0
		for _, profile := range slices.Sorted(maps.Keys(e.Instances)) {
			if count := int64(e.Instances[profile]); count > 0 {
				l.devices[labelSpelling(profile)] += gpus * count
				group.DevicesPerGPU += count
				words = append(words, fmt.Sprintf("%dx%s", count, profile))
			}
		}
		group.Mode, l.empty = cmp.Or(strings.Join(words, " "), "empty"), l.empty || len(words) == 0
	} else {
		l.devices[whole] += gpus
	}
	if same := slices.IndexFunc(l.groups, func(g infra.GPUGroup) bool { return g.Mode == group.Mode }); same >= 0 {
		l.groups[same].GPUs += gpus
	} else {
		l.groups = append(l.groups, group)
	}
}

// presentLayout reads a node's layout from its labels, and says whether they show one.
// Under the mixed strategy no label counts the whole GPUs beside sliced ones, so that number comes from the node's capacity.
func presentLayout(node *corev1.Node) (l layout, known bool) {
	l.devices = map[string]int64{}
	for key, value := range node.Labels {
		if name, counted := strings.CutSuffix(key, ".count"); counted && strings.HasPrefix(name, slicePrefix) {
			l.devices[strings.TrimPrefix(name, slicePrefix)] = number(value)
		}
	}
	product, profile := splitProduct(node.Labels[productLabel])
	count, replicas := number(node.Labels[plainGPU+".count"]), node.Labels[plainGPU+".replicas"]
	switch {
	case product == "" || profile == "INVALID":
		return l, false
	case profile != "":
		l.devices[profile] = count
	case replicas == "0":
		l.empty = len(l.devices) == 0
	case len(l.devices) > 0:
		offered := max(node.Status.Capacity.Name(plainGPU, "").Value(), node.Status.Capacity.Name(plainGPU+sharedSuffix, "").Value())
		l.devices[whole] = offered / max(number(replicas), 1)
	default:
		l.devices[whole] = count
	}
	return l, true
}

// keepsMode says whether a change leaves MIG on or off on every GPU. Only switching it can need a reboot.
func keepsMode(from, to layout) bool {
	return !from.sliced() && !to.sliced() || !from.hasWhole() && !to.hasWhole()
}

// checkPluginCanOffer returns an error for a layout that the manager would apply, and that the device plugin could not offer.
func (l layout) checkPluginCanOffer(strategy string, config pluginConfig) error {
	const useMixed = "; choose another, or set the device plugin's MIG strategy to mixed"
	switch profiles := l.profiles(); {
	case !l.sliced():
	case len(l.devices) == 0 || l.empty && strategy == single:
		return errors.New("turns MIG on and makes no instances, so the device plugin would offer nothing; choose one such as all-1g.10gb")
	case strategy != single && strategy != mixed:
		return errors.New("turns MIG on, and under the MIG strategy none the device plugin would offer cards that CUDA cannot use; " +
			"set the strategy to single or mixed")
	case strategy == single && len(profiles) > 1:
		return fmt.Errorf("mixes the profiles %s, and the single strategy needs one"+useMixed, strings.Join(profiles, ", "))
	case strategy == single && l.hasWhole():
		return errors.New("leaves some GPUs whole, and the single strategy needs one profile on all" + useMixed)
	case strategy == mixed && slices.ContainsFunc(profiles, func(profile string) bool { return strings.Index(profile, "c.") == 1 }):
		return errors.New("sub-divides an instance, for which the mixed strategy has no resource; use profiles such as 3g.40gb")
	case config.method == mps:
		return errors.New("has MIG on, and MPS does not work on MIG devices; " +
			"set migConfig to all-disabled, or a devicePluginConfig without MPS")
	}
	return nil
}
