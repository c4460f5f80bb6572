package inspect

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// NVIDIACard is an NVIDIA model with one size of memory. A model that comes in two sizes has two of these.
type NVIDIACard struct {
	Model string
	// MiB is zero if the catalogue lacks the card.
	MiB int64
	// Slices are its MIG profiles, the smallest first.
	Slices []MIGSlice
}

// MIGSlice is one MIG profile of a card, such as 1g.10gb.
type MIGSlice struct {
	Profile string
	// PerGPU is how many such slices fit one card.
	PerGPU int64
	// MiB is what the driver reports, where that is known. Else it is the size in the name, which may be a tenth too much.
	MiB int64
}

// nvidiaCards is the catalogue of the NVIDIA cards that Kaiwo knows.
var nvidiaCards = []NVIDIACard{
	{Model: "k80", MiB: 11441},
	{Model: "p4", MiB: 7680},
	{Model: "p100", MiB: 16384},
	{Model: "v100", MiB: 16384},
	{Model: "v100", MiB: 32768},
	{Model: "t4", MiB: 15360},
	{Model: "l4", MiB: 23034},
	{Model: "l40", MiB: 46068},
	{Model: "l40s", MiB: 46068},
	{Model: "a10", MiB: 23028},
	{Model: "a10g", MiB: 23028},
	{Model: "a40", MiB: 46068},
	{"a30", 24576, []MIGSlice{sliceByName("1g.6gb", 4), sliceByName("2g.12gb", 2), sliceByName("4g.24gb", 1)}},
	{
		"a100", 40960, []MIGSlice{
			{"1g.5gb", 7, 4864}, sliceByName("1g.10gb", 4), {"2g.10gb", 3, 9984}, {"3g.20gb", 2, 20096},
			sliceByName("4g.20gb", 1), sliceByName("7g.40gb", 1),
		},
	},
	{"a100", 81920, sevenSliceProfiles("10", "20", "40", "80")},
	{
		"h100", 81559, []MIGSlice{
			{"1g.10gb", 7, 9984}, sliceByName("1g.20gb", 4), {"2g.20gb", 3, 20096}, {"3g.40gb", 2, 40320},
			sliceByName("4g.40gb", 1), sliceByName("7g.80gb", 1),
		},
	},
	{"h100-nvl", 95830, sevenSliceProfiles("12", "24", "47", "94")},
	{"h200", 143771, sevenSliceProfiles("18", "35", "71", "141")},
	{"b200", 183359, sevenSliceProfiles("23", "45", "90", "180")},
	{"rtx-6000-blackwell", 98304, []MIGSlice{sliceByName("1g.24gb", 4), sliceByName("2g.48gb", 2), sliceByName("4g.96gb", 1)}},
}

// productAliases maps product names that are longer or shorter than the catalogue's name to that name.
var productAliases = map[string]string{
	"h100-mega": "h100", "rtx-6000": "rtx-6000-blackwell", "rtx-6000-blackwell-server-edition": "rtx-6000-blackwell",
}

// migProfile matches the name of a MIG profile. Its groups are the number of compute slices and the memory in GB.
var migProfile = regexp.MustCompile(`^(?:\dc\.)?([1-7])g\.(\d{1,4})gb`)

// sevenSliceProfiles returns the MIG profiles of a card with seven compute slices. The arguments are the GB in the
// profiles' names for an eighth, a quarter, a half and all of its memory.
func sevenSliceProfiles(eighth, quarter, half, all string) []MIGSlice {
	return []MIGSlice{
		sliceByName("1g."+eighth+"gb", 7), sliceByName("1g."+quarter+"gb", 4), sliceByName("2g."+quarter+"gb", 3),
		sliceByName("3g."+half+"gb", 2), sliceByName("4g."+half+"gb", 1), sliceByName("7g."+all+"gb", 1),
	}
}

// sliceByName returns a MIG profile whose size is taken from its name.
func sliceByName(profile string, perGPU int64) MIGSlice {
	slice := MIGSlice{Profile: profile, PerGPU: perGPU}
	if match := migProfile.FindStringSubmatch(profile); match != nil {
		slice.MiB = 1024 * positive(match[2])
	}
	return slice
}

// Slice returns the card's MIG profile of that name, ignoring any suffix such as .me. For a profile that the catalogue
// lacks, it estimates the size and number from the name.
func (c NVIDIACard) Slice(profile string) MIGSlice {
	match := migProfile.FindStringSubmatch(profile)
	if match == nil {
		return sliceByName(profile, 1)
	}
	if i := slices.IndexFunc(c.Slices, func(slice MIGSlice) bool { return slice.Profile == match[0] }); i >= 0 {
		return c.Slices[i]
	}
	return sliceByName(profile, 7/positive(match[1]))
}

// nvidiaCardOf looks a product up in the catalogue. If the model comes in several sizes, it picks the one nearest to
// the size in the name, or else to mib. With neither it does not guess, and returns only the model's name.
func nvidiaCardOf(product string, mib int64) NVIDIACard {
	model, bytes := vram.ModelName(product, nvidiaBrands)
	model, mib = cmp.Or(productAliases[model], model), cmp.Or(bytes>>20, mib)
	sizes := slices.DeleteFunc(slices.Clone(nvidiaCards), func(card NVIDIACard) bool { return card.Model != model })
	if len(sizes) == 0 || len(sizes) > 1 && mib == 0 {
		return NVIDIACard{Model: model}
	}
	distance := func(card NVIDIACard) int64 { return max(card.MiB-mib, mib-card.MiB) }
	return slices.MinFunc(sizes, func(a, b NVIDIACard) int { return cmp.Compare(distance(a), distance(b)) })
}

// ErrNoNVIDIAGPUs is returned for a node that has no label or resource of an NVIDIA GPU.
var ErrNoNVIDIAGPUs = errors.New("the node has no NVIDIA GPUs")

// NVIDIAGPUs returns a node's card and how many it has, which no layout changes. The
// count is 0 where the labels do not tell, as when the layout is invalid.
func NVIDIAGPUs(node *corev1.Node) (NVIDIACard, int64, error) {
	labels := gfdLabels(node.Labels)
	if !nvidia.hasSignsOn(node) {
		return NVIDIACard{}, 0, ErrNoNVIDIAGPUs
	}
	product, profile := labels.product()
	if product == "" {
		return NVIDIACard{}, 0, errors.New("the node has no label " + nvidiaGPU + ".product; start NVIDIA's GPU Feature Discovery on it")
	}
	card := labels.card()
	return card, divideUp(positive(labels.of(nvidiaGPU, "count")), card.Slice(profile).PerGPU), nil
}
