package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// amd describes AMD's GPUs, as its device plugin, node labeller and DRA driver present them.
var amd = register(vendor{
	name: kaiwo.AMD, resource: "amd.com/gpu",
	brands: []string{"amd", "instinct", "radeon", "pro"},
	models: func(added settings.Models) []string {
		return namesOf(amdCards(added), func(card amdCard) string { return card.Name })
	},
	describeProducts: describeAMDProducts,
	ambiguous:        []corev1.ResourceName{"amd.com/gpu"},
	isGPU: func(name corev1.ResourceName) bool {
		rest, ok := strings.CutPrefix(string(name), "amd.com/")
		return ok && (rest == "gpu" || isPassthrough(name) || layoutName.MatchString(rest))
	},
	isPresenceLabel: func(key, value string) bool {
		switch key {
		case amdHostLabel, amdGuestLabel, "amd.com/gpu":
			return value == "true"
		}
		return strings.HasPrefix(key, amdPrefix) || strings.HasPrefix(key, amdBetaPrefix)
	},
	read: readAMD,
	dra:  draDriver{name: amdDriver, classes: []string{amdDriver}, read: readAMDDRADevice},
})

// isPassthrough reports whether a resource stands for AMD GPUs that are given to virtual machines.
func isPassthrough(name corev1.ResourceName) bool {
	return name == "amd.com/gpu_vf" || name == "amd.com/gpu_pf"
}

// amdMode returns the compute mode in a resource name, such as CPX for amd.com/cpx_nps4, or "" if the name has none.
func (o offer) amdMode() settings.ComputeMode {
	return modeOf(strings.TrimPrefix(string(o.resource), "amd.com/"))
}

// amdNode holds what the labels say of a node's AMD GPUs, before it is known how they are partitioned.
type amdNode struct {
	labels amdLabels
	model  settings.AMDModel
	// gpus is the number of GPUs before partitioning, or 0 if no label says.
	gpus   int64
	stated statedHardware
}

// readAMD works out a node's AMD devices from the node labeller's labels and the device plugin's resources. It returns
// an error if the two disagree, as they do for a while after a re-partition.
func readAMD(e nodeInfo) ([]Devices, error) {
	labels, offers, catalogue := amdLabelsOf(e.labels), e.offers, e.amdCards()
	if strings.HasSuffix(labels.plain("mode"), "passthrough") ||
		slices.ContainsFunc(offers, func(o offer) bool { return isPassthrough(o.resource) }) {
		return nil, passedThrough("AMD")
	}
	if e.stated.model == "" && labels.onlyIntegrated(catalogue) {
		return nil, nil
	}
	if len(offers) == 0 {
		return nil, offersNone("AMD")
	}
	model, gpus, err := labels.model(catalogue)
	if err != nil && e.stated.model != "" && len(labels.values("device-id")) <= 1 {
		return readStatedAMD(e, labels)
	} else if err != nil {
		return nil, err
	}
	n := amdNode{labels: labels, model: model, gpus: gpus, stated: e.stated}
	if sizes := labels.values("vram"); len(sizes) > 1 {
		return n.readMixed(offers, sizes)
	}
	activeOffers := e.activeOffers()
	if len(activeOffers) != 1 {
		return nil, amdInconsistent("one type of device", offers...)
	}
	devices, err := n.readUniform(activeOffers[0])
	if err != nil {
		return nil, err
	}
	return []Devices{devices}, nil
}

// readStatedAMD reads a node whose model only the admin has named. The labels may still give the size and number of its GPUs.
func readStatedAMD(e nodeInfo, labels amdLabels) ([]Devices, error) {
	// Old labellers give the whole GPU's memory for a partition, and without the model that cannot be told.
	if gib, err := parseVRAM(labels.plain("vram")); err == nil && e.stated.kind != kaiwo.Partitioned {
		e.stated.gib = cmp.Or(e.stated.gib, gib)
	}
	devices, err := e.asStated(kaiwo.AMD)
	if err != nil {
		return nil, err
	}
	for _, id := range labels.values("device-id") {
		if d, gpus := devices[0], labels.count("device-id", id); d.Kind == kaiwo.Whole && gpus > 0 && d.Count > gpus {
			return nil, unusable("the node offers %d %s and its labels count only %d, so they are not whole GPUs; "+
				"set the label %s to shared or partitioned", d.Count, d.Resource, gpus, keys.StatedKind)
		}
	}
	return devices, nil
}

