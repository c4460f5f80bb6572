package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning layouts", func() {
	It("takes 8 MI300X from SPX to CPX and back, and flavors, quota and a waiting job follow", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("gpu-1"))
		AddAMDNodes(ctx, node)
		whole := node.Labels[keys.NodePool]
		Expect(whole).To(HavePrefix("mi300x-8x192gi"))
		job := SubmitJob(ctx, "small", "image: busybox, gpuResources: {totalVram: 20Gi, partitioned: true}")
		Eventually(ctx, Latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateError))

		By("splitting")
		plan := NewPlan("layout", InlineRule(AMDLayout("CPX", "NPS4")))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 64)))
		Expect(node.Labels).To(HaveKeyWithValue("amd.com/gpu.vram", "24G"))
		split := node.Labels[keys.NodePool]
		Expect(split).To(HavePrefix("mi300x-64x24gi"))
		AwaitOnlyFlavor(ctx, split, 64)
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn(node.Name, 1)))
		for _, object := range []client.Object{plan, node} {
			Eventually(ctx, EventsOf(ctx, object)).
				Should(ContainElement(And(HavePrefix("PartitioningSucceeded"), ContainSubstring("64 amd.com/gpu"))))
		}

		By("going back")
		Expect(K8s.Delete(ctx, job)).To(Succeed())
		Eventually(ctx, func() []corev1.Pod { return PodsOf(ctx, job) }).Should(BeEmpty())
		Edit(ctx, plan, func() { plan.Spec.Rules[0] = InlineRule(AMDLayout("SPX", "NPS1")) })
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 8)))
		Expect(node.Labels).To(And(HaveKeyWithValue("amd.com/gpu.vram", "192G"), HaveKeyWithValue(keys.NodePool, whole)))
		AwaitOnlyFlavor(ctx, whole, 8)
		Expect(simulator.Record(node.Name)).To(And(
			HaveField("Modes", HaveEach("SPX/NPS1")), HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false),
		))
	})
})
