package inspect

import (
	"slices"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// amdCard is all that Kaiwo knows of one AMD product. Its DeviceIDs are PCI device ids, of physical and virtual functions alike.
type amdCard struct {
	settings.AMDModel

	// guestIDs are those of its ids that a virtual machine sees.
	guestIDs []string
	// otherNames are those of its product names that do not give its model, without their brands.
	otherNames []string
	// layouts are the pairs of compute and memory mode that it takes. They are nil if AMD has published no full list.
	layouts []string
	// nameWins is set for a card that is named after its product-name label, since AMD gives variants the same id. The entry serves
	// where that label is missing, or says only "AMD Radeon Graphics".
	nameWins bool
}

// partitions gives the number of devices per GPU in each compute mode.
type partitions = map[settings.ComputeMode]int64

var (
	eightWays = partitions{settings.DPX: 2, settings.QPX: 4, settings.CPX: 8}

	mi300Layouts = []string{"SPX/NPS1", "DPX/NPS1", "DPX/NPS2", "QPX/NPS1", "QPX/NPS4", "CPX/NPS1", "CPX/NPS4"}
	mi350Layouts = []string{"SPX/NPS1", "DPX/NPS1", "DPX/NPS2", "QPX/NPS1", "QPX/NPS2", "CPX/NPS1", "CPX/NPS2"}
)

// mi300a needs special handling: it shares its memory with the CPU, and its partitions do not get equal parts of all of it.
const mi300a = "mi300a"

// amdCatalogue holds the AMD cards that Kaiwo knows without any setting. Of two with the same id, the first is taken unless the node's
// labels tell them apart.
var amdCatalogue = []amdCard{
	amdGPU("mi210", "740f", 64, 104).inGuests("7410"),
	amdGPU("mi250", "740c", 64, 104).twoToACard(),
	amdGPU("mi250x", "7408 740c", 64, 110).twoToACard(),
	amdGPU(mi300a, "74a0", 128, 228).splitting(partitions{settings.TPX: 3, settings.CPX: 6}, nil),
	amdGPU("mi300x", "74a1 74a9", 192, 304).inGuests("74b5 74bd").splitting(eightWays, mi300Layouts),
	amdGPU("mi308x", "74a2 74a8", 192, 80).inGuests("74b6 74bc").splitting(partitions{settings.DPX: 2, settings.CPX: 4}, nil),
	amdGPU("mi325x", "74a5", 256, 304).inGuests("74b9").splitting(eightWays, mi300Layouts).alsoCalled("MI325 OAM"),
	amdGPU("mi350p", "75a8", 144, 128).inGuests("75b8").splitting(partitions{settings.CPX: 4}, nil),
	amdGPU("mi350x", "75a0", 288, 256).inGuests("75b0").splitting(eightWays, mi350Layouts).alsoCalled("MI350 OAM"),
	amdGPU("mi355x", "75a3", 288, 256).inGuests("75b3").splitting(eightWays, mi350Layouts).alsoCalled("MI355 OAM"),
	amdGPU("v710", "7460", 28, 54).inGuests("7461").alsoCalled("V710 MxGPU"),
	amdGPU("w7900", "7448 744a 744b", 48, 96).alsoCalled("W7900 Dual Slot", "W7900D"),

	amdGPU("mi100", "738c", 32, 120).unlessNamed(),
	amdGPU("ai-r9700", "7551", 32, 64).unlessNamed(),
	// This one is known only by its name.
	amdGPU("ai-r9700s", "", 32, 0).unlessNamed(),
	amdGPU("ai-r9600d", "7551", 32, 48).unlessNamed(),
	amdGPU("w7800", "745e", 32, 70).unlessNamed(),
	amdGPU("w7800-48gb", "7449", 48, 70).unlessNamed(),
	amdGPU("w7700", "7470", 16, 48).unlessNamed(),
	amdGPU("w6800", "73a3", 32, 60).unlessNamed(),
	amdGPU("rx-9070-xt", "7550", 16, 64).unlessNamed(),
	amdGPU("rx-9070", "7550", 16, 56).unlessNamed(),
	amdGPU("rx-9060-xt", "7590", 16, 32).unlessNamed(),
	amdGPU("rx-9060", "7590", 8, 28).unlessNamed(),
	amdGPU("rx-7900-xtx", "744c", 24, 96).unlessNamed(),
	amdGPU("rx-7900-xt", "744c", 20, 84).unlessNamed(),
	amdGPU("rx-7900-gre", "744c", 16, 80).unlessNamed(),
	amdGPU("rx-7800-xt", "747e", 16, 60).unlessNamed(),
	amdGPU("rx-7700-xt", "747e", 12, 54).unlessNamed(),
	amdGPU("rx-7700", "747e", 16, 40).unlessNamed(),
}

// amdInstanceTypes has the GPUs of the clouds' machines, for nodes without AMD's labeller. A guest cannot partition them, so the
// instance type says all.
var amdInstanceTypes = map[string]struct {
	deviceID string
	gpus     int64
}{
	"standard_nd96isr_mi300x_v5": {"74b5", 8},
	"standard_nd96is_mi300x_v5":  {"74b5", 8},
}

// isAMDIntegrated reports whether a PCI device id is in the ranges that AMD uses for the graphics in its processors.
func isAMDIntegrated(id string) bool {
	return len(id) == 4 && (id[0] == '1' || id[:2] == "98")
}

func amdGPU(name, ids string, gib, computeUnits int64) amdCard {
	return amdCard{AMDModel: settings.AMDModel{Name: name, DeviceIDs: strings.Fields(ids), VRAMGiB: gib, ComputeUnits: computeUnits}}
}

func (c amdCard) inGuests(ids string) amdCard {
	c.guestIDs = strings.Fields(ids)
	c.DeviceIDs = slices.Concat(c.DeviceIDs, c.guestIDs)
	return c
}

func (c amdCard) splitting(into partitions, layouts []string) amdCard {
	c.Partitions, c.layouts = into, layouts
	return c
}

func (c amdCard) alsoCalled(names ...string) amdCard {
	c.otherNames = names
	return c
}

func (c amdCard) twoToACard() amdCard {
	c.GPUsPerCard = 2
	return c
}

func (c amdCard) unlessNamed() amdCard {
	c.nameWins = true
	return c
}

// describeAMDProducts adds the names that vram.ModelName would misread: a card's other names, and those with a brand or a size in their
// middle or at their end.
func describeAMDProducts(added settings.Models, catalogue *vram.Catalogue) {
	for _, card := range amdCards(added) {
		product := vram.NamedProduct{Product: vram.Product{Model: card.Name}}
		for _, name := range card.otherNames {
			catalogue.Products[vram.NameKey(name, nil)] = product
		}
		if rest, isAIPro := strings.CutPrefix(card.Name, "ai-"); isAIPro {
			catalogue.Products[vram.NameKey("ai pro "+rest, nil)] = product
		} else if strings.HasSuffix(card.Name, "gb") {
			catalogue.Products[vram.NameKey(card.Name, nil)] = product
		}
	}
}

// amdCards returns the models from the settings followed by the built-in ones, so that the settings win.
func amdCards(added settings.Models) []amdCard {
	if len(added.AMD) == 0 {
		return amdCatalogue
	}
	cards := make([]amdCard, len(added.AMD), len(added.AMD)+len(amdCatalogue))
	for i, model := range added.AMD {
		cards[i].AMDModel = model
	}
	return append(cards, amdCatalogue...)
}

// amdCards returns the cards by which a node is read. A model that the admin has stated wins over those to which a name is preferred.
func (e nodeInfo) amdCards() []amdCard {
	if e.stated.model == "" {
		return amdCards(e.added)
	}
	return slices.DeleteFunc(slices.Clone(amdCards(e.added)), func(card amdCard) bool { return card.nameWins })
}
