package inspect

import (
	"cmp"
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
)

var _ = register(vendor{
	name: kaiwo.Intel, resource: intelPrefix + i915,
	ambiguous: []corev1.ResourceName{intelPrefix + i915, intelPrefix + xe},
	brands:    intelBrands,
	models: func(added settings.Models) []string {
		return namesOf(slices.Concat(added.Intel, intelCatalogue), func(model settings.IntelModel) string { return model.Name })
	},
	isGPU: isIntelGPU,
	// The monitoring resources grant every device. The rest served a scheduler that is gone.
	withholds: func(name corev1.ResourceName) bool {
		return strings.HasPrefix(string(name), intelPrefix) && !isIntelGPU(name)
	},
	announces: func(key, _ string) bool { return strings.HasPrefix(key, intelPrefix) },
	read:      readIntel,
	dra:       draDriver{name: intelDriver, classes: []string{intelDriver}, read: readPublishedIntel},
})

var intelBrands = []string{"intel", "data", "center", "gpu", "arc", "pro"}

// intelCatalogue has sizes rounded up, such as 14248 MiB for a Flex 170. A Flex 140 card is two such GPUs.
var intelCatalogue = []settings.IntelModel{
	{Name: "flex140", DeviceIDs: []string{"56c1"}, VRAMGiB: 5, Driver: i915},
	{Name: "flex170", DeviceIDs: []string{"56c0"}, VRAMGiB: 14, Driver: i915},
	{Name: "max1100", DeviceIDs: []string{"0bda", "0bd9", "0bdb"}, VRAMGiB: 48, Driver: i915},
	{Name: "max1550", DeviceIDs: []string{"0bd5", "0bd0", "0b69"}, VRAMGiB: 128, Driver: i915},
	{Name: "a770", DeviceIDs: []string{"56a0"}, VRAMGiB: 16, Driver: i915},
	{Name: "b570", DeviceIDs: []string{"e20c"}, VRAMGiB: 10, Driver: xe},
	{Name: "b580", DeviceIDs: []string{"e20b"}, VRAMGiB: 12, Driver: xe},
	{Name: "b50", DeviceIDs: []string{"e212"}, VRAMGiB: 16, Driver: xe},
	{Name: "b60", DeviceIDs: []string{"e211"}, VRAMGiB: 24, Driver: xe},
}

// integratedFamilies gives the driver by the first half of a PCI id, which a generation of processors shares.
var integratedFamilies = map[string]string{
	"19": i915, "59": i915, "3e": i915, "9b": i915, "8a": i915, "9a": i915, "4c": i915, "46": i915, "a7": i915, "7d": i915, "64": xe, "b0": xe,
}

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
}

func readIntel(e evidence) ([]Devices, error) {
	chips := intelChipsOf(e)
	discrete := slices.DeleteFunc(slices.Clone(chips), func(chip intelChip) bool { return chip.integrated })
	switch {
	case len(discrete) == 0 && (len(chips) > 0 || len(e.offers) == 0 && e.stated.model == ""):
		return nil, nil
	case len(e.offers) == 0:
		return nil, offersNone("Intel")
	case len(chips) == 0:
		return e.asStated(kaiwo.Intel)
	}
	var all []Devices
	for _, o := range e.current() {
		// A lone model may be on either driver.
		behind := slices.DeleteFunc(slices.Clone(chips), func(chip intelChip) bool {
			return len(chips) > 1 && chip.Driver != "" && intelPrefix+chip.Driver != string(o.resource)
		})
		if len(behind) == 0 || behind[0].integrated {
			continue
		}
		if err := checkIntelAlone(behind, o, e.stated); err != nil {
			return nil, err
		}
		all = append(all, behind[0].devices(o, e.stated))
	}
	if len(all) == 0 {
		return nil, offersNone("Intel")
	}
	return all, nil
}

// checkIntelAlone makes sure that a resource stands for one model. The labels count a chip even if the plugin hides it.
func checkIntelAlone(behind []intelChip, o offer, stated statement) error {
	if len(behind) == 1 || stated.kind != "" {
		return nil
	}
	if own := behind[0].functions; behind[1].integrated && own > 0 && o.capacity%own == 0 && o.capacity%(own+1) != 0 {
		return nil
	}
	return unusable("the node's %s may be either of two GPUs, %s and %s; hide one with the device plugin's -deny-ids, and then set the label %s",
		o.resource, behind[0].DeviceIDs[0], behind[1].DeviceIDs[0], keys.StatedKind)
}

