package e2e

import (
	"context"
	"time"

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

var _ = Describe("A plan with onFailure: Rollback", func() {
	start := func(ctx context.Context, name string, profile infra.ProfileSpec, nodes ...*corev1.Node) *infra.PartitioningPlan {
		plan := NewPlan(name, InlineRule(profile, nodes...))
		plan.Spec.OnFailure, plan.Spec.Timeouts.Verify = infra.Rollback, "5s"
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		return plan
	}
	beRolledBack := func(cause string) OmegaMatcher {
		return And(BePhase(infra.NodeFailed, cause, "previous layout again"),
			HaveCondition(infra.ConditionRolledBack, metav1.ConditionTrue, "RolledBack"))
	}

	It("gives an AMD node its layout back across a restart, and starts no further node", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		first, second := AMDNode(fleet.MI300X("a"), amd.PartitionsUnseen), AMDNode(fleet.MI300X("b"), amd.PartitionsUnseen)
		AddAMDNodes(ctx, first, second)
		flavor := first.Labels[keys.NodePool]
		plan := start(ctx, "split", DCMProfile("cpx_nps4_all"), first, second)
		var parts infra.NodePartitioningList
		all := func() ([]infra.NodePartitioning, error) {
			parts.Items = nil
			err := K8s.List(ctx, &parts)
			return parts.Items, err
		}
		Eventually(ctx, all).WithPolling(20 * time.Millisecond).
			Should(ContainElement(HaveCondition(infra.ConditionRolledBack, metav1.ConditionFalse, "RollingBack")))
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, all).
			Should(ConsistOf(beRolledBack("AllocatableMismatch"), BePhase(infra.NodePending, "Failed nodes use up maxUnavailable")))
		for _, node := range []*corev1.Node{first, second} {
			Expect(Latest(ctx, node)()).
				To(And(BeInService(), Offer(fleet.GPU, 8), HaveField("Labels", HaveKeyWithValue(keys.NodePool, flavor))))
		}
		watched, _ := Box.Kaiwo(ctx, "partition", "status", "split", "--watch").Run()
		Expect(watched).To(And(HaveField("ExitCode", 1), HaveField("Stdout", ContainSubstring("RolledBack"))))
		Expect(Latest(ctx, plan)()).To(BePhase(infra.PlanDegraded))
	})

	It("undoes a MIG config and a sharing config, and holds a node whose rollback fails too", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		sliced, shared, broken := NVIDIANode(fleet.H100("sliced")),
			NVIDIANode(fleet.L4("shared"), nvidia.SharingIgnored), NVIDIANode(fleet.H100("broken"))
		AddNVIDIANodes(ctx, sliced, shared, broken)
		SetFaults(ctx, broken, nvidia.NoDevices)
		miscounted := NVIDIALayout("all-1g.10gb", "")
		miscounted.ExpectedResources = PlainResource("99", fleet.NVIDIAGPU)
		slicing, sharing, breaking := start(ctx, "sliced", miscounted, sliced),
			start(ctx, "shared", NVIDIALayout("", "time-sliced"), shared), start(ctx, "broken", miscounted, broken)

		Eventually(ctx, PartitioningOf(ctx, slicing, sliced)).Should(beRolledBack("Expected 99"))
		Expect(Latest(ctx, sliced)()).
			To(And(BeInService(), Offer(fleet.NVIDIAGPU, 8), HaveField("Labels", HaveKeyWithValue(nvidia.ConfigLabel, "all-disabled"))))
		Eventually(ctx, PartitioningOf(ctx, sharing, shared)).Should(beRolledBack("AllocatableMismatch"))
		Expect(Latest(ctx, shared)()).
			To(And(BeInService(), HaveField("Labels", Not(HaveKeyWithValue("nvidia.com/device-plugin.config", "time-sliced")))))
		Eventually(ctx, PartitioningOf(ctx, breaking, broken)).Should(BePhase(infra.NodeFailed, "The rollback failed too"))
		Expect(Latest(ctx, broken)()).To(HaveField("Spec.Unschedulable", true))
	})
})

var _ = It("A plan leaves a node to its DRA driver", func(ctx context.Context) {
	StartAMD(ctx, amd.Options{})
	node := AMDNode(fleet.MI300X("gpu"))
	AddAMDNodes(ctx, node)
	Expect(K8s.Create(ctx, new(fleet.PublishedMI300Xs("gpu", 8).ResourceSlice))).To(Succeed())
	plan := StartPlanFor(ctx, node, DCMProfile("cpx_nps4_all"), infra.Timeouts{})
	Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeSkipped, "DRA driver"))
})
