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
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var _ = Describe("A plan with onFailure: Rollback", func() {
	start := func(ctx context.Context, name string, profile infra.ProfileSpec, nodes ...*corev1.Node) *infra.PartitioningPlan {
		plan := newPlan(name, inlineRule(profile, nodes...))
		plan.Spec.OnFailure, plan.Spec.Timeouts.Verify = infra.Rollback, "5s"
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		return plan
	}
	beRolledBack := func(cause string) OmegaMatcher {
		return And(bePhase(infra.NodeFailed, cause, "previous layout again"), haveCondition(infra.ConditionRolledBack, metav1.ConditionTrue, "RolledBack"))
	}

	It("gives an AMD node its layout back across a restart, and starts no further node", func(ctx context.Context) {
		startAMD(ctx, amd.Options{})
		first, second := amdNode(fleet.MI300X("a"), amd.PartitionsUnseen), amdNode(fleet.MI300X("b"), amd.PartitionsUnseen)
		addAMDNodes(ctx, first, second)
		flavor := first.Labels[keys.NodePool]
		plan := start(ctx, "split", dcmProfile("cpx_nps4_all"), first, second)
		var parts infra.NodePartitioningList
		all := func() ([]infra.NodePartitioning, error) {
			parts.Items = nil
			err := k8s.List(ctx, &parts)
			return parts.Items, err
		}
		Eventually(ctx, all).WithPolling(20 * time.Millisecond).Should(ContainElement(haveCondition(infra.ConditionRolledBack, metav1.ConditionFalse, "RollingBack")))
		Expect(box.StopOperator(ctx)).To(Succeed())
		Expect(box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, all).Should(ConsistOf(beRolledBack("AllocatableMismatch"), bePhase(infra.NodePending, "Failed nodes use up maxUnavailable")))
		for _, node := range []*corev1.Node{first, second} {
			Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 8), HaveField("Labels", HaveKeyWithValue(keys.NodePool, flavor))))
		}
		watched, _ := box.Kaiwo(ctx, "partition", "status", "split", "--watch").Run()
		Expect(watched).To(And(HaveField("ExitCode", 1), HaveField("Stdout", ContainSubstring("RolledBack"))))
		Expect(latest(ctx, plan)()).To(bePhase(infra.PlanDegraded))
	})

	It("undoes a MIG config and a sharing config, and holds a node whose rollback fails too", func(ctx context.Context) {
		startNVIDIA(ctx, nvidia.Options{})
		sliced, shared, broken := nvidiaNode(fleet.H100("sliced")), nvidiaNode(fleet.L4("shared"), nvidia.SharingIgnored), nvidiaNode(fleet.H100("broken"))
		addNVIDIANodes(ctx, sliced, shared, broken)
		setFaults(ctx, broken, nvidia.NoDevices)
		miscounted := nvidiaLayout("all-1g.10gb", "")
		miscounted.ExpectedResources = plain("99", fleet.NVIDIAGPU)
		slicing, sharing, breaking := start(ctx, "sliced", miscounted, sliced), start(ctx, "shared", nvidiaLayout("", "time-sliced"), shared), start(ctx, "broken", miscounted, broken)

		Eventually(ctx, partitioningOf(ctx, slicing, sliced)).Should(beRolledBack("Expected 99"))
		Expect(latest(ctx, sliced)()).To(And(beInService(), offer(fleet.NVIDIAGPU, 8), HaveField("Labels", HaveKeyWithValue(nvidia.ConfigLabel, "all-disabled"))))
		Eventually(ctx, partitioningOf(ctx, sharing, shared)).Should(beRolledBack("AllocatableMismatch"))
		Expect(latest(ctx, shared)()).To(And(beInService(), HaveField("Labels", Not(HaveKeyWithValue("nvidia.com/device-plugin.config", "time-sliced")))))
		Eventually(ctx, partitioningOf(ctx, breaking, broken)).Should(bePhase(infra.NodeFailed, "The rollback failed too"))
		Expect(latest(ctx, broken)()).To(HaveField("Spec.Unschedulable", true))
	})
})

var _ = It("A plan leaves a node to its DRA driver", func(ctx context.Context) {
	startAMD(ctx, amd.Options{})
	node := amdNode(fleet.MI300X("gpu"))
	addAMDNodes(ctx, node)
	Expect(k8s.Create(ctx, new(fleet.PublishedMI300Xs("gpu", 8).ResourceSlice))).To(Succeed())
	plan := startPlanFor(ctx, node, dcmProfile("cpx_nps4_all"), infra.Timeouts{})
	Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeSkipped, "DRA driver"))
})
