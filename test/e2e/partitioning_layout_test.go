package e2e

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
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

	DescribeTable("goes there and back with every generation of DCM",
		func(ctx context.Context, options amd.Options, split, whole corev1.ResourceName) {
			simulator := StartAMD(ctx, options)
			var nodes []*corev1.Node
			for _, generation := range []amd.Generation{amd.GenerationA, amd.GenerationB, amd.GenerationC} {
				node := AMDNode(fleet.MI300X("gen-" + strings.ToLower(string(generation))))
				node.Annotations[amd.GenerationAnnotation] = string(generation)
				// With delays, a step that does not wait finds what the last layout left.
				node.Annotations[agents.AttemptDelayAnnotation] = "500ms"
				node.Annotations[agents.PublishDelayAnnotation] = "500ms"
				nodes = append(nodes, node)
			}
			AddAMDNodes(ctx, nodes...)

			predicted := Predict(ctx, dcm.Manager, nodes[0], AMDLayout("CPX", "NPS4"))
			plan := NewPlan("layout", InlineRule(AMDLayout("CPX", "NPS4")))
			plan.Spec.Rollout = infra.Rollout{MaxParallel: 3, MaxUnavailable: 3}
			Expect(K8s.Create(ctx, plan)).To(Succeed())
			AwaitCompleted(ctx, plan)
			for _, node := range nodes {
				Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(split, 64)))
				Expect(DevicesOn(ctx, node)).To(Equal(predicted.Devices))
				Expect(simulator.Record(node.Name).Modes).To(HaveEach("CPX/NPS4"))
			}

			predicted = Predict(ctx, dcm.Manager, nodes[0], AMDLayout("SPX", "NPS1"))
			Edit(ctx, plan, func() { plan.Spec.Rules[0] = InlineRule(AMDLayout("SPX", "NPS1")) })
			AwaitCompleted(ctx, plan)
			for _, node := range nodes {
				Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(whole, 8)))
				Expect(DevicesOn(ctx, node)).To(Equal(predicted.Devices))
				Expect(simulator.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
			}
		},
		Entry("under the single naming strategy", amd.Options{}, fleet.GPU, fleet.GPU),
		Entry("under the mixed one", amd.Options{MixedNaming: true, PartitionLabel: true},
			corev1.ResourceName("amd.com/cpx_nps4"), corev1.ResourceName("amd.com/spx_nps1")),
	)

	It("gives a node two modes under the mixed naming strategy", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{MixedNaming: true})
		node := AMDNode(fleet.MI300X("gpu-1"))
		AddAMDNodes(ctx, node)
		ExpectChange(ctx, dcm.Manager, node, DCMProfile("heterogeneous_example"), Offers{"amd.com/cpx_nps1": 16, "amd.com/spx_nps1": 6})
	})

	It("restarts a device plugin that tolerates the taint", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{PluginToleratesTaint: true, MixedNaming: true})
		node := AMDNode(fleet.MI300X("gpu-1"))
		AddAMDNodes(ctx, node)
		plan := StartPlanFor(ctx, node, AMDLayout("CPX", "NPS4"), infra.Timeouts{})
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer("amd.com/cpx_nps4", 64), Offer("amd.com/spx_nps1", 0)))
		Expect(PartitioningOf(ctx, plan, node)()).
			To(HaveField("Status.Warnings", ContainElement(ContainSubstring(amd.Plugin+" tolerates the taint"))))
	})

	It("reports a node that a reboot made whole, and splits it again once told to", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("gpu-1"))
		AddAMDNodes(ctx, node)
		plan := StartPlanFor(ctx, node, AMDLayout("CPX", "NPS1"), infra.Timeouts{})
		AwaitCompleted(ctx, plan)

		// DCM applies its label again, but only after the device plugin has seen whole GPUs.
		Kubectl(ctx, "annotate", "--overwrite", "node", node.Name, amd.RebootAnnotation+"=", agents.AttemptDelayAnnotation+"=3s")
		Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanDegraded, "left their profile", node.Name))
		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(HaveCondition(infra.ConditionDrifted, metav1.ConditionTrue, "Drifted", "8 amd.com/gpu of 192Gi"))
		Eventually(ctx, func() []string { return simulator.Record(node.Name).Modes }).Should(HaveEach("CPX/NPS1"))
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 8)))

		Kubectl(ctx, "annotate", "--overwrite", "node", node.Name, agents.AttemptDelayAnnotation+"=0s")
		RetryPartitioning(ctx, plan, node)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 64)))
	})
})
