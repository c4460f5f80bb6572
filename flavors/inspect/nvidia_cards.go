package inspect

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// NVIDIACard is what the catalogue knows of the card behind a node's devices.
type NVIDIACard struct {
	Model string
	// MiB is zero if the catalogue lacks the card.
	MiB int64
	// Slices are its MIG profiles, those with a suffix such as +me among them.
	Slices []MIGSlice
	// DeviceIDs are the PCI device ids that it may have, such as 233b. No label gives the one that it has.
	DeviceIDs []string
}

// MIGSlice is one MIG profile of a card, such as 1g.10gb.
type MIGSlice struct {
	Profile string
	// PerGPU is how many such slices fit one card.
	PerGPU int64
	// MiB is what the driver reports, where that is known. Else it is the size in the name, which may be a tenth too much.
	MiB int64
	// OnSomeDrivers is set if other versions of the driver give this profile another name.
	OnSomeDrivers bool
}

// migProfile matches the name of a MIG profile. Its groups are the name without prefix or suffix, the compute slices and the GB.
var migProfile = regexp.MustCompile(`^(?:\dc\.)?(([1-7])g\.([1-9]\d{0,3})gb)`)

// Slice returns the card's MIG profile of that name, ignoring any suffix such as .me. For a profile that the catalogue
// lacks, it estimates the size and number from the name, and from the card's memory if that is known.
func (c NVIDIACard) Slice(profile string) MIGSlice {
	match := migProfile.FindStringSubmatch(profile)
	if match == nil {
		return MIGSlice{Profile: profile, PerGPU: 1}
	}
	if i := slices.IndexFunc(c.Slices, func(slice MIGSlice) bool { return slice.Profile == match[0] }); i >= 0 {
		return c.Slices[i]
	}
	slice := MIGSlice{Profile: profile, PerGPU: 7 / positive(match[2]), MiB: 1024 * positive(match[3])}
	if i := slices.IndexFunc(c.Slices, func(parent MIGSlice) bool { return parent.Profile == match[1] }); i >= 0 {
		// It is a part of an instance, whose memory all its parts share.
		slice.MiB = c.Slices[i].MiB
	} else if c.MiB > 0 {
		slice.PerGPU = min(slice.PerGPU, partsOf(c.MiB, slice.MiB))
	}
	return slice
}

// nvidiaEntries is a catalogue of NVIDIA's products. Of two entries that fit a card, the first wins.
type nvidiaEntries []nvidiaEntry

// nvidiaEntriesWith returns the models from the settings followed by the built-in ones. A model that names no products takes over
// those of the built-in entries with its name and about its size.
func nvidiaEntriesWith(added settings.Models) nvidiaEntries {
	if len(added.NVIDIA) == 0 {
		return nvidiaCatalogue
	}
	var all nvidiaEntries
	for _, model := range added.NVIDIA {
		own := nvidiaEntry{model: model.Name, mib: model.VRAMGiB * 1024, products: slices.Clone(model.Products), ids: model.DeviceIDs}
		for _, slice := range model.MIG {
			mib := cmp.Or(slice.VRAMGiB*1024, NVIDIACard{}.Slice(slice.Profile).MiB)
			own.slices = append(own.slices, MIGSlice{Profile: slice.Profile, PerGPU: slice.PerGPU, MiB: mib})
		}
		for _, builtIn := range nvidiaCatalogue {
			if len(model.Products) == 0 && builtIn.model == own.model && aboutEqual(builtIn.mib, own.mib) {
				own.products = append(own.products, builtIn.products...)
			}
		}
		all = append(all, own)
	}
	return append(all, nvidiaCatalogue...)
}

// aboutEqual reports whether two sizes may be of the same card. Error correction takes a sixteenth of some. Zero equals any size.
func aboutEqual(a, b int64) bool {
	return min(a, b) == 0 || 10*max(a-b, b-a) <= max(a, b)
}

// byProduct looks a card up by the name that its driver gives it. mib is the memory that the driver reports, or zero.
func (all nvidiaEntries) byProduct(product string, mib int64) NVIDIACard {
	key := vram.NameKey(product, nvidiaBrands)
	for _, e := range all {
		if aboutEqual(e.mib, mib) && slices.ContainsFunc(e.products, func(own string) bool { return nvidiaKey(own) == key }) {
			return NVIDIACard{Model: e.model, MiB: e.mib, Slices: e.slices, DeviceIDs: e.ids}
		}
	}
	return all.byModel(product, mib)
}

