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
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning preflight", Ordered, ContinueOnFailure, func() {
	var simulator *amd.Simulator
	BeforeAll(func(ctx context.Context) {
		simulator = startAMD(ctx, amd.Options{})
		addDCMProfiles(ctx, `"for-eight": `+dcmEntry("CPX", "NPS1", 8), `"bad-pair": `+dcmEntry("SPX", "NPS4", 8))
	})

	guarded := dcmProfile("cpx_nps1_all")
	guarded.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu.amd.com/model": "MI300X"}}

	DescribeTable("leaves the node untouched", func(ctx context.Context, node *corev1.Node, profile infra.ProfileSpec, outcome types.GomegaMatcher) {
		addNodes(ctx, node)
		// The controller manager copies two labels to their beta keys, in its own time.
		Eventually(ctx, latest(ctx, node)).Should(HaveField("Labels", HaveKey("beta.kubernetes.io/os")))
		before := node.DeepCopy()
		plan := startPlanFor(ctx, node, profile, infra.Timeouts{})
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(outcome)
		Expect(latest(ctx, node)()).To(And(
			HaveField("Spec", before.Spec), HaveField("Labels", before.Labels), HaveField("Annotations", before.Annotations),
		))
		Expect(simulator.Record(node.Name).Runs).To(BeEmpty())
		Expect(latest(ctx, dcmConfigMap(amd.ConfigMap))()).To(HaveField("Data", HaveEach(Not(ContainSubstring("kaiwo-")))))
	},
		Entry("if DCM has no such profile", amdNode(fleet.MI300X("unknown")), dcmProfile("cpx_typo"),
			bePhase(infra.NodeFailed, `no profile "cpx_typo"`, "cpx_nps4_all")),
		Entry("if the profile is for more cards", amdNode(fleet.MI300X("four").GPUs(4)), dcmProfile("for-eight"),
			bePhase(infra.NodeFailed, "is for 8 GPUs, and the node has 4")),
		Entry("if the profile pairs SPX with NPS4", amdNode(fleet.MI300X("pair")), dcmProfile("bad-pair"),
			bePhase(infra.NodeFailed, "SPX works only with NPS1")),
		Entry("if the model cannot be split", amdNode(fleet.MI210("mi210")), layout("CPX", "NPS1"),
			bePhase(infra.NodeFailed, "asks for CPX", "mi210")),
		Entry("if the model lacks the mode", amdNode(fleet.MI300A("mi300a")), layout("QPX", "NPS1"),
			bePhase(infra.NodeFailed, "asks for QPX", "mi300a")),
		Entry("if the device plugin could not offer two modes", amdNode(fleet.MI300X("two-modes")), dcmProfile("heterogeneous_example"),
			bePhase(infra.NodeFailed, "resource_naming_strategy")),
		Entry("if it does not match the target selector", amdNode(fleet.MI325X("mi325x")), guarded,
			And(bePhase(infra.NodeSkipped), haveCondition(infra.ConditionProfileMismatch, metav1.ConditionTrue, "ProfileMismatch", "MI300X"))),
		Entry("if it has no GPUs", fleet.CPU("cpu").Node(), layout("CPX", "NPS1"),
			bePhase(infra.NodeSkipped, "no AMD GPUs")),
		Entry("if it has the layout already", amdNode(fleet.MI300X("whole")), layout("SPX", "NPS1"),
			bePhase(infra.NodeSucceeded, "has this layout already")),
		Entry("while DCM is not installed there", fleet.MI300X("no-dcm").Node(), layout("CPX", "NPS1"),
			bePhase(infra.NodePending, "No DaemonSet of AMD's Device Config Manager")),
		Entry("while DCM's pod is not ready", amdNode(fleet.MI300X("dcm-down"), amd.DCMNeverStarts), layout("CPX", "NPS1"),
			bePhase(infra.NodePending, amd.DCM+" has no ready pod")),
	)

	It("gives up on a node whose taint would keep AMD's pods from coming back", func(ctx context.Context) {
		node := amdNode(fleet.MI300X("reserved"))
		addAMDNodes(ctx, node)
		kubectl(ctx, "taint", "node", node.Name, "team=vision:NoSchedule")
		plan := startPlanFor(ctx, node, layout("CPX", "NPS1"), infra.Timeouts{Operator: "1s"})
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeFailed, "does not tolerate the taint team=vision:NoSchedule"))
		Expect(latest(ctx, node)()).To(HaveField("Spec", And(HaveField("Unschedulable", false), HaveField("Taints", HaveLen(1)))))
	})

	It("warns of a system DaemonSet that the taint evicts", func(ctx context.Context) {
		node := amdNode(fleet.MI300X("networked"))
		addAMDNodes(ctx, node)
		applyYAML(ctx, `# YAML
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cni}, spec: {selector: {matchLabels: {app: cni}}, template: {
  metadata: {labels: {app: cni}},
  spec: {priorityClassName: system-node-critical, nodeSelector: {kubernetes.io/hostname: networked}, containers: [{name: cni, image: cni}]}}}}`)
		Eventually(ctx, func() []corev1.Pod { return livePods(ctx, client.MatchingLabels{"app": "cni"}) }).Should(ConsistOf(runOn(node.Name, 0)))

		plan := startPlanFor(ctx, node, dcmProfile("for-eight"), infra.Timeouts{})
		awaitCompleted(ctx, plan)
		Expect(partitioningOf(ctx, plan, node)()).To(HaveField("Status.Warnings", ConsistOf(ContainSubstring(namespace+"/cni"))))
		Eventually(ctx, eventsOf(ctx, plan)).Should(ContainElement(And(HavePrefix("PartitioningWarning"), ContainSubstring("/cni"))))
	})
})
