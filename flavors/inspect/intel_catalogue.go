package inspect

import "github.com/kaiwo-scheduling/kaiwo/apis/settings"

// intelCatalogue holds the Intel models that Kaiwo knows without any setting. Sizes are rounded up, such as 14248 MiB
// to 14 GiB for a Flex 170. A Flex 140 card has two of the GPUs listed here.
var intelCatalogue = []settings.IntelModel{
	{Name: "flex140", DeviceIDs: []string{"56c1"}, VRAMGiB: 5, Driver: i915},
	{Name: "flex170", DeviceIDs: []string{"56c0"}, VRAMGiB: 14, Driver: i915},
	{Name: "max1100", DeviceIDs: []string{"0bda", "0bd9", "0bdb"}, VRAMGiB: 48, Driver: i915},
	// The names follow Intel's DRA driver. Other lists have 0bd6 as a Max 1550, whose size it has here, and 0b69 as the Max 1450.
	{Name: "max1450", DeviceIDs: []string{"0bd6"}, VRAMGiB: 128, Driver: i915},
	{Name: "max1550", DeviceIDs: []string{"0bd5", "0bd0", "0b69"}, VRAMGiB: 128, Driver: i915},
	{Name: "a310", DeviceIDs: []string{"56a6"}, VRAMGiB: 4, Driver: i915},
	{Name: "a380", DeviceIDs: []string{"56a5"}, VRAMGiB: 6, Driver: i915},
	{Name: "a580", DeviceIDs: []string{"56a2"}, VRAMGiB: 8, Driver: i915},
	{Name: "a750", DeviceIDs: []string{"56a1"}, VRAMGiB: 8, Driver: i915},
	{Name: "a770", DeviceIDs: []string{"56a0"}, VRAMGiB: 16, Driver: i915},
	{Name: "b570", DeviceIDs: []string{"e20c"}, VRAMGiB: 10, Driver: xe},
	{Name: "b580", DeviceIDs: []string{"e20b"}, VRAMGiB: 12, Driver: xe},
	{Name: "b50", DeviceIDs: []string{"e212"}, VRAMGiB: 16, Driver: xe},
	{Name: "b60", DeviceIDs: []string{"e211"}, VRAMGiB: 24, Driver: xe},
	{Name: "b65", DeviceIDs: []string{"e222"}, VRAMGiB: 32, Driver: xe},
	{Name: "b70", DeviceIDs: []string{"e223"}, VRAMGiB: 32, Driver: xe},
}

// integratedFamilies recognises integrated GPUs, and gives their kernel driver. The key is the first half of the PCI
// device id, which a generation of processors shares.
var integratedFamilies = map[string]string{
	"04": i915, "0a": i915, "0c": i915, "0d": i915, "0f": i915, "16": i915, "22": i915, "1a": i915,
	"5a": i915, "31": i915, "87": i915, "45": i915, "4e": i915, "b6": i915,
	"19": i915, "59": i915, "3e": i915, "9b": i915, "8a": i915, "9a": i915, "4c": i915, "46": i915,
	"a7": i915, "7d": i915, "64": xe, "b0": xe,
}
