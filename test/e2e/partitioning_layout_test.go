package e2e

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning layouts", func() {
	It("takes 8 MI300X from SPX to CPX and back, and flavors, quota and a waiting job follow", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, node)
		whole := node.Labels[keys.NodePool]
		Expect(whole).To(HavePrefix("mi300x-8x192gi"))
		job := submitJob(ctx, "small", "image: busybox, gpuResources: {totalVram: 20Gi, partitioned: true}")
		Eventually(ctx, latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateError))

		By("splitting")
		plan := newPlan("layout", inlineRule(layout("CPX", "NPS4")))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 64)))
		Expect(node.Labels).To(HaveKeyWithValue("amd.com/gpu.vram", "24G"))
		split := node.Labels[keys.NodePool]
		Expect(split).To(HavePrefix("mi300x-64x24gi"))
		awaitOnlyFlavor(ctx, split, 64)
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Expect(podsOf(ctx, job)).To(ConsistOf(runOn(node.Name, 1)))
		for _, object := range []client.Object{plan, node} {
			Eventually(ctx, eventsOf(ctx, object)).Should(ContainElement(And(HavePrefix("PartitioningSucceeded"), ContainSubstring("64 amd.com/gpu"))))
		}

		By("going back")
		Expect(k8s.Delete(ctx, job)).To(Succeed())
		Eventually(ctx, func() []corev1.Pod { return podsOf(ctx, job) }).Should(BeEmpty())
		edit(ctx, plan, func() { plan.Spec.Rules[0] = inlineRule(layout("SPX", "NPS1")) })
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 8)))
		Expect(node.Labels).To(And(HaveKeyWithValue("amd.com/gpu.vram", "192G"), HaveKeyWithValue(keys.NodePool, whole)))
		awaitOnlyFlavor(ctx, whole, 8)
		Expect(simulator.Record(node.Name)).To(And(
			HaveField("Modes", HaveEach("SPX/NPS1")), HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false),
		))
	})

	DescribeTable("goes there and back with every generation of DCM",
		func(ctx context.Context, options amd.Options, split, whole corev1.ResourceName) {
			simulator := startAMD(ctx, options)
			var nodes []*corev1.Node
			for _, generation := range []amd.Generation{amd.GenerationA, amd.GenerationB, amd.GenerationC} {
				node := amdNode(fleet.MI300X("gen-" + strings.ToLower(string(generation))))
				node.Annotations[amd.GenerationAnnotation] = string(generation)
				// With delays, a step that does not wait finds what the last layout left.
				node.Annotations[agents.AttemptDelayAnnotation] = "500ms"
				node.Annotations[agents.PublishDelayAnnotation] = "500ms"
				nodes = append(nodes, node)
			}
			addAMDNodes(ctx, nodes...)

			predicted := predict(ctx, dcm.Manager, nodes[0], layout("CPX", "NPS4"))
			plan := newPlan("layout", inlineRule(layout("CPX", "NPS4")))
			plan.Spec.Rollout = infra.Rollout{MaxParallel: 3, MaxUnavailable: 3}
			Expect(k8s.Create(ctx, plan)).To(Succeed())
			awaitCompleted(ctx, plan)
			for _, node := range nodes {
				Expect(latest(ctx, node)()).To(And(beInService(), offer(split, 64)))
				Expect(devicesOn(ctx, node)).To(Equal(predicted.Devices))
				Expect(simulator.Record(node.Name).Modes).To(HaveEach("CPX/NPS4"))
			}

			predicted = predict(ctx, dcm.Manager, nodes[0], layout("SPX", "NPS1"))
			edit(ctx, plan, func() { plan.Spec.Rules[0] = inlineRule(layout("SPX", "NPS1")) })
			awaitCompleted(ctx, plan)
			for _, node := range nodes {
				Expect(latest(ctx, node)()).To(And(beInService(), offer(whole, 8)))
				Expect(devicesOn(ctx, node)).To(Equal(predicted.Devices))
				Expect(simulator.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
			}
		},
		Entry("under the single naming strategy", amd.Options{}, fleet.GPU, fleet.GPU),
		Entry("under the mixed one", amd.Options{MixedNaming: true, PartitionLabel: true},
			corev1.ResourceName("amd.com/cpx_nps4"), corev1.ResourceName("amd.com/spx_nps1")),
	)

	It("gives a node two modes under the mixed naming strategy", func(ctx context.Context) {
		startAMD(ctx, amd.Options{MixedNaming: true})
		node := amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, node)
		expectChange(ctx, dcm.Manager, node, dcmProfile("heterogeneous_example"), offers{"amd.com/cpx_nps1": 16, "amd.com/spx_nps1": 6})
	})

	It("restarts a device plugin that tolerates the taint", func(ctx context.Context) {
		startAMD(ctx, amd.Options{PluginToleratesTaint: true, MixedNaming: true})
		node := amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, node)
		plan := startPlanFor(ctx, node, layout("CPX", "NPS4"), infra.Timeouts{})
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer("amd.com/cpx_nps4", 64), offer("amd.com/spx_nps1", 0)))
		Expect(partitioningOf(ctx, plan, node)()).To(HaveField("Status.Warnings", ContainElement(ContainSubstring(amd.Plugin+" tolerates the taint"))))
	})

	It("reports a node that a reboot made whole, and splits it again once told to", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("gpu-1"))
		addAMDNodes(ctx, node)
		plan := startPlanFor(ctx, node, layout("CPX", "NPS1"), infra.Timeouts{})
		awaitCompleted(ctx, plan)

		// DCM applies its label again, but only after the device plugin has seen whole GPUs.
		kubectl(ctx, "annotate", "--overwrite", "node", node.Name, amd.RebootAnnotation+"=", agents.AttemptDelayAnnotation+"=3s")
		Eventually(ctx, latest(ctx, plan)).Should(bePhase(infra.PlanDegraded, "left their profile", node.Name))
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(haveCondition(infra.ConditionDrifted, metav1.ConditionTrue, "Drifted", "8 amd.com/gpu of 192Gi"))
		Eventually(ctx, func() []string { return simulator.Record(node.Name).Modes }).Should(HaveEach("CPX/NPS1"))
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 8)))

		kubectl(ctx, "annotate", "--overwrite", "node", node.Name, agents.AttemptDelayAnnotation+"=0s")
		retryPartitioning(ctx, plan, node)
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 64)))
	})
})

// awaitOnlyFlavor waits until every other flavor is retired, and this one has quota for so many devices.
func awaitOnlyFlavor(ctx context.Context, flavor string, devices int64) {
	GinkgoHelper()
	awaitOnlyFlavorOf(ctx, flavor, fleet.GPU, devices)
}

func awaitOnlyFlavorOf(ctx context.Context, flavor string, name corev1.ResourceName, devices int64) {
	GinkgoHelper()
	Eventually(ctx, func(g Gomega) {
		var flavors kueue.ResourceFlavorList
		g.Expect(k8s.List(ctx, &flavors)).To(Succeed())
		g.Expect(flavors.Items).To(ConsistOf(HaveField("Name", flavor)))
		queue := &kueue.ClusterQueue{}
		g.Expect(k8s.Get(ctx, client.ObjectKey{Name: defaultQueue}, queue)).To(Succeed())
		quota := nominalQuota(queue, flavor, name)
		g.Expect(quota.Value()).To(Equal(devices))
	}).Should(Succeed())
}
