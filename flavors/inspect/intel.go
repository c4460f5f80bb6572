package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	intelDriver = "gpu.intel.com"
	intelPrefix = intelDriver + "/"
	i915, xe    = "i915", "xe"

	// mostUncountedGPUs is how many devices pass for whole GPUs where no label counts those. Few machines hold more.
	mostUncountedGPUs = 8
)

// This registers Intel's GPUs, as its device plugin, Node Feature Discovery and its DRA driver present them.
var _ = register(vendor{
	name: kaiwo.Intel, resource: intelPrefix + i915,
	ambiguous: []corev1.ResourceName{intelPrefix + i915, intelPrefix + xe},
	brands:    intelBrands,
	models: func(added settings.Models) []string {
		return namesOf(slices.Concat(added.Intel, intelCatalogue), func(model settings.IntelModel) string { return model.Name })
	},
	isGPU: isIntelGPU,
	// Intel's other resources get no quota: those for monitoring grant every device, and the rest served a scheduler
	// that no longer exists.
	isWithheld: func(name corev1.ResourceName) bool {
		return strings.HasPrefix(string(name), intelPrefix) && !isIntelGPU(name)
	},
	isPresenceLabel: func(key, _ string) bool { return strings.HasPrefix(key, intelPrefix) },
	read:            readIntel,
	dra:             draDriver{name: intelDriver, classes: []string{intelDriver}, read: readIntelDRADevice},
})

var intelBrands = []string{"intel", "data", "center", "gpu", "arc", "pro"}

// intelIDLabel matches Node Feature Discovery's labels for Intel GPUs. Its first two groups are the PCI class and the device id.
var intelIDLabel = regexp.MustCompile(`^gpu\.intel\.com/device-id\.(03[08]0)-([0-9a-f]{4})\.(present|count)$`)

func isIntelGPU(name corev1.ResourceName) bool {
	return name == intelPrefix+i915 || name == intelPrefix+xe
}

// intelChip is one model of GPU in a node.
type intelChip struct {
	settings.IntelModel
	integrated bool
	// class is the PCI class. Node Feature Discovery counts a whole class, under the id of its first device.
	class string
	// functions counts GPUs and their SR-IOV functions alike. It is 0 if no label says.
	functions int64
	// atMost bounds functions where the labels count several models together. It is 0 otherwise.
	atMost int64
}

// readIntel works out a node's Intel devices. It ignores integrated GPUs, so a node that has only those counts as a CPU node.
func readIntel(e nodeInfo) ([]Devices, error) {
	chips := intelChipsOf(e)
	discrete := slices.DeleteFunc(slices.Clone(chips), func(chip intelChip) bool { return chip.integrated })
	switch {
	case len(discrete) == 0 && (len(chips) > 0 || len(e.offers) == 0 && e.stated.model == ""):
		return nil, nil
	case len(e.offers) == 0:
		return nil, offersNone("Intel")
	case len(chips) == 0 && e.stated.model == "" && mayBeIntelIntegrated(e):
		return nil, doubtError{errors.New("no label says which model the node's Intel GPUs are, so they may be integrated; " +
			"if they are not, apply Intel's rules for Node Feature Discovery, or set the labels " +
			keys.StatedModel + " and " + keys.StatedVRAM)}
	case len(chips) == 0:
		return e.asStated(kaiwo.Intel)
	}
	var all []Devices
	for _, o := range e.activeOffers() {
		// Find the chips that this resource may stand for. If the node has only one model, that may be on either driver.
		candidates := slices.DeleteFunc(slices.Clone(chips), func(chip intelChip) bool {
			return len(chips) > 1 && chip.Driver != "" && intelPrefix+chip.Driver != string(o.resource)
		})
		if len(candidates) == 0 || candidates[0].integrated {
			continue
		}
		if err := checkOneIntelModel(candidates, o, e.stated); err != nil {
			return nil, err
		}
		if candidates[0].Name == "" && e.stated.model == "" {
			return nil, fmt.Errorf("the Intel device id %s is not in the catalogue; add it to the setting models.intel, "+
				"or set the labels %s and %s", candidates[0].DeviceIDs[0], keys.StatedModel, keys.StatedVRAM)
		}
		if chip := candidates[0]; chip.functions == 0 && chip.atMost == 0 && o.capacity > mostUncountedGPUs && e.stated.kind == "" {
			return nil, fmt.Errorf("no label counts the node's Intel GPUs, and its %d %s may be shares of fewer; "+
				"apply Intel's rules for Node Feature Discovery, or set the label %s", o.capacity, o.resource, keys.StatedKind)
		}
		all = append(all, candidates[0].devices(o, e.stated))
	}
	if len(all) == 0 {
		return nil, offersNone("Intel")
	}
	return all, nil
}

