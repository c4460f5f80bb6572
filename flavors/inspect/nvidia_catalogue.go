package inspect

import (
	"fmt"
	"slices"
)

// nvidiaEntry is one product in the catalogue. Products that differ only in their packaging have the same model and size.
type nvidiaEntry struct {
	model string
	// mib is the memory that the driver reports, or zero if the node has to say.
	mib int64
	// products are its names as the driver gives them, and ids its PCI device ids.
	products []string
	ids      []string
	slices   []MIGSlice
	// rare is set if a cloud that names the model without a size never means this product.
	rare bool
}

// nvidiaCatalogue holds the NVIDIA products that Kaiwo knows without any setting. Names and ids are from the README of NVIDIA's open
// kernel modules, or for older cards as nvidia-smi prints them. Only cards with MIG need ids.
var nvidiaCatalogue = nvidiaEntries{
	plainCard("k80", 11441, "Tesla K80"),
	plainCard("p4", 7680, "Tesla P4"),
	plainCard("p100", 16384, "Tesla P100-SXM2-16GB", "Tesla P100-PCIE-16GB"),
	{model: "p100", mib: 12193, products: []string{"Tesla P100-PCIE-12GB"}, rare: true},
	plainCard("v100", 16384, "Tesla V100-SXM2-16GB", "Tesla V100-PCIE-16GB"),
	plainCard("v100", 32768, "Tesla V100-SXM2-32GB", "Tesla V100-PCIE-32GB"),
	plainCard("v100s", 32768, "Tesla V100S-PCIE-32GB"),
	plainCard("t4", 15360, "Tesla T4"),
	plainCard("t4g", 15360, "NVIDIA T4G"),
	plainCard("a2", 15356, "NVIDIA A2"),
	plainCard("a10", 23028, "NVIDIA A10"),
	plainCard("a10g", 23028, "NVIDIA A10G"),
	plainCard("a16", 15356, "NVIDIA A16"),
	plainCard("a40", 46068, "NVIDIA A40"),
	plainCard("l4", 23034, "NVIDIA L4"),
	plainCard("l20", 46068, "NVIDIA L20"),
	plainCard("l40", 46068, "NVIDIA L40"),
	plainCard("l40s", 46068, "NVIDIA L40S"),
	plainCard("quadro-rtx-6000", 23040, "Quadro RTX 6000"),
	plainCard("rtx-6000-ada-generation", 49140, "NVIDIA RTX 6000 Ada Generation"),
	plainCard("rtx-2000-blackwell", 0, "NVIDIA RTX PRO 2000 Blackwell"),
	plainCard("rtx-4000-blackwell", 0, "NVIDIA RTX PRO 4000 Blackwell"),
	plainCard("rtx-4500-blackwell", 0, "NVIDIA RTX PRO 4500 Blackwell"),
	plainCard("rtx-5000-blackwell", 0, "NVIDIA RTX PRO 5000 Blackwell"),
	// A GB10 shares the host's memory, and its driver reports none.
	plainCard("gb10", 0, "NVIDIA GB10"),

	migCard("a30", 24576, a30Slices, "NVIDIA A30", "20b7"),
	migCard("a100", 40960, slicesOf40, "NVIDIA A100-SXM4-40GB", "20b0"),
	migCard("a100", 40960, slicesOf40, "NVIDIA A100-PCIE-40GB", "20f1"),
	migCard("a100", 81920, slicesOf80, "NVIDIA A100-SXM4-80GB", "20b2"),
	migCard("a100", 81920, slicesOf80, "NVIDIA A100 80GB PCIe", "20b5"),
	migCard("a100-pg509-200", 40960, slicesOf40, "NVIDIA A100-PG509-200", "20b0"),
	migCard("pg509-210", 81920, slicesOf80, "NVIDIA PG509-210", "20b2"),
	migCard("pg506-232", 98304, slicesOf96, "NVIDIA PG506-232", "20b6"),
	migCard("a800", 40960, slicesOf40, "NVIDIA A800-SXM4-40GB", "20bd"),
	migCard("a800", 81920, slicesOf80, "NVIDIA A800-SXM4-80GB", "20f3"),
	migCard("a800", 81920, slicesOf80, "NVIDIA A800 80GB PCIe", "20f5"),
	migCard("a800-lc", 81920, slicesOf80, "NVIDIA A800 80GB PCIe LC", "20f5"),
	migCard("a800-active", 40960, slicesOf40, "NVIDIA A800 40GB Active", "20f6"),

	migCard("h100", 81559, slicesOf80, "NVIDIA H100 80GB HBM3", "2330"),
	migCard("h100", 81559, slicesOf80, "NVIDIA H100 PCIe", "2331"),
	{model: "h100", mib: 95830, slices: slicesOf94, products: []string{"NVIDIA H100"}, ids: []string{"2339"}, rare: true},
	// The MIG manager's default configs have this id and the next for cards of these sizes. The README names neither.
	{model: "h100", mib: 97871, slices: slicesOf96, ids: []string{"233d"}, rare: true},
	{model: "a100", mib: 40960, slices: slicesOf40, ids: []string{"20b1"}},
	migCard("h100-nvl", 95830, slicesOf94, "NVIDIA H100 NVL", "2321"),
	migCard("h800", 81559, slicesOf80, "NVIDIA H800", "2324"),
	migCard("h800", 81559, slicesOf80, "NVIDIA H800 PCIe", "2322"),
	migCard("h800-nvl", 95830, slicesOf94, "NVIDIA H800 NVL", "233a"),
	migCard("h20", 97871, slicesOf96, "NVIDIA H20", "2329"),
	migCard("h20-3e", 143771, slicesOf141, "NVIDIA H20-3e", "232c"),
	migCard("h200", 143771, slicesOf141, "NVIDIA H200", "2335"),
	migCard("h200-nvl", 143771, slicesOf141, "NVIDIA H200 NVL", "233b"),
	// The size in these two names is that of the CPU's memory.
	migCard("gh200", 97871, slicesOf96, "NVIDIA GH200 120GB", "2342"),
	migCard("gh200", 97871, slicesOf96, "NVIDIA GH200 480GB", "2342"),
	migCard("gh200-144g", 146831, slicesOf144, "NVIDIA GH200 144G HBM3e", "2348"),

	migCard("b200", 183359, b200Slices, "NVIDIA B200", "2901", "2909"),
	migCard("gb200", 189471, gb200Slices, "NVIDIA GB200", "2941"),
	migCard("b300", 275040, b300Slices, "NVIDIA B300 SXM6 AC", "3182"),
	migCard("gb300", 284208, gb300Slices, "NVIDIA GB300", "31c2", "31c3"),
	migCard("rtx-6000-blackwell", 97887, rtxPro6000Slices, "NVIDIA RTX PRO 6000 Blackwell Server Edition", "2bb5"),
	migCard("rtx-6000-blackwell-workstation-edition", 97887, rtxPro6000Slices, "NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "2bb1"),
	migCard("rtx-6000-blackwell-max-q-workstation-edition", 97887, rtxPro6000Slices,
		"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "2bb4"),
}

// nvidiaAliases gives the model for the other names that people, clouds and vGPU guests use, in the form of vram.NameKey.
var nvidiaAliases = map[string]string{
	"h100mega": "h100", "h100nvlink": "h100", "a100nvlink": "a100", "b300ac": "b300",

	"rtxpro2000": "rtx-2000-blackwell", "rtxpro4000": "rtx-4000-blackwell",
	"rtxpro4500": "rtx-4500-blackwell", "rtxpro5000": "rtx-5000-blackwell",

	"rtxpro6000": "rtx-6000-blackwell", "rtxpro6000blackwell": "rtx-6000-blackwell", "rtxproserver6000": "rtx-6000-blackwell",
	"rtxpro6000blackwelldc": "rtx-6000-blackwell", "rtxserver6000": "rtx-6000-blackwell",
	"rtx6000blackwellserveredition": "rtx-6000-blackwell",
}

// These are the MIG profiles of each size of card, with the MiB that `nvidia-smi mig -lgip` shows. Where drivers differ, it is the least.
// Where no report was found, it is the size in the name.
var (
	slicesOf40  = sevenWays(migSize{5, 4864}, migSize{10, 9984}, migSize{20, 20096}, migSize{40, 40448})
	slicesOf80  = sevenWays(migSize{10, 9984}, migSize{20, 20096}, migSize{40, 40320}, migSize{80, 81152})
	slicesOf94  = sevenWays(migSize{12, 11008}, migSize{24, 22144}, migSize{47, 47232}, migSize{94, 95360})
	slicesOf96  = sevenWays(migSize{12, 11264}, migSize{24, 23552}, migSize{48, 47616}, migSize{96, 95232})
	slicesOf141 = sevenWays(migSize{18, 16384}, migSize{35, 33024}, migSize{71, 71168}, migSize{141, 143360})
	slicesOf144 = sevenWays(migSize{18, 17920}, migSize{36, 36096}, asNamed(72), asNamed(144))
	b200Slices  = sevenWays(migSize{23, 20992}, migSize{45, 45312}, migSize{90, 91648}, migSize{180, 182784})
	b300Slices  = sevenWays(asNamed(34), asNamed(67), asNamed(135), asNamed(269))
	gb300Slices = sevenWays(migSize{35, 34304}, asNamed(70), asNamed(139), asNamed(278))

	gb200Slices = slices.Concat(
		sevenWays(migSize{23, 22528}, migSize{47, 46592}, migSize{93, 93696}, migSize{186, 188416}),
		onSomeDrivers(migSize{24, 20480}.slice(1, "", 7), migSize{24, 20480}.slice(1, "+me", 1),
			asNamed(95).slice(3, "", 2), asNamed(95).slice(4, "", 1), asNamed(189).slice(7, "", 1)))

	a30Slices = []MIGSlice{
		asNamed(6).slice(1, "", 4), asNamed(6).slice(1, "+me", 1),
		asNamed(12).slice(2, "", 2), asNamed(12).slice(2, "+me", 1),
		asNamed(24).slice(4, "", 1),
	}

	rtxQuarter, rtxHalf, rtxAll = migSize{24, 23680}, asNamed(48), asNamed(96)

	rtxPro6000Slices = []MIGSlice{
		rtxQuarter.slice(1, "", 4), rtxQuarter.slice(1, "+gfx", 4), rtxQuarter.slice(1, "-me", 4),
		rtxQuarter.slice(1, "+me", 1), rtxQuarter.slice(1, "+me.all", 1),
		rtxHalf.slice(2, "", 2), rtxHalf.slice(2, "+gfx", 2), rtxHalf.slice(2, "-me", 2), rtxHalf.slice(2, "+me.all", 1),
		rtxAll.slice(4, "", 1), rtxAll.slice(4, "+gfx", 1),
	}
)

func plainCard(model string, mib int64, products ...string) nvidiaEntry {
	return nvidiaEntry{model: model, mib: mib, products: products}
}

func migCard(model string, mib int64, profiles []MIGSlice, product string, ids ...string) nvidiaEntry {
	return nvidiaEntry{model: model, mib: mib, slices: profiles, products: []string{product}, ids: ids}
}

// migSize is a part of a card's memory: the GB in a profile's name, and the MiB that such a slice has.
type migSize struct{ gb, mib int64 }

func asNamed(gb int64) migSize { return migSize{gb, gb * 1024} }

func (s migSize) slice(compute int, suffix string, perGPU int64) MIGSlice {
	return MIGSlice{Profile: fmt.Sprintf("%dg.%dgb%s", compute, s.gb, suffix), PerGPU: perGPU, MiB: s.mib}
}

// sevenWays returns the profiles of a card with seven compute slices.
func sevenWays(eighth, quarter, half, all migSize) []MIGSlice {
	return []MIGSlice{
		eighth.slice(1, "", 7), eighth.slice(1, "+me", 1), quarter.slice(1, "", 4), quarter.slice(2, "", 3),
		half.slice(3, "", 2), half.slice(4, "", 1), all.slice(7, "", 1),
	}
}

func onSomeDrivers(profiles ...MIGSlice) []MIGSlice {
	for i := range profiles {
		profiles[i].OnSomeDrivers = true
	}
	return profiles
}
