package inspect_test

import (
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

const nfd = "gpu.intel.com/device-id."

// a770 shares the resource i915 with an integrated GPU.
var a770 = cpu.Labels(nfd, "0300-4626.present=true 0300-4626.count=2 0300-56a0.present=true")

var readableIntel = cases{
	"shared":                        {fleet.Flex170("n", 2, 20), "20 gpu.intel.com/i915: flex170 shared 14Gi 1/10 unreserved"},
	"beside an integrated GPU":      {fleet.B60("n"), "1 gpu.intel.com/xe: b60 whole 24Gi 1/1"},
	"whole":                         {fleet.Flex170("n", 2, 2), "2 gpu.intel.com/i915: flex170 whole 14Gi 1/1"},
	"SR-IOV":                        {fleet.Flex170("n", 2+14, 14), "14 gpu.intel.com/i915: flex170 partitioned 2Gi 1/7"},
	"half given to machines":        {fleet.Flex170("n", 4, 2), "2 gpu.intel.com/i915: flex170 whole 14Gi 1/1"},
	"one given, which needs saying": {stating(fleet.Flex170("n", 4, 3), "kind=whole"), "3 gpu.intel.com/i915: flex170 whole 14Gi 1/1"},
	"functions of a stated size": {
		stating(fleet.Flex170("n", 4, 2), "kind=partitioned vram=4Gi"), "2 gpu.intel.com/i915: flex170 partitioned 4Gi 1/3",
	},
	"on the other driver": {fleet.Flex170("n", 2, 0).Resource(fleet.Xe, "2"), "2 gpu.intel.com/xe: flex170 whole 14Gi 1/1"},
	"only the product": {
		cpu.Label("gpu.intel.com/product", "Max_1550").Resource(fleet.I915, "4"), "4 gpu.intel.com/i915: max1550 whole 128Gi 1/1",
	},
	"only an integrated GPU":   {cpu.Labels(nfd, "0300-a7a0.present=true 0300-a7a0.count=1").Resource(fleet.I915, "10"), ""},
	"one without a plugin":     {cpu.Label("intel.feature.node.kubernetes.io/gpu", "true"), ""},
	"an integrated GPU hidden": {a770.Resource(fleet.I915, "1"), "1 gpu.intel.com/i915: a770 whole 16Gi 1/1"},
	"the smaller variant":      {stating(a770, "vram=8Gi").Resource(fleet.I915, "1"), "1 gpu.intel.com/i915: a770 whole 8Gi 1/1"},
	"an id that is not catalogued": {
		stating(cpu, "model=B99 vram=32G").Label(nfd+"0300-e2ff.count", "2").Resource(fleet.Xe, "2"),
		"2 gpu.intel.com/xe: b99 whole 32Gi 1/1",
	},
	"B65":      {cpu.Label(nfd+"0300-e222.count", "4").Resource(fleet.Xe, "4"), "4 gpu.intel.com/xe: b65 whole 32Gi 1/1"},
	"B70":      {cpu.Label(nfd+"0300-e223.count", "1").Resource(fleet.Xe, "1"), "1 gpu.intel.com/xe: b70 whole 32Gi 1/1"},
	"A750":     {cpu.Label(nfd+"0300-56a1.count", "3").Resource(fleet.I915, "3"), "3 gpu.intel.com/i915: a750 whole 8Gi 1/1"},
	"Max 1450": {cpu.Label(nfd+"0380-0bd6.count", "8").Resource(fleet.I915, "8"), "8 gpu.intel.com/i915: max1450 whole 128Gi 1/1"},
	"two models, shared": {
		cpu.Labels(nfd, "0300-56a0.count=2 0300-e211.present=true").Resource(fleet.I915, "5").Resource(fleet.Xe, "5"),
		"5 gpu.intel.com/i915: a770 shared 16Gi 1/5 unreserved; 5 gpu.intel.com/xe: b60 shared 24Gi 1/5 unreserved",
	},
	"two models, counted together": {
		cpu.Labels(nfd, "0300-56a0.count=5 0300-e211.present=true").Resource(fleet.I915, "3").Resource(fleet.Xe, "2"),
		"3 gpu.intel.com/i915: a770 whole 16Gi 1/1; 2 gpu.intel.com/xe: b60 whole 24Gi 1/1",
	},
	"a model on each driver": {
		cpu.Labels(nfd, "0380-56c0.present=true 0300-e211.present=true").Resource(fleet.I915, "2").Resource(fleet.Xe, "1"),
		"2 gpu.intel.com/i915: flex170 whole 14Gi 1/1; 1 gpu.intel.com/xe: b60 whole 24Gi 1/1",
	},
}

func TestIntel(t *testing.T) {
	expectShapes(t, readableIntel)
	expectProblems(t, cases{
		"no labels": {cpu.Resource(fleet.Xe, "1"), "no label says which model"},
		"an unknown id": {
			cpu.Label(nfd+"0300-e2ff.present", "true").Resource(fleet.Xe, "1"), "e2ff is not in the catalogue; add",
		},
		"only for monitoring":        {fleet.Flex170("n", 2, 0), "offers none"},
		"only the integrated GPU":    {fleet.B60("n").Resource(fleet.Xe, "0"), "offers none"},
		"an integrated GPU mixed in": {a770.Resource(fleet.I915, "2"), "either of two GPUs, 56a0 and 4626; hide one"},
		"functions of unknown size":  {stating(fleet.Flex170("n", 4, 2), "kind=partitioned"), "stated.gpu.vram"},
	})
}

func TestSettingsAddIntelModels(t *testing.T) {
	s := settings.Default()
	s.Models.Intel = []settings.IntelModel{
		{Name: "b99", DeviceIDs: []string{"e2ff"}, VRAMGiB: 32, Driver: "xe"},
		{Name: "new", DeviceIDs: []string{"d740"}, Driver: "i915"},
	}
	node := cpu.Labels(nfd, "0300-d740.count=3 0300-e2ff.present=true").Resource(fleet.I915, "1").Resource(fleet.Xe, "2").Node()
	if shape, err := inspect.New(s).Node(node); summary(shape) != "2 gpu.intel.com/xe: b99 whole 32Gi 1/1" {
		t.Errorf("got %q, %v", summary(shape), err)
	}
}
