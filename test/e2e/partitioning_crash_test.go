package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ctrl "sigs.k8s.io/controller-runtime"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// The tests of partitioning/internal/node crash at each write in turn, in both ways and for both vendors.
var _ = It("Partitioning controllers that crash at every write still split two nodes, one at a time", Slow, func(ctx context.Context) {
	simulator := StartAMD(ctx, amd.Options{})
	nodes := AddBusyNodes(ctx, 2)
	Expect(Box.StopOperator(ctx)).To(Succeed())
	DeferCleanup(InBackground(func(ctx context.Context) {
		RunInProcess(ctx, Box.Config, func(mgr ctrl.Manager) error { return flavors.Setup(ctx, mgr, settings.Default()) })
	}))
	crasher := &Crasher{}
	DeferCleanup(crasher.Start())

	mostOutOfService := MostOutOfService(ctx)
	plan := NewPlan("split", InlineRule(AMDLayout("CPX", "NPS4")))
	plan.Spec.Drain.Force = true
	Expect(K8s.Create(ctx, plan)).To(Succeed())
	AwaitCompleted(ctx, plan)

	for _, node := range nodes {
		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(And(BePhase(infra.NodeSucceeded, "64 amd.com/gpu"), HaveField("Finalizers", BeEmpty())))
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), Offer(fleet.GPU, 64)))
		Expect(node.Labels).To(And(HaveKeyWithValue(keys.NodePool, "mi300x-64x24gi-128c-1536gi"), Not(HaveKey(keys.Plan))))
		Expect(node.Annotations).NotTo(Or(HaveKey(keys.Hold), HaveKey(keys.Frozen)))
		Expect(simulator.Record(node.Name)).
			To(And(HaveField("Runs", HaveLen(1)), HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false)))
	}
	Expect(LivePods(ctx, nil)).To(BeEmpty())
	Expect(mostOutOfService()).To(BeEquivalentTo(1))
	// A crasher that saw no writes would pass for safe controllers.
	Expect(crasher.Crashes()).To(BeNumerically(">", 18))
})
