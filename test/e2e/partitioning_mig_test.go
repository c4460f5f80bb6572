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
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var _ = Describe("NVIDIA partitioning", func() {
	const gpu = fleet.NVIDIAGPU

	It("takes H100s to MIG and back under the single strategy, and drains only GPU users", func(ctx context.Context) {
		simulator := StartNVIDIA(ctx, nvidia.Options{})
		node := NVIDIANode(fleet.H100("gpu"))
		AddNVIDIANodes(ctx, node)
		whole := node.Labels[keys.NodePool]
		bystander := RunBarePod(ctx, "bystander", node, "")
		evicted := RunJob(ctx, "whole", "gpuResources: {vendor: nvidia, count: 8}")
		waiting := SubmitJob(ctx, "slice", "image: busybox, gpuResources: {vendor: nvidia, totalVram: 8Gi, partitioned: true}")

		By("slicing, by a plain name")
		ExpectChange(ctx, mig.Manager, node, infra.ProfileSpec{ProfileName: "all-1g.10gb"}, Offers{gpu: 56})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodePool, HavePrefix("h100-56x10gi")))
		Eventually(ctx, Latest(ctx, waiting)).Should(BeRunning())
		Expect(PodsOf(ctx, waiting)).To(ConsistOf(HaveField("Spec.NodeName", node.Name)))

		By("going back through a layout whose labels hide the number of GPUs")
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("two-1g.10gb", ""), Offers{gpu: 16})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-disabled", ""), Offers{gpu: 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodePool, whole))
		Eventually(ctx, Latest(ctx, evicted)).Should(BeRunning())
		Expect(Latest(ctx, bystander)()).To(HaveField("DeletionTimestamp", BeNil()))
		Expect(simulator.Record(node.Name)).To(And(BeSafelyTriggered(), HaveField("Changes", 3)))
	})

	It("gives a node several types of device under the mixed strategy", func(ctx context.Context) {
		const small, medium, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-3g.40gb"
		simulator := StartNVIDIA(ctx, nvidia.Options{Strategy: "mixed"})
		node := NVIDIANode(fleet.H100("gpu"))
		AddNVIDIANodes(ctx, node)
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-balanced", ""), Offers{small: 16, medium: 8, large: 8})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("", "time-sliced-slices"), Offers{small + ".shared": 32, medium: 8, large: 8})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("first-two-3g.40gb", "time-sliced"), Offers{gpu: 24, large: 4})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-1g.10gb.me", "unshared"), Offers{small + ".me": 8})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-disabled", ""), Offers{gpu: 8})
		AwaitOnlyFlavorOf(ctx, node.Labels[keys.NodePool], gpu, 8)
		Expect(simulator.Record(node.Name)).To(BeSafelyTriggered())
	})

	It("turns time-slicing and MPS on and off, on a node without MIG", func(ctx context.Context) {
		simulator := StartNVIDIA(ctx, nvidia.Options{})
		node := NVIDIANode(fleet.L40S("gpu"))
		AddNVIDIANodes(ctx, node)
		RunJob(ctx, "whole", "gpuResources: {vendor: nvidia, count: 1}")
		ExpectChange(ctx, mig.Manager, node, infra.ProfileSpec{ProfileName: "time-sliced"}, Offers{gpu: 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodeShared, "true"))
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-disabled", "mps"), Offers{gpu + ".shared": 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodeVRAM, "12Gi"))
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("", "unshared"), Offers{gpu: 2})
		Expect(node.Labels).NotTo(HaveKey(nvidia.ConfigLabel))
		Expect(simulator.Record(node.Name)).To(BeSafelyTriggered())
	})

	It("re-partitions an AMD node and an NVIDIA node with one plan, one at a time, and both flavors follow", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		StartNVIDIA(ctx, nvidia.Options{})
		mi300x, a100 := AMDNode(fleet.MI300X("mi300x")), NVIDIANode(MIGCapable("a100", "NVIDIA-A100-SXM4-40GB", 40960))
		AddAMDNodes(ctx, mi300x)
		AddNVIDIANodes(ctx, a100)
		cpx, sliced := AMDLayout("CPX", "NPS4"), NVIDIALayout("all-1g.10gb", "")
		forAMD, forNVIDIA := Predict(ctx, dcm.Manager, mi300x, cpx), Predict(ctx, mig.Manager, a100, sliced)

		mostOutOfService := WatchOutOfService(ctx)
		plan := NewPlan("both", InlineRule(cpx, mi300x), InlineRule(sliced, a100))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Expect(mostOutOfService()).To(Equal(1))
		Expect(DevicesOn(ctx, mi300x)).To(Equal(forAMD.Devices))
		Expect(DevicesOn(ctx, a100)).To(Equal(forNVIDIA.Devices))
		ExpectQuota(ctx, mi300x, Offers{fleet.GPU: 64})
		// Its device-filter gives this card four to a GPU, and an H100 seven.
		ExpectQuota(ctx, a100, Offers{gpu: 32})
		Expect([]string{mi300x.Labels[keys.NodePool], a100.Labels[keys.NodePool]}).
			To(HaveExactElements(HavePrefix("mi300x-64x24gi"), HavePrefix("a100-32x10gi")))
		Expect(Box.Kaiwo(ctx, "partition", "status").Run()).To(HaveField("Stdout", MatchRegexp(`a100 +all-1g.10gb +Succeeded`)))
	})

	It("keeps to the limits, and counts a failed node against them", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		nodes := []*corev1.Node{
			NVIDIANode(fleet.H100("a"), nvidia.Busy), NVIDIANode(fleet.H100("b")), NVIDIANode(fleet.H100("c")), NVIDIANode(fleet.H100("d")),
		}
		AddNVIDIANodes(ctx, nodes...)
		mostOutOfService := WatchOutOfService(ctx)
		plan := NewPlan("limits", InlineRule(NVIDIALayout("all-2g.20gb", ""), nodes[0]))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 4, MaxUnavailable: 2}
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanDegraded))
		Edit(ctx, plan, func() { plan.Spec.Rules[0].Selector = Selecting(nodes) })
		Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.Summary", infra.Summary{TotalNodes: 4, Succeeded: 3, Failed: 1}))
		Expect(mostOutOfService()).To(Equal(2))
	})

	It("drains every pod if the manager may reboot the node, and DRA claim holders always", func(ctx context.Context) {
		simulator := StartNVIDIA(ctx, nvidia.Options{WithReboot: true})
		node := NVIDIANode(fleet.H100("gpu"), nvidia.NeedsReboot)
		AddNVIDIANodes(ctx, node)
		bystander := RunBarePod(ctx, "bystander", node, "")
		plan := StartPlanFor(ctx, node, NVIDIALayout("all-3g.40gb", ""), infra.Timeouts{})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, bystander.Name))
		Edit(ctx, plan, func() { plan.Spec.Drain.Force = true })
		AwaitCompleted(ctx, plan)

		By("changing the slices, which leaves the MIG mode as it is")
		bystander = RunBarePod(ctx, "bystander", node, "")
		ApplyYAML(ctx, `{apiVersion: v1, kind: Pod, metadata: {name: claimant}, spec: {nodeName: gpu,
			resourceClaims: [{name: gpu, resourceClaimName: gpu}], containers: [{name: main, image: busybox}]}}`)
		Reprofile(ctx, node, NVIDIALayout("all-2g.20gb", ""))
		Expect(LivePods(ctx, nil)).To(ConsistOf(HaveField("UID", bystander.UID)))
		Expect(simulator.Record(node.Name)).To(And(BeSafelyTriggered(), HaveField("Reboots", 1)))
	})

	DescribeTable("reads the configs that the manager does", func(ctx context.Context, options nvidia.Options, want int) {
		StartNVIDIA(ctx, options)
		for name, count := range map[string]int{"gpu-mig-config": 1, "own-configs": 2} {
			text := fmt.Sprintf(`{version: v1, mig-configs: {all-disabled: [{devices: all, mig-enabled: false}],
				all-2g.20gb: [{devices: all, mig-enabled: true, mig-devices: {2g.20gb: %d}}]}}`, count)
			Kubectl(ctx, "--namespace", nvidia.Namespace, "create", "configmap", name, "--from-literal", nvidia.ConfigKey+"="+text)
		}
		node := NVIDIANode(fleet.H100("gpu"))
		AddNVIDIANodes(ctx, node)
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-2g.20gb", ""), Offers{gpu: int64(want)})
	},
		Entry("the node's own before the static ones", nvidia.Options{}, 8),
		Entry("an admin's before both", nvidia.Options{OwnConfigs: "own-configs"}, 16),
	)

	It("applies the sample, reports drift, and mends an invalid layout", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		Kubectl(ctx, "apply", "-f", "../sandbox/nvidia/node.yaml", "-f", "../../config/samples/more/mig-plan.yaml")
		node, plan := fleet.H100("h100-1").Node(), NewPlan("slices")
		Kubectl(ctx, "annotate", "node", node.Name, agents.AttemptDelayAnnotation+"=0s", agents.PublishDelayAnnotation+"=0s")
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(Offer(gpu, 16))

		Kubectl(ctx, "label", "--overwrite", "node", node.Name, nvidia.ConfigLabel+"=all-balanced")
		Eventually(ctx, Latest(ctx, node)).
			Should(HaveField("Labels", HaveKeyWithValue("nvidia.com/gpu.product", HaveSuffix("-MIG-INVALID"))))
		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(HaveCondition(infra.ConditionDrifted, metav1.ConditionTrue, "Drifted", "is all-balanced, not all-3g.40gb"))
		Expect(Predict(ctx, mig.Manager, node, *plan.Spec.Rules[0].Profile).Devices).To(BeNil())
		RetryPartitioning(ctx, plan, node)
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeSucceeded, "16 nvidia.com/gpu"))
	})

	It("foresees a size by the profile's name until the node shows it", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		node, profile := NVIDIANode(MIGCapable("gpu", "NVIDIA-H200", 143771)), NVIDIALayout("all-1g.18gb", "")
		AddNVIDIANodes(ctx, node)
		Expect(Predict(ctx, mig.Manager, node, profile)).To(HaveField("Devices", ConsistOf(HaveField("GiB", int64(18)))))
		Reprofile(ctx, node, profile)
		Expect(DevicesOn(ctx, node)).To(ConsistOf(HaveField("GiB", int64(17))))
		Expect(Predict(ctx, mig.Manager, node, profile)).To(HaveField("Devices", DevicesOn(ctx, node)))
	})
})
