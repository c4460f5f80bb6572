package nvidia

import (
	"testing"

	. "github.com/onsi/gomega"
)

var h100 = hardware{card: cards["NVIDIA-H100-80GB-HBM3"], gpus: make([]gpu, 2)}

func TestOneMistakeVoidsEveryMIGConfig(t *testing.T) {
	isRead := func(other string) bool {
		_, known := h100.wanted("{version: v1, mig-configs: {whole: [{devices: all, mig-enabled: false}], other: ["+other+"]}}", "whole")
		return known
	}
	for other, want := range map[string]bool{
		`{device-filter: "0x233010DE:0x16C110DE", devices: [0], mig-enabled: true, mig-devices: {}}`: true,
		"{devices: all, mig-enabled: true, mig-devices: {1g.10gb+me: 1, 2g.20gb: 0}}":                true,

		"{device-filter: 0x233010DE, devices: all, mig-enabled: false}": false,
		"{devices: all, mig-enabled: false, comment: whole}":            false,
		"{devices: all, mig-enabled: true}":                             false,
		"{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 0}}":  false,
		"{devices: all, mig-enabled: true, mig-devices: {1g.10GB: 1}}":  false,
		"{devices: all, mig-enabled: false, mig-devices: {1g.10gb: 1}}": false,
		"{devices: some, mig-enabled: false}":                           false,
		"{mig-enabled: false}":                                          false,
		"":                                                              false,
	} {
		NewWithT(t).Expect(isRead(other)).To(Equal(want), other)
	}
}

func TestSlicesMustFitAGPUTogether(t *testing.T) {
	g := NewWithT(t)
	holds := func(instances map[string]int64) bool { return h100.holds([]gpu{{true, instances}}) }
	g.Expect(holds(map[string]int64{"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1})).To(BeTrue())
	g.Expect(holds(map[string]int64{"1g.10gb": 1, "3g.40gb": 2})).To(BeFalse(), "the memory is used up")
	g.Expect(holds(map[string]int64{"1g.10gb": 2, "2g.20gb": 3})).To(BeFalse(), "the compute slices are used up")
	g.Expect(holds(map[string]int64{"1g.10gb+me": 7})).To(BeFalse())
	g.Expect(holds(map[string]int64{"1g.10gb+gfx": 1})).To(BeFalse())
}

func TestThePluginExitsOnASharingSectionThatSharesNothing(t *testing.T) {
	for text, want := range map[string]bool{
		"version: v1": true,
		"sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2}]}}": true,
		"sharing: {timeSlicing: {resource: [{name: gpu, replicas: 2}]}}":  false,
		"sharing: {mps: {resources: [{name: gpu, replicas: 1}]}}":         false,
	} {
		NewWithT(t).Expect(new(pluginView).configure(text)).To(Equal(want), text)
	}
}

func TestThePluginExitsOnMPSUnderTheMixedStrategy(t *testing.T) {
	for strategy, want := range map[string]bool{single: false, mixed: true} {
		NewWithT(t).Expect(pluginView{hardware: h100, whole: 2, strategy: strategy, method: mps}.pluginExits()).To(Equal(want), strategy)
	}
}