func intelChipOf(id string, catalogue []settings.IntelModel) intelChip {
	chip := intelChip{IntelModel: settings.IntelModel{Driver: integratedFamilies[id[:min(len(id), 2)]]}}
	chip.integrated = chip.Driver != ""
	if i := slices.IndexFunc(catalogue, func(model settings.IntelModel) bool { return slices.Contains(model.DeviceIDs, id) }); i >= 0 {
		chip.IntelModel, chip.integrated = catalogue[i], catalogue[i].VRAMGiB == 0
	}
	chip.DeviceIDs = []string{id}
	return chip
}

// intelChipsOf lists discrete GPUs before integrated ones.
func intelChipsOf(e evidence) []intelChip {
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
		if chip.class = classOf[id]; chip.integrated {
			integrated = append(integrated, chip)
			inClass[chip.class]--
		} else if !slices.ContainsFunc(discrete, func(other intelChip) bool { return other.Name != "" && other.Name == chip.Name }) {
			discrete = append(discrete, chip)
		}
	}
	product := strings.ToLower(strings.ReplaceAll(e.labels[intelPrefix+"product"], "_", ""))
	if i := slices.IndexFunc(catalogue, func(model settings.IntelModel) bool { return model.Name == product }); i >= 0 && len(discrete) == 0 {
		discrete = []intelChip{{IntelModel: catalogue[i]}}
	}
	if len(discrete) == 1 {
		discrete[0].functions = cmp.Or(positive(e.labels[intelPrefix+"device.count"]), max(inClass[discrete[0].class], 0))
	}
	return append(discrete, integrated...)
}

// devices infers the kind, which no label gives. Sharing multiplies what the plugin offers.
// With SR-IOV it offers the functions and withholds their parents, which the labels still count.
func (c intelChip) devices(o offer, stated statement) Devices {
	kind, perGPU := kaiwo.Whole, int64(1)
	switch parents := c.functions - o.capacity; {
	case c.functions > 0 && parents < 0:
		kind, perGPU = kaiwo.Shared, divideUp(o.capacity, c.functions)
	case parents > 0 && o.capacity >= 2*parents:
		kind, perGPU = kaiwo.Partitioned, divideUp(o.capacity, parents)
	}
	gib := c.VRAMGiB
	if stated.kind != "" && stated.kind != kind {
		if kind, perGPU = stated.kind, 1; kind == kaiwo.Partitioned {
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

func readPublishedIntel(p published, e evidence) (d vram.Device, integrated bool) {
	catalogue := slices.Concat(e.added.Intel, intelCatalogue)
	chip := intelChipOf(strings.TrimPrefix(strings.ToLower(p.text("pciId")), "0x"), catalogue)
	if named, _ := vram.ModelName(p.text("model"), intelBrands); chip.Name == "" && named != "unknown" {
		chip.Name = strings.ReplaceAll(named, "-", "")
		if i := slices.IndexFunc(catalogue, func(model settings.IntelModel) bool { return model.Name == chip.Name }); i >= 0 {
			chip.VRAMGiB = catalogue[i].VRAMGiB
		}
	}
	d = vram.Device{Vendor: kaiwo.Intel, Class: intelDriver, Model: cmp.Or(e.stated.model, chip.Name), Kind: kaiwo.Whole, GiB: cmp.Or(p.gib(), e.stated.gib), PerGPU: 1}
	// Drivers before 0.11 give no type, and the largest function has half of a GPU.
	guessedPart := e.stated.kind == kaiwo.Partitioned || e.stated.kind == "" && d.GiB > 0 && 4*d.GiB <= 3*chip.VRAMGiB
	if typ := p.text("type"); typ == "vf" || typ == "" && guessedPart {
		d.Kind, d.PerGPU = kaiwo.Partitioned, partsOf(chip.VRAMGiB, d.GiB)
	} else {
		d.GiB = cmp.Or(d.GiB, chip.VRAMGiB)
	}
	return d, chip.integrated
}