// mayBeIntelIntegrated reports whether GPUs that no label identifies are likely to be integrated: Node Feature Discovery has seen them
// and named no card, or they are on the driver of most integrated GPUs.
func mayBeIntelIntegrated(e nodeInfo) bool {
	return e.labels["intel.feature.node.kubernetes.io/gpu"] == "true" || len(e.offers) == 1 && e.offers[0].resource == intelPrefix+i915
}

// checkOneIntelModel returns an error if a resource may stand for more than one model. The labels list a chip even if
// the device plugin hides it, so a discrete GPU beside an integrated one passes if the capacity fits the discrete one
// alone.
func checkOneIntelModel(candidates []intelChip, o offer, stated statedHardware) error {
	if len(candidates) == 1 || stated.kind != "" {
		return nil
	}
	if own := candidates[0].functions; candidates[1].integrated && own > 0 && o.capacity%own == 0 && o.capacity%(own+1) != 0 {
		return nil
	}
	return unusable("the node's %s may be either of two GPUs, %s and %s; hide one with the device plugin's -deny-ids, "+
		"and then set the label %s",
		o.resource, candidates[0].DeviceIDs[0], candidates[1].DeviceIDs[0], keys.StatedKind)
}

// intelChipOf looks a PCI device id up in the catalogue, and else among the integrated families.
func intelChipOf(id string, catalogue []settings.IntelModel) intelChip {
	chip := intelChip{IntelModel: settings.IntelModel{Driver: integratedFamilies[id[:min(len(id), 2)]]}}
	chip.integrated = chip.Driver != ""
	if i := slices.IndexFunc(catalogue, func(model settings.IntelModel) bool { return slices.Contains(model.DeviceIDs, id) }); i >= 0 {
		chip.IntelModel, chip.integrated = catalogue[i], catalogue[i].VRAMGiB == 0
	}
	chip.DeviceIDs = []string{id}
	return chip
}

// intelChipsOf lists the models of GPU that the node's labels name, discrete ones before integrated ones.
func intelChipsOf(e nodeInfo) []intelChip {
	catalogue := slices.Concat(e.added.Intel, intelCatalogue)
	classOf, inClass := map[string]string{}, map[string]int64{}
	for key, value := range e.labels {
		if !strings.HasPrefix(key, intelPrefix) {
			continue
		}
		if match := intelIDLabel.FindStringSubmatch(key); match != nil {
			classOf[match[2]], inClass[match[1]] = match[1], max(inClass[match[1]], positive(value))
		}
	}
	var discrete, integrated []intelChip
	for _, id := range slices.Sorted(maps.Keys(classOf)) {
		chip := intelChipOf(id, catalogue)
		chip.class = classOf[id]
		if chip.integrated {
			integrated = append(integrated, chip)
			inClass[chip.class]--
		} else if !slices.ContainsFunc(discrete, func(other intelChip) bool { return other.Name != "" && other.Name == chip.Name }) {
			discrete = append(discrete, chip)
		}
	}
	product := strings.ToLower(strings.ReplaceAll(e.labels[intelPrefix+"product"], "_", ""))
	i := slices.IndexFunc(catalogue, func(model settings.IntelModel) bool { return model.Name == product })
	if i >= 0 && len(discrete) == 0 {
		discrete = []intelChip{{IntelModel: catalogue[i]}}
	}
	if len(discrete) == 1 {
		discrete[0].functions = cmp.Or(positive(e.labels[intelPrefix+"device.count"]), max(inClass[discrete[0].class], 0))
	} else {
		boundFunctions(discrete, inClass)
	}
	return append(discrete, integrated...)
}