// readUniform reads a node whose GPUs are all in one compute mode.
func (n amdNode) readUniform(o offer) (Devices, error) {
	perGPU, err := n.perGPU(o)
	if err != nil {
		return Devices{}, err
	}
	gib, err := n.size(perGPU)
	if err != nil {
		return Devices{}, err
	}
	count := cmp.Or(n.gpus, divideUp(o.capacity, perGPU)) * perGPU
	if shares := o.capacity / count; shares > 1 && o.capacity%count == 0 {
		if n.stated.kind == kaiwo.Shared {
			d := n.devices(o, gib, perGPU*shares, o.capacity)
			d.Kind, d.Unreserved = kaiwo.Shared, true
			return d, nil
		}
		if !n.canSplit(shares * perGPU) {
			return Devices{}, inconsistent(n.describe(count, perGPU), []offer{o}, fmt.Sprintf(
				"no mode gives that many, so its device plugin seems to share each %d ways; turn that off, or set the label %s=shared",
				shares, keys.StatedKind))
		}
	}
	// A few missing devices are a hardware fault, and are tolerated. But a partitioned node that offers no more devices
	// than it has GPUs has a device plugin that has not seen the split.
	if o.capacity > count || perGPU > 1 && o.capacity <= n.gpus ||
		!n.agrees(o.amdMode(), perGPU) || !n.agrees(n.labels.mode(), perGPU) {
		return Devices{}, amdInconsistent(n.describe(count, perGPU), o)
	}
	d := n.devices(o, gib, perGPU, count)
	if perGPU == 1 && n.stated.kind == kaiwo.Partitioned && !n.labelledWhole(o) {
		// The catalogue's size is the card's, so only a label can give that of its part.
		if n.labels.plain("vram") == "" {
			d.GiB = n.stated.gib
		}
		d.Kind, d.PerGPU = kaiwo.Partitioned, partsOf(n.model.VRAMGiB, d.GiB)
	}
	return d, nil
}

// labelledWhole reports whether the labeller or the device plugin says that devices which no compute mode has split are whole GPUs.
// Otherwise they may be the parts that a host has given to a guest.
func (n amdNode) labelledWhole(o offer) bool {
	if gib, err := parseVRAM(n.labels.plain("vram")); err == nil {
		return n.holdsWholeGPU(gib)
	}
	return cmp.Or(n.labels.mode(), o.amdMode()) != "" || len(n.model.Partitions) > 0 && n.labels.plain("cu-count") != ""
}

// perGPU returns the number of devices into which each GPU is split. It tries the most reliable source first: compute
// units, then the mode's name, then the counts in the labels. A device's memory alone never decides that a GPU is
// split.
func (n amdNode) perGPU(o offer) (int64, error) {
	catalogued := n.model.VRAMGiB > 0
	if catalogued && len(n.model.Partitions) == 0 {
		return 1, nil
	}
	if units := positive(n.labels.plain("cu-count")); units > 0 && catalogued {
		return max(1, int64(math.Round(float64(n.model.ComputeUnits)/float64(units)))), nil
	}
	if perGPU := n.partitionsIn(cmp.Or(n.labels.mode(), o.amdMode())); perGPU > 0 {
		return perGPU, nil
	}
	size := n.labels.plain("vram")
	if devices := n.labels.count("vram", size); devices > 0 && n.gpus > 0 {
		return divideUp(devices, n.gpus), nil
	}
	gib, err := parseVRAM(size)
	switch {
	case err == nil && n.holdsWholeGPU(gib):
		return 1, nil
	case n.gpus > 0 && (size == "" || o.capacity > n.gpus):
		return divideUp(o.capacity, n.gpus), nil
	}
	return 0, fmt.Errorf("the labels do not say whether the node's %s GPUs are partitioned; "+
		"have AMD's node labeller write cu-count and vram", n.model.Name)
}

// partitionsIn returns the devices per GPU in a mode, or 0 if the catalogue does not say.
func (n amdNode) partitionsIn(mode settings.ComputeMode) int64 {
	if mode == settings.SPX {
		return 1
	}
	return n.model.Partitions[mode]
}

// canSplit reports whether any compute mode gives this many devices per GPU.
func (n amdNode) canSplit(perGPU int64) bool {
	return slices.Contains(slices.Collect(maps.Values(n.model.Partitions)), perGPU)
}

// agrees reports whether a compute mode is consistent with the number of devices per GPU. No mode is consistent with
// any number, and a mode that the catalogue lacks with any split.
func (n amdNode) agrees(mode settings.ComputeMode, perGPU int64) bool {
	if known := n.partitionsIn(mode); known > 0 {
		return known == perGPU
	}
	return mode == "" || perGPU > 1
}