// builtInKeys has the keys of the built-in products, which are compared for every node in every pass.
var builtInKeys = func() map[string]string {
	known := map[string]string{}
	for _, e := range nvidiaCatalogue {
		for _, product := range e.products {
			known[product] = vram.NameKey(product, nvidiaBrands)
		}
	}
	return known
}()

func nvidiaKey(product string) string {
	if key, found := builtInKeys[product]; found {
		return key
	}
	return vram.NameKey(product, nvidiaBrands)
}

// byModel looks a card up by any name for its model. If that comes in several sizes, it picks the one nearest to the size in the
// name, or else to mib. With neither it does not guess, and returns only the model's name.
func (all nvidiaEntries) byModel(name string, mib int64) NVIDIACard {
	model, bytes := vram.ModelName(name, nvidiaBrands)
	model = cmp.Or(nvidiaAliases[vram.NameKey(name, nvidiaBrands)], nvidiaAliases[vram.NameKey(model, nil)], model)
	mib = cmp.Or(bytes>>20, mib)
	distance := func(size int64) int64 { return max(size-mib, mib-size) }
	card, found := NVIDIACard{Model: model}, false
	for _, e := range all {
		switch {
		case e.model != model || e.rare && (mib == 0 || !aboutEqual(e.mib, mib)):
		case found && aboutEqual(e.mib, card.MiB):
			card.DeviceIDs = slices.Concat(card.DeviceIDs, e.ids)
		case found && mib == 0:
			return NVIDIACard{Model: model}
		case !found || distance(e.mib) < distance(card.MiB):
			card, found = NVIDIACard{Model: model, MiB: e.mib, Slices: e.slices, DeviceIDs: e.ids}, true
		}
	}
	return card
}

// describe adds the products and their other names to a catalogue for reading requests.
func (all nvidiaEntries) describe(catalogue *vram.Catalogue) {
	maps.Copy(catalogue.Aliases, nvidiaAliases)
	for _, e := range slices.Backward(all) {
		product := vram.Product{Model: e.model}
		// Half-way to the model's other sizes is where this product ends.
		for _, other := range all {
			switch between := gibOf(e.mib+other.mib) / 2; {
			case other.model != e.model || aboutEqual(other.mib, e.mib):
			case other.mib < e.mib:
				product.MinGiB = max(product.MinGiB, between+1)
			default:
				product.MaxGiB = min(cmp.Or(product.MaxGiB, between), between)
			}
		}
		for _, name := range e.products {
			named := vram.NamedProduct{Product: product}
			if _, bytes := vram.ModelName(name, nvidiaBrands); bytes <= gibOf(e.mib)<<30 {
				named.Bytes = bytes
			}
			catalogue.Products[nvidiaKey(name)] = named
		}
	}
}

// ErrNoNVIDIAGPUs is returned for a node that has no label or resource of an NVIDIA GPU.
var ErrNoNVIDIAGPUs = errors.New("the node has no NVIDIA GPUs")

// NVIDIAGPUs is the Inspector's method of that name, with only the built-in catalogue.
func NVIDIAGPUs(node *corev1.Node) (NVIDIACard, int64, error) {
	return new(Inspector).NVIDIAGPUs(node)
}

// NVIDIAGPUs returns a node's card and how many it has, which no layout changes. The
// count is 0 where the labels do not tell, as when the layout is invalid.
func (in *Inspector) NVIDIAGPUs(node *corev1.Node) (NVIDIACard, int64, error) {
	labels := gfdLabels(node.Labels)
	if !nvidia.hasSignsOn(node) {
		return NVIDIACard{}, 0, ErrNoNVIDIAGPUs
	}
	product, profile := labels.product()
	if product == "" {
		return NVIDIACard{}, 0, errors.New("the node has no label " + nvidiaGPU + ".product; start NVIDIA's GPU Feature Discovery on it")
	}
	card := labels.card(nvidiaEntriesWith(in.added))
	return card, divideUp(positive(labels.of(nvidiaGPU, "count")), card.Slice(profile).PerGPU), nil
}

// KnowsNVIDIADevice reports whether a PCI device id, such as 233b, is that of a card in the catalogue.
func (in *Inspector) KnowsNVIDIADevice(id string) bool {
	return slices.ContainsFunc(nvidiaEntriesWith(in.added), func(e nvidiaEntry) bool { return slices.Contains(e.ids, id) })
}
