package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var _ = Describe("Partitioning beside Skyhook and driver upgrades", Ordered, ContinueOnFailure, func() {
	const cordon, upgrade = "nodewright.nvidia.com/cordon_tuning", "nvidia.com/gpu-driver-upgrade-state"
	halves, cpx := NVIDIALayout("all-3g.40gb", ""), DCMProfile("cpx_nps4_all")
	cordoned := HaveField("Spec.Unschedulable", true)

	BeforeAll(func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		StartNVIDIA(ctx, nvidia.Options{})
	})
	add := func(ctx context.Context, node *corev1.Node) *corev1.Node {
		GinkgoHelper()
		if node.Labels[amd.NodeLabel] != "" {
			AddAMDNodes(ctx, node)
		} else {
			AddNVIDIANodes(ctx, node)
		}
		return node
	}
	skyhookTakes := func(ctx context.Context, node *corev1.Node) {
		Edit(ctx, node, func() { node.Annotations[cordon], node.Spec.Unschedulable = "true", true })
	}
	// It lifts the cordon whoever set it.
	skyhookFinishes := func(ctx context.Context, node *corev1.Node) {
		Edit(ctx, node, func() {
			delete(node.Annotations, cordon)
			node.Spec.Unschedulable = false
		})
	}
	// stallDrain starts a plan whose drain a bare Pod holds up.
	stallDrain := func(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec,
		device corev1.ResourceName) (*infra.PartitioningPlan, *corev1.Pod) {
		pod := RunBarePod(ctx, node.Name, node, device)
		plan := StartPlanFor(ctx, node, profile, infra.Timeouts{})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, pod.Name))
		return plan, pod
	}

	DescribeTable("does not start",
		func(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, label, busy, done, holder string) {
			node.Labels[label] = busy
			plan := StartPlanFor(ctx, add(ctx, node), profile, infra.Timeouts{})
			Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(And(
				BePhase(infra.NodePending), HaveCondition(infra.ConditionReady, metav1.ConditionFalse, "NodeBusy", holder, label+"="+busy),
			))
			Expect(Latest(ctx, node)()).To(BeInService())
			Edit(ctx, node, func() { node.Labels[label] = done })
			AwaitCompleted(ctx, plan)
		},
		Entry("while Skyhook works on an AMD node", AMDNode(fleet.MI300X("tuned")), cpx,
			"skyhook.nvidia.com/status_tuning", "in_progress", "complete", "Skyhook"),
		Entry("while NVIDIA's driver is upgraded", NVIDIANode(fleet.H100("upgraded")),
			halves, upgrade, "drain-required", "upgrade-done", "driver upgrade"),
	)

	DescribeTable("triggers nothing under a hold that comes during the drain",
		func(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, device corev1.ResourceName) {
			plan, pod := stallDrain(ctx, add(ctx, node), profile, device)
			skyhookTakes(ctx, node)
			Expect(K8s.Delete(ctx, pod)).To(Succeed())
			Eventually(ctx, func() []corev1.Pod { return LivePods(ctx, nil) }).Should(BeEmpty())
			Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, "Skyhook", cordon))
			Consistently(ctx, Latest(ctx, node), "1s").
				Should(And(Offer(device, 8), HaveField("Spec.Taints", Not(ContainElement(HaveField("Key", amd.Taint))))))
			skyhookFinishes(ctx, node)
			AwaitCompleted(ctx, plan)
			Eventually(ctx, Latest(ctx, node)).Should(BeInService())
		},
		Entry("of an AMD node", AMDNode(fleet.MI300X("amd-drain")), cpx, fleet.GPU),
		Entry("of an NVIDIA node", NVIDIANode(fleet.H100("nvidia-drain")), halves, fleet.NVIDIAGPU),
	)

	It("puts back a cordon that an upgrade lifts, and keeps it past the deadline until the upgrade is done", func(ctx context.Context) {
		node := add(ctx, NVIDIANode(fleet.H100("midway")))
		Edit(ctx, node, func() { node.Annotations[agents.AttemptDelayAnnotation] = "2s" })
		plan := StartPlanFor(ctx, node, halves, infra.Timeouts{Operator: "6s"})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "state is pending"))
		Edit(ctx, node, func() { node.Labels[upgrade], node.Spec.Unschedulable = "uncordon-required", false })
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeWaitingOperator, "driver upgrade"))
		Consistently(ctx, PartitioningOf(ctx, plan, node), "6500ms").Should(BePhase(infra.NodeWaitingOperator))
		Expect(Latest(ctx, node)()).To(cordoned)
		Edit(ctx, node, func() { node.Labels[upgrade] = "upgrade-done" })
		AwaitCompleted(ctx, plan)
		Eventually(ctx, Latest(ctx, node)).Should(BeInService())
	})

	It("gives back the node of a deleted plan only after Skyhook", func(ctx context.Context) {
		node := add(ctx, NVIDIANode(fleet.H100("abandoned")))
		plan, _ := stallDrain(ctx, node, halves, fleet.NVIDIAGPU)
		part, err := PartitioningOf(ctx, plan, node)()
		Expect(err).NotTo(HaveOccurred())
		skyhookTakes(ctx, node)
		Expect(K8s.Delete(ctx, plan)).To(Succeed())
		// The garbage collector may not know the kind yet.
		Expect(client.IgnoreNotFound(K8s.Delete(ctx, part))).To(Succeed())
		Eventually(ctx, func() error {
			return K8s.Get(ctx, client.ObjectKeyFromObject(part), part)
		}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
		Expect(Latest(ctx, node)()).To(cordoned)
		Edit(ctx, node, func() { delete(node.Annotations, cordon) })
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), HaveField("Annotations", Not(HaveKey(keys.Hold)))))
	})

	It("does not take Skyhook's uncordon of a failed node for an admin's", func(ctx context.Context) {
		node := add(ctx, NVIDIANode(fleet.H100("failed"), nvidia.Busy))
		plan := StartPlanFor(ctx, node, halves, infra.Timeouts{})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed))
		skyhookTakes(ctx, node)
		Eventually(ctx, Latest(ctx, node)).Should(HaveField("Annotations", HaveKeyWithValue(keys.Hold, ContainSubstring("contested"))))
		skyhookFinishes(ctx, node)
		Eventually(ctx, Latest(ctx, node)).Should(And(cordoned, HaveField("Annotations", HaveKey(keys.Hold))))

		Kubectl(ctx, "uncordon", node.Name)
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), HaveField("Annotations", Not(HaveKey(keys.Hold)))))
	})
})
