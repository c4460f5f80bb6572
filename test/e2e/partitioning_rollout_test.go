package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("A partitioning rollout", func() {
	cpx := AMDLayout("CPX", "NPS4")

	BeforeEach(func(ctx context.Context) { StartAMD(ctx, amd.Options{}) })

	numbered := func(ctx context.Context, count int, faults map[int]agents.Fault) []*corev1.Node {
		GinkgoHelper()
		nodes := make([]*corev1.Node, count)
		for i := range nodes {
			if nodes[i] = AMDNode(fleet.MI300X(fmt.Sprintf("gpu-%02d", i))); faults[i] != "" {
				agents.SetFaults(nodes[i], faults[i])
			}
		}
		AddAMDNodes(ctx, nodes...)
		return nodes
	}
	summary := func(want infra.Summary) OmegaMatcher { return HaveField("Status.Summary", want) }

	It("has two of 20 nodes out of service and never three, also across a restart", func(ctx context.Context) {
		numbered(ctx, 20, nil)
		most := MostOutOfService(ctx)
		plan := NewPlan("split", InlineRule(cpx))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 2, MaxUnavailable: 2}
		Expect(K8s.Create(ctx, plan)).To(Succeed())

		Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.Summary.Succeeded", BeNumerically(">=", 4)))
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		AwaitCompleted(ctx, plan)
		Expect(plan).To(summary(infra.Summary{TotalNodes: 20, Succeeded: 20}))
		Expect(most()).To(BeEquivalentTo(2))
	})

	It("counts a failed node as unavailable, and goes on when it is retried", func(ctx context.Context) {
		nodes := numbered(ctx, 3, map[int]agents.Fault{0: amd.UnsupportedMode, 1: amd.UnsupportedMode, 2: amd.UnsupportedMode})
		most := MostOutOfService(ctx)
		plan := NewPlan("split", InlineRule(cpx))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 1, MaxUnavailable: 2}
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		stopped := And(BePhase(infra.PlanDegraded), summary(infra.Summary{TotalNodes: 3, Failed: 2, Pending: 1}))
		Eventually(ctx, Latest(ctx, plan)).Should(stopped)
		Consistently(ctx, Latest(ctx, plan)).Should(stopped)
		Expect(Kubectl(ctx, "get", "nodepartition", "-o", "wide")).To(ContainSubstring("Failed nodes use up maxUnavailable: 2"))

		for _, node := range nodes {
			SetFaults(ctx, node)
		}
		Kubectl(ctx, "delete", "nodepartition", "--all")
		AwaitCompleted(ctx, plan)
		Expect(most()).To(BeEquivalentTo(2))
	})

	It("lets a started node finish when it is paused or deleted", func(ctx context.Context) {
		nodes := numbered(ctx, 2, map[int]agents.Fault{0: amd.Busy, 1: amd.Busy})
		plan := NewPlan("split", InlineRule(cpx, nodes[0]))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, nodes[0])).Should(BePhase(infra.NodeApplying, "tries again"))

		Edit(ctx, plan, func() { plan.Spec.Paused, plan.Spec.Rules[0] = true, InlineRule(cpx) })
		SetFaults(ctx, nodes[0])
		paused := And(BePhase(infra.PlanPaused), summary(infra.Summary{TotalNodes: 2, Succeeded: 1, Pending: 1}))
		Eventually(ctx, Latest(ctx, plan)).Should(paused)
		Consistently(ctx, Latest(ctx, nodes[1])).Should(BeInService())

		Edit(ctx, plan, func() { plan.Spec.Paused = false })
		Eventually(ctx, PartitioningOf(ctx, plan, nodes[1])).Should(BePhase(infra.NodeApplying, "tries again"))
		Expect(K8s.Delete(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, nodes[1])).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		SetFaults(ctx, nodes[1])
		Eventually(ctx, Latest(ctx, nodes[1])).Should(And(BeInService(), Offer(fleet.GPU, 64)))
		Eventually(func() string { return Kubectl(ctx, "get", "nodepartition", "-o", "name") }).Should(BeEmpty())
	})

	It("leaves the control plane out unless told otherwise, and takes in nodes that join", func(ctx context.Context) {
		control := AMDNode(fleet.MI300X("control").Label("node-role.kubernetes.io/control-plane", ""))
		AddAMDNodes(ctx, control)
		plan := NewPlan("split", InlineRule(cpx))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanPending, "No node matches"))

		Expect(K8s.Create(ctx, AMDNode(fleet.MI300X("late")))).To(Succeed())
		Eventually(ctx, Latest(ctx, plan)).Should(summary(infra.Summary{TotalNodes: 1, Succeeded: 1}))
		Expect(Latest(ctx, control)()).To(Offer(fleet.GPU, 8))

		Edit(ctx, plan, func() { plan.Spec.Rollout.ExcludeControlPlane = new(false) })
		Eventually(ctx, Latest(ctx, plan)).Should(summary(infra.Summary{TotalNodes: 2, Succeeded: 2}))
		Eventually(ctx, EventsOf(ctx, plan)).
			Should(ContainElements(HavePrefix("PartitioningDraining: Node late"), HavePrefix("PartitioningSucceeded: Node control")))
		Eventually(ctx, EventsOf(ctx, control)).Should(ContainElement(HavePrefix("PartitioningSucceeded: Plan split")))
	})

	It("completes although it selects by a label that it changes", func(ctx context.Context) {
		numbered(ctx, 1, nil)
		plan := NewPlan("split", InlineRule(cpx))
		plan.Spec.Rules[0].Selector.MatchLabels = map[string]string{keys.NodePartitioned: "false", "gpu.amd.com/model": "MI300X"}
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Consistently(ctx, Latest(ctx, plan)).Should(summary(infra.Summary{TotalNodes: 1, Succeeded: 1}))
	})

	It("clears its marks from a node that an admin has taken over", func(ctx context.Context) {
		node := numbered(ctx, 1, map[int]agents.Fault{0: amd.Busy})[0]
		plan := NewPlan("split", InlineRule(cpx))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "tries again"))
		Kubectl(ctx, "annotate", "node", node.Name, keys.Hold+"-")
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeFailed, "Someone removed"))

		By("following the manual")
		Kubectl(ctx, "label", "node", node.Name, "--overwrite", amd.ProfileLabel+"=default", amd.StateLabel+"-")
		Kubectl(ctx, "wait", "node/"+node.Name, `--for=jsonpath={.metadata.labels.dcm\.amd\.com/gpu-config-profile-state}=success`)
		Kubectl(ctx, "taint", "node", node.Name, "amd-dcm-")
		Kubectl(ctx, "uncordon", node.Name)
		Eventually(ctx, Latest(ctx, node)).
			Should(And(BeInService(), HaveField("Labels", Not(HaveKey(keys.Plan))), HaveField("Annotations", Not(HaveKey(keys.Frozen)))))
	})

	It("gives a node to the older of two plans, and to the other when that is gone", func(ctx context.Context) {
		nodes := numbered(ctx, 2, nil)
		rehearsal, older, newer := NewPlan("a-dry-run", InlineRule(cpx)),
			NewPlan("b-older", InlineRule(cpx, nodes[0])), NewPlan("c-newer", InlineRule(AMDLayout("DPX", "NPS1")))
		rehearsal.Spec.DryRun = true
		for _, plan := range []*infra.PartitioningPlan{rehearsal, older, newer} {
			Expect(K8s.Create(ctx, plan)).To(Succeed())
		}
		AwaitCompleted(ctx, older)
		Eventually(ctx, Latest(ctx, newer)).
			Should(And(BePhase(infra.PlanCompleted, "gpu-00 (b-older)"), summary(infra.Summary{TotalNodes: 2, Succeeded: 1, Skipped: 1})))
		Kubectl(ctx, "wait", "--for=condition=Conflict", "gpuplan/c-newer")
		Expect(Latest(ctx, nodes[0])()).To(Offer(fleet.GPU, 64))
		Expect(Latest(ctx, nodes[1])()).To(Offer(fleet.GPU, 16))

		Expect(K8s.Delete(ctx, older)).To(Succeed())
		Eventually(ctx, Latest(ctx, nodes[0])).Should(And(BeInService(), Offer(fleet.GPU, 16)))
	})
})
