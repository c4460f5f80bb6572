package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/mig"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var _ = Describe("NVIDIA partitioning", func() {
	const gpu = fleet.NVIDIAGPU

	It("takes H100s to MIG and back under the single strategy, and drains only GPU users", func(ctx context.Context) {
		simulator := startNVIDIA(ctx, nvidia.Options{})
		node := nvidiaNode(fleet.H100("gpu"))
		addNVIDIANodes(ctx, node)
		whole := node.Labels[keys.NodePool]
		bystander := runBarePod(ctx, "bystander", node, "")
		evicted := runJob(ctx, "whole", "gpuResources: {vendor: nvidia, count: 8}")
		waiting := submitJob(ctx, "slice", "image: busybox, gpuResources: {vendor: nvidia, totalVram: 8Gi, partitioned: true}")

		By("slicing, by a plain name")
		expectChange(ctx, mig.Manager, node, infra.ProfileSpec{ProfileName: "all-1g.10gb"}, offers{gpu: 56})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodePool, HavePrefix("h100-56x10gi")))
		Eventually(ctx, latest(ctx, waiting)).Should(beRunning())
		Expect(podsOf(ctx, waiting)).To(ConsistOf(HaveField("Spec.NodeName", node.Name)))

		By("going back through a layout whose labels hide the number of GPUs")
		expectChange(ctx, mig.Manager, node, nvidiaLayout("two-1g.10gb", ""), offers{gpu: 16})
		expectChange(ctx, mig.Manager, node, nvidiaLayout("all-disabled", ""), offers{gpu: 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodePool, whole))
		Eventually(ctx, latest(ctx, evicted)).Should(beRunning())
		Expect(latest(ctx, bystander)()).To(HaveField("DeletionTimestamp", BeNil()))
		Expect(simulator.Record(node.Name)).To(And(beSafelyTriggered(), HaveField("Changes", 3)))
	})

	It("gives a node several types of device under the mixed strategy", func(ctx context.Context) {
		const small, medium, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-3g.40gb"
		simulator := startNVIDIA(ctx, nvidia.Options{Strategy: "mixed"})
		node := nvidiaNode(fleet.H100("gpu"))
		addNVIDIANodes(ctx, node)
		expectChange(ctx, mig.Manager, node, nvidiaLayout("all-balanced", ""), offers{small: 16, medium: 8, large: 8})
		expectChange(ctx, mig.Manager, node, nvidiaLayout("", "time-sliced-slices"), offers{small + ".shared": 32, medium: 8, large: 8})
		expectChange(ctx, mig.Manager, node, nvidiaLayout("first-two-3g.40gb", "time-sliced"), offers{gpu: 24, large: 4})
		expectChange(ctx, mig.Manager, node, nvidiaLayout("all-1g.10gb.me", "unshared"), offers{small + ".me": 8})
		expectChange(ctx, mig.Manager, node, nvidiaLayout("all-disabled", ""), offers{gpu: 8})
		awaitOnlyFlavorOf(ctx, node.Labels[keys.NodePool], gpu, 8)
		Expect(simulator.Record(node.Name)).To(beSafelyTriggered())
	})

	It("turns time-slicing and MPS on and off, on a node without MIG", func(ctx context.Context) {
		simulator := startNVIDIA(ctx, nvidia.Options{})
		node := nvidiaNode(fleet.L40S("gpu"))
		addNVIDIANodes(ctx, node)
		runJob(ctx, "whole", "gpuResources: {vendor: nvidia, count: 1}")
		expectChange(ctx, mig.Manager, node, infra.ProfileSpec{ProfileName: "time-sliced"}, offers{gpu: 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodeShared, "true"))
		expectChange(ctx, mig.Manager, node, nvidiaLayout("all-disabled", "mps"), offers{gpu + ".shared": 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodeVRAM, "12Gi"))
		expectChange(ctx, mig.Manager, node, nvidiaLayout("", "unshared"), offers{gpu: 2})
		Expect(node.Labels).NotTo(HaveKey(nvidia.ConfigLabel))
		Expect(simulator.Record(node.Name)).To(beSafelyTriggered())
	})

	It("re-partitions an AMD node and an NVIDIA node with one plan, one at a time, and both flavors follow", func(ctx context.Context) {
		startAMD(ctx, amd.Options{})
		startNVIDIA(ctx, nvidia.Options{})
		mi300x, a100 := amdNode(fleet.MI300X("mi300x")), nvidiaNode(migCapable("a100", "NVIDIA-A100-SXM4-40GB", 40960))
		addAMDNodes(ctx, mi300x)
		addNVIDIANodes(ctx, a100)
		cpx, sliced := layout("CPX", "NPS4"), nvidiaLayout("all-1g.10gb", "")
		forAMD, forNVIDIA := predict(ctx, dcm.Manager, mi300x, cpx), predict(ctx, mig.Manager, a100, sliced)

		mostOutOfService := watchOutOfService(ctx)
		plan := newPlan("both", inlineRule(cpx, mi300x), inlineRule(sliced, a100))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Expect(mostOutOfService()).To(Equal(1))
		Expect(devicesOn(ctx, mi300x)).To(Equal(forAMD.Devices))
		Expect(devicesOn(ctx, a100)).To(Equal(forNVIDIA.Devices))
		expectQuota(ctx, mi300x, offers{fleet.GPU: 64})
		// Its device-filter gives this card four to a GPU, and an H100 seven.
		expectQuota(ctx, a100, offers{gpu: 32})
		Expect([]string{mi300x.Labels[keys.NodePool], a100.Labels[keys.NodePool]}).To(HaveExactElements(HavePrefix("mi300x-64x24gi"), HavePrefix("a100-32x10gi")))
		Expect(box.Kaiwo(ctx, "partition", "status").Run()).To(HaveField("Stdout", MatchRegexp(`a100 +all-1g.10gb +Succeeded`)))
	})

	It("keeps to the limits, and counts a failed node against them", func(ctx context.Context) {
		startNVIDIA(ctx, nvidia.Options{})
		nodes := []*corev1.Node{nvidiaNode(fleet.H100("a"), nvidia.Busy), nvidiaNode(fleet.H100("b")), nvidiaNode(fleet.H100("c")), nvidiaNode(fleet.H100("d"))}
		addNVIDIANodes(ctx, nodes...)
		mostOutOfService := watchOutOfService(ctx)
		plan := newPlan("limits", inlineRule(nvidiaLayout("all-2g.20gb", ""), nodes[0]))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 4, MaxUnavailable: 2}
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, latest(ctx, plan)).Should(bePhase(infra.PlanDegraded))
		edit(ctx, plan, func() { plan.Spec.Rules[0].Selector = selecting(nodes) })
		Eventually(ctx, latest(ctx, plan)).Should(HaveField("Status.Summary", infra.Summary{TotalNodes: 4, Succeeded: 3, Failed: 1}))
		Expect(mostOutOfService()).To(Equal(2))
	})

	It("drains every pod if the manager may reboot the node, and DRA claim holders always", func(ctx context.Context) {
		simulator := startNVIDIA(ctx, nvidia.Options{WithReboot: true})
		node := nvidiaNode(fleet.H100("gpu"), nvidia.NeedsReboot)
		addNVIDIANodes(ctx, node)
		bystander := runBarePod(ctx, "bystander", node, "")
		plan := startPlanFor(ctx, node, nvidiaLayout("all-3g.40gb", ""), infra.Timeouts{})
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeDraining, bystander.Name))
		edit(ctx, plan, func() { plan.Spec.Drain.Force = true })
		awaitCompleted(ctx, plan)

		By("changing the slices, which leaves the MIG mode as it is")
		bystander = runBarePod(ctx, "bystander", node, "")
		applyYAML(ctx, `{apiVersion: v1, kind: Pod, metadata: {name: claimant}, spec: {nodeName: gpu,
			resourceClaims: [{name: gpu, resourceClaimName: gpu}], containers: [{name: main, image: busybox}]}}`)
		reprofile(ctx, node, nvidiaLayout("all-2g.20gb", ""))
		Expect(livePods(ctx, nil)).To(ConsistOf(HaveField("UID", bystander.UID)))
		Expect(simulator.Record(node.Name)).To(And(beSafelyTriggered(), HaveField("Reboots", 1)))
	})

	DescribeTable("reads the configs that the manager does", func(ctx context.Context, options nvidia.Options, want int) {
		startNVIDIA(ctx, options)
		for name, count := range map[string]int{"gpu-mig-config": 1, "own-configs": 2} {
			text := fmt.Sprintf(`{version: v1, mig-configs: {all-disabled: [{devices: all, mig-enabled: false}],
				all-2g.20gb: [{devices: all, mig-enabled: true, mig-devices: {2g.20gb: %d}}]}}`, count)
			kubectl(ctx, "--namespace", nvidia.Namespace, "create", "configmap", name, "--from-literal", nvidia.ConfigKey+"="+text)
		}
		node := nvidiaNode(fleet.H100("gpu"))
		addNVIDIANodes(ctx, node)
		expectChange(ctx, mig.Manager, node, nvidiaLayout("all-2g.20gb", ""), offers{gpu: int64(want)})
	},
		Entry("the node's own before the static ones", nvidia.Options{}, 8),
		Entry("an admin's before both", nvidia.Options{OwnConfigs: "own-configs"}, 16),
	)

	It("applies the sample, reports drift, and mends an invalid layout", func(ctx context.Context) {
		startNVIDIA(ctx, nvidia.Options{})
		kubectl(ctx, "apply", "-f", "../sandbox/nvidia/node.yaml", "-f", "../../config/samples/more/mig-plan.yaml")
		node, plan := fleet.H100("h100-1").Node(), newPlan("slices")
		kubectl(ctx, "annotate", "node", node.Name, agents.AttemptDelayAnnotation+"=0s", agents.PublishDelayAnnotation+"=0s")
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(offer(gpu, 16))

		kubectl(ctx, "label", "--overwrite", "node", node.Name, nvidia.ConfigLabel+"=all-balanced")
		Eventually(ctx, latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue("nvidia.com/gpu.product", HaveSuffix("-MIG-INVALID"))))
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(haveCondition(infra.ConditionDrifted, metav1.ConditionTrue, "Drifted", "is all-balanced, not all-3g.40gb"))
		Expect(predict(ctx, mig.Manager, node, *plan.Spec.Rules[0].Profile).Devices).To(BeNil())
		retryPartitioning(ctx, plan, node)
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeSucceeded, "16 nvidia.com/gpu"))
	})

	It("foresees a size by the profile's name until the node shows it", func(ctx context.Context) {
		startNVIDIA(ctx, nvidia.Options{})
		node, profile := nvidiaNode(migCapable("gpu", "NVIDIA-H200", 143771)), nvidiaLayout("all-1g.18gb", "")
		addNVIDIANodes(ctx, node)
		Expect(predict(ctx, mig.Manager, node, profile)).To(HaveField("Devices", ConsistOf(HaveField("GiB", int64(18)))))
		reprofile(ctx, node, profile)
		Expect(devicesOn(ctx, node)).To(ConsistOf(HaveField("GiB", int64(17))))
		Expect(predict(ctx, mig.Manager, node, profile)).To(HaveField("Devices", devicesOn(ctx, node)))
	})
})