// boundFunctions works out how many functions each of several models can have: its class's, less one for each other model in that class.
func boundFunctions(chips []intelChip, inClass map[string]int64) {
	models := map[string]int64{}
	for _, chip := range chips {
		models[chip.class]++
	}
	for i, chip := range chips {
		chips[i].atMost = max(0, inClass[chip.class]-models[chip.class]+1)
	}
}

// devices describes the devices that a resource offers of this chip. No label says whether they are whole, partitioned
// or shared, so that is inferred from the counts. With sharing, the plugin offers more devices than the labels count.
// With SR-IOV it offers the virtual functions but not their parent GPUs, which the labels still count.
func (c intelChip) devices(o offer, stated statedHardware) Devices {
	kind, perGPU := kaiwo.Whole, int64(1)
	parents := c.functions - o.capacity
	switch {
	case c.functions > 0 && parents < 0:
		kind, perGPU = kaiwo.Shared, divideUp(o.capacity, c.functions)
	case c.atMost > 0 && o.capacity > c.atMost:
		kind, perGPU = kaiwo.Shared, divideUp(o.capacity, c.atMost)
	case parents > 0 && o.capacity >= 2*parents:
		kind, perGPU = kaiwo.Partitioned, divideUp(o.capacity, parents)
	}
	gib := c.VRAMGiB
	if stated.kind != "" && stated.kind != kind {
		kind, perGPU = stated.kind, 1
		if kind == kaiwo.Partitioned {
			gib, perGPU = 0, max(1, c.VRAMGiB/max(stated.gib, 1))
		}
	} else if kind == kaiwo.Partitioned {
		gib = divideUp(gib, perGPU)
	}
	return Devices{Count: o.capacity, Device: vram.Device{
		Vendor: kaiwo.Intel, Model: cmp.Or(stated.model, c.Name), Kind: kind, Resource: o.resource,
		GiB: cmp.Or(stated.gib, gib), PerGPU: perGPU, Unreserved: kind == kaiwo.Shared,
	}}
}

// readIntelDRADevice describes one device that Intel's DRA driver publishes, and reports whether it is an integrated GPU.
func readIntelDRADevice(p publishedDevice, e nodeInfo) (d vram.Device, integrated bool) {
	catalogue := slices.Concat(e.added.Intel, intelCatalogue)
	chip := intelChipOf(plainID(p.text("pciId")), catalogue)
	if named, _ := vram.ModelName(p.text("model"), intelBrands); chip.Name == "" && named != "unknown" {
		chip.Name = strings.ReplaceAll(named, "-", "")
		if i := slices.IndexFunc(catalogue, func(model settings.IntelModel) bool { return model.Name == chip.Name }); i >= 0 {
			chip.VRAMGiB = catalogue[i].VRAMGiB
		}
	}
	d = vram.Device{
		Vendor: kaiwo.Intel, Class: intelDriver, Model: cmp.Or(e.stated.model, chip.Name), Kind: kaiwo.Whole,
		GiB: cmp.Or(p.gib(), e.stated.gib), PerGPU: 1,
	}
	// Drivers before 0.11 give no type, so guess from the size: the largest virtual function has half of a GPU.
	guessedPart := e.stated.kind == kaiwo.Partitioned || e.stated.kind == "" && d.GiB > 0 && 4*d.GiB <= 3*chip.VRAMGiB
	if typ := p.text("type"); typ == "vf" || typ == "" && guessedPart {
		d.Kind, d.PerGPU = kaiwo.Partitioned, partsOf(chip.VRAMGiB, d.GiB)
	} else {
		d.GiB = cmp.Or(d.GiB, chip.VRAMGiB)
	}
	return d, chip.integrated
}
