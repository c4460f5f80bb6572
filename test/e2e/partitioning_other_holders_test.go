package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// The tests of partitioning/internal/node have the other moments at which Skyhook or a driver upgrade may take a node.
var _ = It("Partitioning triggers nothing while Skyhook holds a node that it took during the drain", func(ctx context.Context) {
	const cordon = "nodewright.nvidia.com/cordon_tuning"
	simulator := StartAMD(ctx, amd.Options{})
	node := AddBusyNodes(ctx, 1)[0]
	plan := StartPlanFor(ctx, node, DCMProfile("cpx_nps4_all"), infra.Timeouts{})
	Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, "has no controller"))

	Edit(ctx, node, func() { node.Annotations[cordon] = "true" })
	Kubectl(ctx, "delete", "pod", node.Name)
	Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, "Skyhook", cordon))
	Consistently(ctx, func() []string { return simulator.Record(node.Name).Runs }, "1s").Should(BeEmpty())

	By("Skyhook lifting the cordon, whoever set it")
	Edit(ctx, node, func() {
		delete(node.Annotations, cordon)
		node.Spec.Unschedulable = false
	})
	AwaitCompleted(ctx, plan)
	Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), Offer(fleet.GPU, 64)))
})
