package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning layouts", func() {
	It("splits a node", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, node)
		plan := newPlan("split", inlineRule(layout("CPX", "NPS4")))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 64)))
		Expect(simulator.Record(node.Name).Modes).To(HaveEach("CPX/NPS4"))
	})
})
