package inspect

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// NVIDIACard is a model with one size of memory.
type NVIDIACard struct {
	Model string
	// MiB is zero if the catalogue lacks the card.
	MiB int64
	// Slices are its MIG profiles, the smallest first.
	Slices []MIGSlice
}

// MIGSlice is a MIG profile on one card.
type MIGSlice struct {
	Profile string
	PerGPU  int64
	// MiB is what the driver reports, where that is known. Else it is the size in the name, which may be a tenth too much.
	MiB int64
}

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
	{"a30", 24576, []MIGSlice{named("1g.6gb", 4), named("2g.12gb", 2), named("4g.24gb", 1)}},
	{"a100", 40960, []MIGSlice{{"1g.5gb", 7, 4864}, named("1g.10gb", 4), {"2g.10gb", 3, 9984}, {"3g.20gb", 2, 20096}, named("4g.20gb", 1), named("7g.40gb", 1)}},
	{"a100", 81920, sevenWays("10", "20", "40", "80")},
	{"h100", 81559, []MIGSlice{{"1g.10gb", 7, 9984}, named("1g.20gb", 4), {"2g.20gb", 3, 20096}, {"3g.40gb", 2, 40320}, named("4g.40gb", 1), named("7g.80gb", 1)}},
	{"h100-nvl", 95830, sevenWays("12", "24", "47", "94")},
	{"h200", 143771, sevenWays("18", "35", "71", "141")},
	{"b200", 183359, sevenWays("23", "45", "90", "180")},
	{"rtx-6000-blackwell", 98304, []MIGSlice{named("1g.24gb", 4), named("2g.48gb", 2), named("4g.96gb", 1)}},
}

// productAliases are names that say more or less than the model.
var productAliases = map[string]string{
	"h100-mega": "h100", "rtx-6000": "rtx-6000-blackwell", "rtx-6000-blackwell-server-edition": "rtx-6000-blackwell",
}

var migProfile = regexp.MustCompile(`^(?:\dc\.)?([1-7])g\.(\d{1,4})gb`)

// sevenWays takes the GB of an eighth, a quarter, a half and all of a card with seven compute slices.
func sevenWays(eighth, quarter, half, all string) []MIGSlice {
	return []MIGSlice{
		named("1g."+eighth+"gb", 7), named("1g."+quarter+"gb", 4), named("2g."+quarter+"gb", 3),
		named("3g."+half+"gb", 2), named("4g."+half+"gb", 1), named("7g."+all+"gb", 1),
	}
}

func named(profile string, perGPU int64) MIGSlice {
	slice := MIGSlice{Profile: profile, PerGPU: perGPU}
	if match := migProfile.FindStringSubmatch(profile); match != nil {
		slice.MiB = 1024 * positive(match[2])
	}
	return slice
}

// Slice looks a profile up, whatever ending such as .me it has. One that the catalogue lacks is judged by its name.
func (c NVIDIACard) Slice(profile string) MIGSlice {
	match := migProfile.FindStringSubmatch(profile)
	if match == nil {
		return named(profile, 1)
	}
	if i := slices.IndexFunc(c.Slices, func(slice MIGSlice) bool { return slice.Profile == match[0] }); i >= 0 {
		return c.Slices[i]
	}
	return named(profile, 7/positive(match[1]))
}

// nvidiaCardOf picks among a model's sizes by the one in its name, else by mib. With neither it does not guess.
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

// ErrNoNVIDIAGPUs says that nothing on a node speaks of an NVIDIA GPU.
var ErrNoNVIDIAGPUs = errors.New("the node has no NVIDIA GPUs")

// NVIDIAGPUs returns a node's card and how many it has, which no layout changes. The
// count is 0 where the labels do not tell, as when the layout is invalid.
func NVIDIAGPUs(node *corev1.Node) (NVIDIACard, int64, error) {
	labels := gfdLabels(node.Labels)
	if !nvidia.leftTraces(node) {
		return NVIDIACard{}, 0, ErrNoNVIDIAGPUs
	}
	product, profile := labels.product()
	if product == "" {
		return NVIDIACard{}, 0, errors.New("the node has no label " + nvidiaGPU + ".product; start NVIDIA's GPU Feature Discovery on it")
	}
	card := labels.card()
	return card, divideUp(positive(labels.of(nvidiaGPU, "count")), card.Slice(profile).PerGPU), nil
}
