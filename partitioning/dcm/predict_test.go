package dcm

import (
	"testing"

	. "github.com/onsi/gomega"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestPredict(t *testing.T) {
	g := NewWithT(t)
	predict := func(from fleet.Builder, target infra.Target, namesByMode bool) []inspect.Devices {
		model, _, err := clientless.inspector.AMDGPUs(from.Node())
		g.Expect(err).NotTo(HaveOccurred())
		return clientless.predict(from.Node(), model, target, namesByMode)
	}
	devicesOf := func(node fleet.Builder) []inspect.Devices {
		shape, err := clientless.inspector.Node(node.Node())
		g.Expect(err).NotTo(HaveOccurred())
		return shape.Devices
	}
	g.Expect(predict(wholeNode, toCPX, false)).To(Equal(devicesOf(splitNode)))
	g.Expect(predict(wholeNode, toCPX, true)).To(Equal(devicesOf(fleet.MI300XCPXOneShort("n"))))
	g.Expect(predict(splitNode, toSPX, false)).To(Equal(devicesOf(wholeNode)))
	g.Expect(predict(splitNode, toMixed, true)).To(Equal(devicesOf(fleet.MI300XMixed("n"))))
	g.Expect(predict(fleet.MI210("n"), toSPX, true)).To(Equal(devicesOf(fleet.MI210("n"))))

	g.Expect(predict(wholeNode, infra.Target{Layout: toCPX.Layout, SkippedGPUs: 1}, false)).To(BeNil())
	toSixths := infra.Target{Layout: []infra.GPUGroup{{Mode: "CPX/NPS1", GPUs: 8, DevicesPerGPU: 6}}}
	g.Expect(predict(fleet.MI300A("n"), toSixths, false)).To(BeNil())
}
