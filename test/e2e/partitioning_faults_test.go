package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// The tests of partitioning/internal/node have the other faults, and the deadlines.
var _ = Describe("A node whose manager fails", func() {
	expectHeldUntilRetried := func(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, reason, taint string) {
		GinkgoHelper()
		plan := StartPlanFor(ctx, node, profile, infra.Timeouts{})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(And(BePhase(infra.NodeFailed), HaveCondition(infra.ConditionProfileApplied, metav1.ConditionFalse, reason)))
		Expect(Latest(ctx, node)()).
			To(And(HaveField("Spec.Unschedulable", true), HaveField("Spec.Taints", ContainElement(HaveField("Key", taint)))))
		Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanDegraded, "could not apply"))
		Eventually(ctx, EventsOf(ctx, node)).Should(ContainElement(HavePrefix("PartitioningFailed: Plan " + plan.Name)))
		Expect(Kubectl(ctx, "get", "nodepartition", "-o", "wide")).To(ContainSubstring("could not apply"))

		SetFaults(ctx, node)
		RetryPartitioning(ctx, plan, node)
		AwaitCompleted(ctx, plan)
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), HaveField("Annotations", Not(HaveKey(keys.Hold)))))
	}

	It("stays held until it is retried, on AMD", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("gpu"), amd.UnsupportedMode)
		AddAMDNodes(ctx, node)
		expectHeldUntilRetried(ctx, node, DCMProfile("cpx_nps4_all"), "InvalidProfileInfo", amd.Taint)
		Expect(node).To(Offer(fleet.GPU, 64))
	})

	It("stays held until it is retried, on NVIDIA, where that restarts the manager", func(ctx context.Context) {
		simulator := StartNVIDIA(ctx, nvidia.Options{})
		node := NVIDIANode(fleet.H100("gpu"), nvidia.Busy)
		AddNVIDIANodes(ctx, node)
		expectHeldUntilRetried(ctx, node, NVIDIALayout("all-3g.40gb", ""), "MIGConfigFailed", keys.TaintFailed)
		Expect(node).To(Offer(fleet.NVIDIAGPU, 16))
		Expect(simulator.Record(node.Name)).To(BeSafelyTriggered())
	})
})
