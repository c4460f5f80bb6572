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
)

var _ = Describe("A plan with onFailure: Rollback", func() {
	beRolledBack := func(cause string) OmegaMatcher {
		return And(BePhase(infra.NodeFailed, cause, "previous layout again"),
			HaveCondition(infra.ConditionRolledBack, metav1.ConditionTrue, "RolledBack"))
	}

	It("gives an AMD node its layout back across a restart, and starts no further node", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		first, second := AMDNode(fleet.MI300X("a"), amd.PartitionsUnseen), AMDNode(fleet.MI300X("b"), amd.PartitionsUnseen)
		AddAMDNodes(ctx, first, second)
		flavor := first.Labels[keys.NodePool]
		plan := NewPlan("split", InlineRule(DCMProfile("cpx_nps4_all")))
		plan.Spec.OnFailure, plan.Spec.Timeouts.Verify = infra.Rollback, "5s"
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		var list infra.NodePartitioningList
		all := func() ([]infra.NodePartitioning, error) {
			list.Items = nil
			err := K8s.List(ctx, &list)
			return list.Items, err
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
})
