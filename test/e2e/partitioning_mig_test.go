package e2e

import (
	"context"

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

	It("takes H100s to MIG and back under the single strategy, and drains only GPU users", Slow, func(ctx context.Context) {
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

		By("going back")
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-disabled", ""), Offers{gpu: 8})
		Expect(node.Labels).To(HaveKeyWithValue(keys.NodePool, whole))
		Eventually(ctx, Latest(ctx, evicted)).Should(BeRunning())
		Expect(Latest(ctx, bystander)()).To(HaveField("DeletionTimestamp", BeNil()))
		Expect(simulator.Record(node.Name)).To(And(BeSafelyTriggered(), HaveField("Changes", 2)))
	})

	It("gives a node several types of device under the mixed strategy, where labels go with their pod", Slow, func(ctx context.Context) {
		const small, medium, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-3g.40gb"
		simulator := StartNVIDIA(ctx, nvidia.Options{Strategy: "mixed", LabelsInFile: true})
		node := NVIDIANode(fleet.H100("gpu"))
		AddNVIDIANodes(ctx, node)
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-balanced", ""), Offers{small: 16, medium: 8, large: 8})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("", "time-sliced-slices"), Offers{small + ".shared": 32, medium: 8, large: 8})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("all-disabled", ""), Offers{gpu: 8})
		AwaitOnlyFlavorOf(ctx, node.Labels[keys.NodePool], gpu, 8)
		Expect(simulator.Record(node.Name)).To(BeSafelyTriggered())
	})

	It("shares GPUs under the device plugin's own chart, beside its Node Feature Discovery", Slow, func(ctx context.Context) {
		simulator := StartNVIDIA(ctx, nvidia.Options{Chart: true, Strategy: "none"})
		node := NVIDIANode(fleet.L40S("gpu"))
		AddNVIDIANodes(ctx, node)
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("", "time-sliced"), Offers{gpu: 8})
		ExpectChange(ctx, mig.Manager, node, NVIDIALayout("", "mps"), Offers{gpu + ".shared": 8})
		Expect(simulator.Record(node.Name)).To(BeSafelyTriggered())
	})

	It("refuses before the drain what the device plugin and the manager then fail on", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{Strategy: "mixed"})
		shared, sliced := NVIDIANode(fleet.H100("shared")), NVIDIANode(fleet.H100("sliced"))
		AddNVIDIANodes(ctx, shared, sliced)
		configs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: nvidia.Namespace, Name: nvidia.StaticConfigs}}
		Edit(ctx, configs, func() {
			configs.Data[nvidia.ConfigKey] += "  unquoted: [{device-filter: 0x20B010DE, devices: all, mig-enabled: false}]\n"
		})
		mostOutOfService := MostOutOfService(ctx)
		for node, tc := range map[*corev1.Node]struct {
			profile infra.ProfileSpec
			refusal string
		}{
			shared: {NVIDIALayout("", "mps"), "MPS under the mixed"},
			sliced: {NVIDIALayout("all-3g.40gb", ""), "write PCI ids in quotes"},
		} {
			plan := NewPlan(node.Name, InlineRule(tc.profile, node))
			Expect(K8s.Create(ctx, plan)).To(Succeed())
			Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed, tc.refusal))
		}
		Expect(mostOutOfService()).To(BeZero())

		By("selecting the same configs by hand")
		Kubectl(ctx, "label", "node", shared.Name, nvidia.SharingLabel+"=mps")
		Kubectl(ctx, "label", "--overwrite", "node", sliced.Name, nvidia.ConfigLabel+"=all-3g.40gb")
		Eventually(ctx, Latest(ctx, sliced)).Should(HaveField("Labels", HaveKeyWithValue(nvidia.StateLabel, "failed")))
		Eventually(ctx, Latest(ctx, shared)).Should(HaveField("Labels", HaveKeyWithValue("nvidia.com/mps.capable", "true")))
		Consistently(ctx, Latest(ctx, shared), "2s").Should(And(Offer(gpu, 0), Offer(gpu+".shared", 0)))
	})

	It("re-partitions an AMD node and an NVIDIA node with one plan, one at a time, and both flavors follow", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		StartNVIDIA(ctx, nvidia.Options{})
		mi300x, a100 := AMDNode(fleet.MI300X("mi300x")), NVIDIANode(MIGCapable("a100", "NVIDIA-A100-SXM4-40GB", 40960))
		AddAMDNodes(ctx, mi300x)
		AddNVIDIANodes(ctx, a100)
		cpx, sliced := AMDLayout("CPX", "NPS4"), NVIDIALayout("all-1g.10gb", "")
		forAMD, forNVIDIA := Predict(ctx, dcm.Manager, mi300x, cpx), Predict(ctx, mig.Manager, a100, sliced)

		mostOutOfService := MostOutOfService(ctx)
		plan := NewPlan("both", InlineRule(cpx, mi300x), InlineRule(sliced, a100))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Expect(mostOutOfService()).To(BeEquivalentTo(1))
		Expect(DevicesOn(ctx, mi300x)).To(Equal(forAMD.Devices))
		Expect(DevicesOn(ctx, a100)).To(Equal(forNVIDIA.Devices))
		ExpectQuota(ctx, mi300x, Offers{fleet.GPU: 64})
		// Its device-filter gives this card four to a GPU, and an H100 seven.
		ExpectQuota(ctx, a100, Offers{gpu: 32})
		Expect([]string{mi300x.Labels[keys.NodePool], a100.Labels[keys.NodePool]}).
			To(HaveExactElements(HavePrefix("mi300x-64x24gi"), HavePrefix("a100-32x10gi")))
		Expect(Box.Kaiwo(ctx, "partition", "status").Run()).To(HaveField("Stdout", MatchRegexp(`a100 +all-1g.10gb +Succeeded`)))
	})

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
})
