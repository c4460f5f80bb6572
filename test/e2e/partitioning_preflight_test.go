package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning preflight", Ordered, ContinueOnFailure, func() {
	var simulator *amd.Simulator
	BeforeAll(func(ctx context.Context) {
		simulator = StartAMD(ctx, amd.Options{})
		AddDCMProfiles(ctx, `"for-eight": `+DCMEntry("CPX", "NPS1", 8), `"bad-pair": `+DCMEntry("SPX", "NPS4", 8))
	})

	guarded := DCMProfile("cpx_nps1_all")
	guarded.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu.amd.com/model": "MI300X"}}

	DescribeTable("leaves the node untouched",
		func(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, outcome types.GomegaMatcher) {
			AddNodes(ctx, node)
			// The controller manager copies two labels to their beta keys, in its own time.
			Eventually(ctx, Latest(ctx, node)).Should(HaveField("Labels", HaveKey("beta.kubernetes.io/os")))
			before := node.DeepCopy()
			plan := StartPlanFor(ctx, node, profile, infra.Timeouts{})
			Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(outcome)
			Expect(Latest(ctx, node)()).To(And(
				HaveField("Spec", before.Spec), HaveField("Labels", before.Labels), HaveField("Annotations", before.Annotations),
			))
			Expect(simulator.Record(node.Name).Runs).To(BeEmpty())
			Expect(Latest(ctx, DCMConfigMap(amd.ConfigMap))()).To(HaveField("Data", HaveEach(Not(ContainSubstring("kaiwo-")))))
		},
		Entry("if DCM has no such profile", AMDNode(fleet.MI300X("unknown")), DCMProfile("cpx_typo"),
			BePhase(infra.NodeFailed, `no profile "cpx_typo"`, "cpx_nps4_all")),
		Entry("if the profile is for more cards", AMDNode(fleet.MI300X("four").GPUs(4)), DCMProfile("for-eight"),
			BePhase(infra.NodeFailed, "is for 8 GPUs, and the node has 4")),
		Entry("if the profile pairs SPX with NPS4", AMDNode(fleet.MI300X("pair")), DCMProfile("bad-pair"),
			BePhase(infra.NodeFailed, "SPX works only with NPS1")),
		Entry("if the model cannot be split", AMDNode(fleet.MI210("mi210")), AMDLayout("CPX", "NPS1"),
			BePhase(infra.NodeFailed, "asks for CPX", "mi210")),
		Entry("if the model lacks the mode", AMDNode(fleet.MI300A("mi300a")), AMDLayout("QPX", "NPS1"),
			BePhase(infra.NodeFailed, "asks for QPX", "mi300a")),
		Entry("if the device plugin could not offer two modes", AMDNode(fleet.MI300X("two-modes")), DCMProfile("heterogeneous_example"),
			BePhase(infra.NodeFailed, "resource_naming_strategy")),
		Entry("if it does not match the target selector", AMDNode(fleet.MI325X("mi325x")), guarded,
			And(BePhase(infra.NodeSkipped),
				HaveCondition(infra.ConditionProfileMismatch, metav1.ConditionTrue, "ProfileMismatch", "MI300X"))),
		Entry("if it has no GPUs", fleet.CPU("cpu").Node(), AMDLayout("CPX", "NPS1"),
			BePhase(infra.NodeSkipped, "no AMD GPUs")),
		Entry("if it has the layout already", AMDNode(fleet.MI300X("whole")), AMDLayout("SPX", "NPS1"),
			BePhase(infra.NodeSucceeded, "has this layout already")),
		Entry("while DCM is not installed there", fleet.MI300X("no-dcm").Node(), AMDLayout("CPX", "NPS1"),
			BePhase(infra.NodePending, "No DaemonSet of AMD's Device Config Manager")),
		Entry("while DCM's pod is not ready", AMDNode(fleet.MI300X("dcm-down"), amd.DCMNeverStarts), AMDLayout("CPX", "NPS1"),
			BePhase(infra.NodePending, amd.DCM+" has no ready pod")),
	)

	It("gives up on a node whose taint would keep AMD's pods from coming back", func(ctx context.Context) {
		node := AMDNode(fleet.MI300X("reserved"))
		AddAMDNodes(ctx, node)
		Kubectl(ctx, "taint", "node", node.Name, "team=vision:NoSchedule")
		plan := StartPlanFor(ctx, node, AMDLayout("CPX", "NPS1"), infra.Timeouts{Operator: "1s"})
		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(BePhase(infra.NodeFailed, "does not tolerate the taint team=vision:NoSchedule"))
		Expect(Latest(ctx, node)()).To(HaveField("Spec", And(HaveField("Unschedulable", false), HaveField("Taints", HaveLen(1)))))
	})

	It("warns of a system DaemonSet that the taint evicts", func(ctx context.Context) {
		node := AMDNode(fleet.MI300X("networked"))
		AddAMDNodes(ctx, node)
		ApplyYAML(ctx, `# YAML
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cni}, spec: {selector: {matchLabels: {app: cni}}, template: {
  metadata: {labels: {app: cni}},
  spec: {priorityClassName: system-node-critical, nodeSelector: {kubernetes.io/hostname: networked},
    containers: [{name: cni, image: cni}]}}}}`)
		Eventually(ctx, func() []corev1.Pod {
			return LivePods(ctx, client.MatchingLabels{"app": "cni"})
		}).Should(ConsistOf(RunOn(node.Name, 0)))

		plan := StartPlanFor(ctx, node, DCMProfile("for-eight"), infra.Timeouts{})
		AwaitCompleted(ctx, plan)
		Expect(PartitioningOf(ctx, plan, node)()).To(HaveField("Status.Warnings", ConsistOf(ContainSubstring(Namespace+"/cni"))))
		Eventually(ctx, EventsOf(ctx, plan)).Should(ContainElement(And(HavePrefix("PartitioningWarning"), ContainSubstring("/cni"))))
	})
})
