package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// The tests of partitioning/internal/plan have the other limits, pauses and competing plans.
var _ = It("A rollout keeps to its limits across a restart, and a new plan adopts its orphans", Slow, func(ctx context.Context) {
	simulator := StartAMD(ctx, amd.Options{})
	nodes := make([]*corev1.Node, 6)
	for i := range nodes {
		nodes[i] = AMDNode(fleet.MI300X(fmt.Sprint("gpu-", i)))
	}
	AddAMDNodes(ctx, nodes...)
	mostOutOfService := MostOutOfService(ctx)
	plan := NewPlan("split", InlineRule(AMDLayout("CPX", "NPS4")))
	plan.Spec.Rollout = infra.Rollout{MaxParallel: 2, MaxUnavailable: 2}
	successor := plan.DeepCopy()
	Expect(K8s.Create(ctx, plan)).To(Succeed())

	Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.Summary.Succeeded", BeNumerically(">=", 1)))
	Expect(Box.StopOperator(ctx)).To(Succeed())
	Expect(Box.StartOperator(ctx, "")).To(Succeed())
	AwaitCompleted(ctx, plan)
	Expect(plan.Status.Summary).To(Equal(infra.Summary{TotalNodes: 6, Succeeded: 6}))
	Expect(mostOutOfService()).To(BeEquivalentTo(2))

	Kubectl(ctx, "delete", "gpuplan", plan.Name, "--cascade=orphan")
	Expect(K8s.Create(ctx, successor)).To(Succeed())
	AwaitCompleted(ctx, successor)
	for _, node := range nodes {
		Expect(PartitioningOf(ctx, successor, node)()).To(HaveField("OwnerReferences", ConsistOf(HaveField("UID", successor.UID))))
		Expect(simulator.Record(node.Name).Runs).To(HaveLen(1))
	}
})
