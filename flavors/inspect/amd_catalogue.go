package inspect

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// partitions gives the number of devices per GPU in each compute mode.
type partitions = map[settings.ComputeMode]int64

var eightWays = partitions{settings.DPX: 2, settings.QPX: 4, settings.CPX: 8}

// mi300a needs special handling: it shares its memory with the CPU, and its partitions do not get equal parts of all of it.
const mi300a = "mi300a"

// amdCatalogue holds the AMD models that Kaiwo knows without any setting. The ids are PCI device ids, of physical and
// virtual functions alike. Of two models with the same id, the first is taken unless the node's labels tell them apart.
var amdCatalogue = []settings.AMDModel{
	{Name: "mi210", DeviceIDs: []string{"740f", "7410"}, VRAMGiB: 64, ComputeUnits: 104},
	{Name: "mi250", DeviceIDs: []string{"740c"}, VRAMGiB: 64, ComputeUnits: 104, GPUsPerCard: 2},
	{Name: "mi250x", DeviceIDs: []string{"7408", "740c"}, VRAMGiB: 64, ComputeUnits: 110, GPUsPerCard: 2},
	{Name: mi300a, DeviceIDs: []string{"74a0"}, VRAMGiB: 128, ComputeUnits: 228, Partitions: partitions{settings.TPX: 3, settings.CPX: 6}},
	{Name: "mi300x", DeviceIDs: []string{"74a1", "74b5", "74a9", "74bd"}, VRAMGiB: 192, ComputeUnits: 304, Partitions: eightWays},
	{
		Name:         "mi308x",
		DeviceIDs:    []string{"74a2", "74b6", "74a8", "74bc"},
		VRAMGiB:      192,
		ComputeUnits: 80,
		Partitions:   partitions{settings.DPX: 2, settings.CPX: 4},
	},
	{Name: "mi325x", DeviceIDs: []string{"74a5", "74b9"}, VRAMGiB: 256, ComputeUnits: 304, Partitions: eightWays},
	{Name: "mi350p", DeviceIDs: []string{"75a8", "75b8"}, VRAMGiB: 144, ComputeUnits: 128, Partitions: partitions{settings.CPX: 4}},
	{Name: "mi350x", DeviceIDs: []string{"75a0", "75b0"}, VRAMGiB: 288, ComputeUnits: 256, Partitions: eightWays},
	{Name: "mi355x", DeviceIDs: []string{"75a3", "75b3"}, VRAMGiB: 288, ComputeUnits: 256, Partitions: eightWays},
	{Name: "v710", DeviceIDs: []string{"7460", "7461"}, VRAMGiB: 28, ComputeUnits: 54},
	{Name: "w7900", DeviceIDs: []string{"7448", "744a", "744b"}, VRAMGiB: 48, ComputeUnits: 96},
}

// amdModels returns the models from the settings followed by the built-in ones, so that the settings win.
func amdModels(added settings.Models) []settings.AMDModel {
	if len(added.AMD) == 0 {
		return amdCatalogue
	}
	return slices.Concat(added.AMD, amdCatalogue)
}