// holdsWholeGPU reports whether a device of this size is a whole GPU. The threshold is three quarters, because the
// driver reserves some memory and the largest partition has half.
func (n amdNode) holdsWholeGPU(gib int64) bool { return 4*gib > 3*n.model.VRAMGiB }

// size returns the GiB of one device.
func (n amdNode) size(perGPU int64) (int64, error) {
	sizes := n.labels.values("vram")
	if len(sizes) == 0 {
		// What was stated may be from before a re-partition: a partition's size is not a whole GPU's, and none exceeds an even split.
		switch {
		case n.stated.gib > 0 && perGPU == 1 && (n.stated.kind != kaiwo.Partitioned || n.model.VRAMGiB == 0):
			return n.stated.gib, nil
		case n.stated.gib > 0 && perGPU > 1 && n.model.VRAMGiB > 0:
			return min(n.stated.gib, divideUp(n.model.VRAMGiB, perGPU)), nil
		case n.model.VRAMGiB == 0 || n.model.Name == mi300a && perGPU > 1:
			return 0, fmt.Errorf("the node has no label %svram, and the catalogue has no size for its %s devices; "+
				"have AMD's node labeller write vram", amdPrefix, n.model.Name)
		}
		return divideUp(n.model.VRAMGiB, perGPU), nil
	}
	gib, err := parseVRAM(sizes[0])
	// Labellers before 1.31.0.7 give the whole GPU's memory for a partition.
	if perGPU > 1 && n.model.VRAMGiB > 0 && n.holdsWholeGPU(gib) {
		gib = divideUp(gib, perGPU)
	}
	return gib, err
}

// readMixed reads a node whose GPUs are in several compute modes, each under a resource name of its own.
func (n amdNode) readMixed(offers []offer, sizes []string) ([]Devices, error) {
	var all []Devices
	var gpus int64
	for _, o := range offers {
		perGPU := n.partitionsIn(o.amdMode())
		if perGPU == 0 && !o.usable {
			continue
		}
		if perGPU == 0 || n.model.VRAMGiB == 0 {
			return nil, fmt.Errorf("the node has devices of several sizes and %s does not say which it stands for; "+
				"set the device plugin's resource_naming_strategy to mixed, "+
				"and list the modes of %s in the setting models.amd if Kaiwo lacks them",
				o.resource, n.model.Name)
		}
		gib, labelled := n.sizeAmong(sizes, perGPU)
		if gib == 0 {
			return nil, amdInconsistent("devices of "+strings.Join(sizes, " and "), offers...)
		}
		split := divideUp(max(o.capacity, labelled), perGPU)
		gpus += split
		all = append(all, n.devices(o, gib, perGPU, split*perGPU))
	}
	if len(all) < 2 || n.gpus > 0 && gpus != n.gpus {
		return nil, amdInconsistent("devices of "+strings.Join(sizes, " and "), offers...)
	}
	return all, nil
}

// sizeAmong finds, among the sizes in the labels, the one of a GPU that is split perGPU ways. It returns that size and
// the number of such devices, or zeros if no size fits.
func (n amdNode) sizeAmong(sizes []string, perGPU int64) (gib, count int64) {
	for _, size := range sizes {
		// Accept down to three quarters of an even split, which is what an MI300A's partition gets.
		if gib, err := parseVRAM(size); err == nil && 4*gib*perGPU >= 3*n.model.VRAMGiB && gib <= divideUp(n.model.VRAMGiB, perGPU) {
			return gib, n.labels.count("vram", size)
		}
	}
	return 0, 0
}

func (n amdNode) devices(o offer, gib, perGPU, count int64) Devices {
	kind := kaiwo.Whole
	if perGPU > 1 {
		kind = kaiwo.Partitioned
	}
	return Devices{
		Device: vram.Device{Vendor: kaiwo.AMD, Model: n.model.Name, Kind: kind, Resource: o.resource, GiB: gib, PerGPU: perGPU},
		Count:  count,
	}
}

// describe puts the devices that the labels imply into words, for an error message.
func (n amdNode) describe(count, perGPU int64) string {
	cards := divideUp(count/perGPU, max(1, n.model.GPUsPerCard))
	text := fmt.Sprintf("%d devices on %d %s cards", count, cards, n.model.Name)
	if mode := n.labels.mode(); mode != "" {
		text += " in " + string(mode)
	}
	return text
}

// amdInconsistent returns the error for a node whose AMD labels and resources disagree.
func amdInconsistent(labelled string, offers ...offer) error {
	return inconsistent(labelled, offers, "restart AMD's node labeller and device plugin on it")
}
