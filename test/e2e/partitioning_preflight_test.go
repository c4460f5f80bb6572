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

// The tests of partitioning/internal/node have preflight's other refusals.
var _ = It("Partitioning preflight leaves alone a node whose profile is unknown, and one with a DRA driver", func(ctx context.Context) {
	simulator := StartAMD(ctx, amd.Options{})
	unknown, claimable := AMDNode(fleet.MI300X("unknown")), AMDNode(fleet.MI300X("claimable"))
	AddAMDNodes(ctx, unknown, claimable)
	Expect(K8s.Create(ctx, new(fleet.PublishedMI300Xs(claimable.Name, 8).ResourceSlice))).To(Succeed())
	mostOutOfService := MostOutOfService(ctx)

	plan := NewPlan("split", InlineRule(DCMProfile("cpx_typo"), unknown), InlineRule(DCMProfile("cpx_nps4_all"), claimable))
	Expect(K8s.Create(ctx, plan)).To(Succeed())
	Eventually(ctx, PartitioningOf(ctx, plan, unknown)).Should(BePhase(infra.NodeFailed, `no profile "cpx_typo"`, "cpx_nps4_all"))
	Eventually(ctx, PartitioningOf(ctx, plan, claimable)).Should(BePhase(infra.NodeSkipped, "DRA driver"))
	Expect(mostOutOfService()).To(BeZero())
	Expect(append(simulator.Record(unknown.Name).Runs, simulator.Record(claimable.Name).Runs...)).To(BeEmpty())
})
