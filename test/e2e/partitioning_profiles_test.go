package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning profiles", func() {
	It("accepts every form of profile, and says what is wrong with others", func(ctx context.Context) {
		const model = "targetSelector: {matchLabels: {gpu.amd.com/model: MI300X}}"
		var manifests []string
		for i, spec := range []string{
			`displayName: "Single GPU per partition", profileName: mi300x-1gpu`,
			`description: "The other spelling", dcmProfileName: mi300x-1gpu`,
			`displayName: "MI300X 4-Way Partition (Inference)", profileName: mi300x-4gpu, ` +
				model + `, expectedResources: {amd.com/gpu: "4"}`,
			`profileName: mi300x-8gpu, ` + model + `, expectedResources: {amd.com/gpu: "1"}`,
			`profileName: mi300x-4gpu, expectedResources: {amd.com/gpu: "4", amd.com/gpu-memory: 128Gi}`,
			`profileName: mi325x-4gpu, targetSelector: {matchLabels: {environment: production, gpu.amd.com/model: MI325X}}`,
			`profileName: mi300x-2gpu, targetSelector: {matchExpressions: [
			  {key: gpu.amd.com/model, operator: In, values: [MI300X, MI300A]},
			    {key: environment, operator: NotIn, values: [deprecated]}]}`,
			`amd: {compute: CPX}`,
		} {
			manifests = append(manifests, InfraManifest("PartitioningProfile", fmt.Sprint("profile-", i), spec))
		}
		Expect(ApplyYAML(ctx, strings.Join(manifests, "---\n"))).To(BeEmpty())
		Expect(Kubectl(ctx, "get", "gpuprofile")).To(And(
			MatchRegexp(`profile-0 +mi300x-1gpu +Single GPU per partition`),
			MatchRegexp(`profile-1 +mi300x-1gpu +The other spelling`), MatchRegexp(`profile-7 +CPX +NPS1`),
		))

		for spec, complaint := range map[string]string{
			`nvidia: {}`: "set migConfig, devicePluginConfig or both",
			`nvidia: {migConfig: a}, amd: {compute: CPX}`: "set either amd or nvidia",
			`displayName: empty`:                          "set either amd",
			`profileName: a, amd: {compute: CPX}`:         "set either amd",
			`profileName: a, dcmProfileName: b`:           "are one field",
			`profileName: "no label"`:                     "spec.profileName",
			`amd: {compute: SPX, memory: NPS4}`:           "SPX works only with",
			`amd: {compute: TPX}`:                         "Unsupported value",
		} {
			Expect(TryApply(ctx, InfraManifest("PartitioningProfile", "wrong", spec))).To(MatchError(ContainSubstring(complaint)), spec)
		}
		Expect(TryApply(ctx, InfraManifest("PartitioningPlan", "wrong", "rules: [{selector: {}}]"))).
			To(MatchError(ContainSubstring("set either profileRef or profile")))
	})

	It("gives each model its profile, in either spelling, by reference or in place", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		AddDCMProfiles(ctx, `"mi300x-4gpu": `+DCMEntry("DPX", "NPS1", 1), `"mi325x-4gpu": `+DCMEntry("DPX", "NPS1", 1))
		inference := func(builder fleet.Builder) *corev1.Node {
			return AMDNode(builder.GPUs(1).Label("workload-type", "inference"))
		}
		mi300x, mi325x, mi300a := inference(fleet.MI300X("mi300x")), inference(fleet.MI325X("mi325x")), inference(fleet.MI300A("mi300a"))
		training := AMDNode(fleet.MI300X("training"))
		AddAMDNodes(ctx, mi300x, mi325x, mi300a, training)

		ApplyYAML(ctx, strings.Join([]string{
			InfraManifest("PartitioningProfile", "inference-mi300x", `displayName: Inference, profileName: mi300x-4gpu,
			  targetSelector: {matchLabels: {gpu.amd.com/model: MI300X}}, expectedResources: {amd.com/gpu: "2"}`),
			InfraManifest("PartitioningProfile", "inference-mi325x", `description: Inference, dcmProfileName: mi325x-4gpu,
			  targetSelector: {matchExpressions: [{key: gpu.amd.com/model, operator: In, values: [MI325X]}]},
			    expectedResources: {amd.com/gpu: "2"}`),
			InfraManifest("PartitioningPlan", "inference", `rollout: {maxParallel: 3, maxUnavailable: 3}, rules: [
			  {name: first, selector: {matchLabels: {workload-type: inference, gpu.amd.com/model: MI300X}},
			    profileRef: {name: inference-mi300x}},
			  {description: second, selector: {matchLabels: {workload-type: inference, gpu.amd.com/model: MI325X}},
			    profileRef: {name: inference-mi325x}},
			  {selector: {matchLabels: {workload-type: inference}}, profile: {dcmProfileName: cpx_nps1_all}}]`),
		}, "---\n"))
		plan := NewPlan("inference")
		AwaitCompleted(ctx, plan)
		Expect(plan.Status.Summary).To(Equal(infra.Summary{TotalNodes: 3, Succeeded: 3}))
		for node, devices := range map[*corev1.Node]int64{mi300x: 2, mi325x: 2, mi300a: 6, training: 8} {
			Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, devices)), node.Name)
		}
	})

	It("wants each expected resource exactly, and starts a skipped node once it has the labels", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("gpu-1").GPUs(1))
		AddAMDNodes(ctx, node)
		spec := DCMProfile("qpx_nps1_all")
		spec.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"environment": "production"}}
		spec.ExpectedResources = corev1.ResourceList{fleet.GPU: resource.MustParse("3"), "amd.com/gpu-memory": resource.MustParse("128Gi")}
		profile := NewProfile("quad", spec)
		plan := NewPlan("quad", ReferenceRule(profile.Name))
		plan.Spec.Timeouts.Verify = "3s"
		Expect(K8s.Create(ctx, profile)).To(Succeed())
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeSkipped, "environment=production"))

		Kubectl(ctx, "label", "node", node.Name, "environment=production")
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(And(
			BePhase(infra.NodeFailed, "Expected 3 amd.com/gpu; the node offers 4", "Expected 128Gi amd.com/gpu-memory; the node offers 0"),
			HaveCondition(infra.ConditionVerified, metav1.ConditionFalse, "AllocatableMismatch"),
			HaveCondition(infra.ConditionNodeCordoned, metav1.ConditionTrue, "Held"),
			HaveCondition(infra.ConditionNodeTainted, metav1.ConditionTrue, "Held"),
		))

		Edit(ctx, profile, func() { profile.Spec.ExpectedResources = corev1.ResourceList{fleet.GPU: resource.MustParse("4")} })
		Edit(ctx, plan, func() { plan.Spec.Timeouts = infra.Timeouts{} })
		Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.ObservedGeneration", plan.Generation))
		RetryPartitioning(ctx, plan, node)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 4)))
	})

	It("is Degraded while its profile is missing, and lets a started node finish with its copy", func(ctx context.Context) {
		StartAMD(ctx, amd.Options{})
		started, later := AMDNode(fleet.MI300X("started"), amd.Busy), AMDNode(fleet.MI300X("later"))
		AddAMDNodes(ctx, started)
		plan := NewPlan("split", ReferenceRule("cpx"))
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		missing := And(BePhase(infra.PlanDegraded, "no PartitioningProfile cpx"),
			HaveCondition(infra.ConditionProfileNotFound, metav1.ConditionTrue, "ProfileNotFound"))
		Eventually(ctx, Latest(ctx, plan)).Should(missing)

		Expect(K8s.Create(ctx, NewProfile("cpx", DCMProfile("cpx_nps1_all")))).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, started)).Should(BePhase(infra.NodeApplying, "busy"))
		Eventually(ctx, Latest(ctx, plan)).Should(BePhase(infra.PlanProgressing))
		Kubectl(ctx, "delete", "partitioningprofile", "cpx")
		Eventually(ctx, Latest(ctx, plan)).Should(missing)
		SetFaults(ctx, started)
		AddAMDNodes(ctx, later)
		Eventually(ctx, Latest(ctx, plan)).
			Should(And(missing, HaveField("Status.Summary", infra.Summary{TotalNodes: 2, Succeeded: 1, Pending: 1})))
		Expect(Latest(ctx, started)()).To(And(BeInService(), Offer(fleet.GPU, 64)))
		Consistently(ctx, Latest(ctx, later)).Should(BeInService())

		Expect(K8s.Create(ctx, NewProfile("cpx", DCMProfile("cpx_nps1_all")))).To(Succeed())
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, later)()).To(Offer(fleet.GPU, 64))
	})

	It("applies an edited profile to new nodes, and to a finished one only when its NodePartitioning is deleted",
		func(ctx context.Context) {
			simulator := StartAMD(ctx, amd.Options{})
			finished, joining := AMDNode(fleet.MI300X("finished")), AMDNode(fleet.MI300X("joining"))
			AddAMDNodes(ctx, finished)
			profile, plan := NewProfile("parts", DCMProfile("cpx_nps1_all")), NewPlan("split", ReferenceRule("parts"))
			Expect(K8s.Create(ctx, profile)).To(Succeed())
			Expect(K8s.Create(ctx, plan)).To(Succeed())
			AwaitCompleted(ctx, plan)

			Edit(ctx, profile, func() { profile.Spec.ProfileName = "dpx_nps2_all" })
			Expect(K8s.Create(ctx, joining)).To(Succeed())
			Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.Summary", infra.Summary{TotalNodes: 2, Succeeded: 2}))
			Expect(Latest(ctx, joining)()).To(Offer(fleet.GPU, 16))
			Expect(simulator.Record(finished.Name).Runs).To(HaveExactElements("cpx_nps1_all"))

			RetryPartitioning(ctx, plan, finished)
			Eventually(ctx, Latest(ctx, finished)).Should(And(BeInService(), Offer(fleet.GPU, 16)))
		})

	It("finishes a node whose profile reference changes midway, and then applies the new profile", func(ctx context.Context) {
		simulator := StartAMD(ctx, amd.Options{})
		node := AMDNode(fleet.MI300X("gpu-1"), amd.Busy)
		AddAMDNodes(ctx, node)
		plan := NewPlan("split", ReferenceRule("eighths"))
		for _, object := range []client.Object{
			NewProfile("eighths", DCMProfile("cpx_nps1_all")), NewProfile("halves", DCMProfile("dpx_nps2_all")), plan,
		} {
			Expect(K8s.Create(ctx, object)).To(Succeed())
		}
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeApplying, "busy"))

		Edit(ctx, plan, func() { plan.Spec.Rules[0].ProfileRef.Name = "halves" })
		Eventually(ctx, Latest(ctx, plan)).Should(HaveField("Status.ObservedGeneration", plan.Generation))
		SetFaults(ctx, node)
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(And(BeInService(), Offer(fleet.GPU, 16)))
		Expect(simulator.Record(node.Name)).To(And(
			HaveField("Runs", HaveExactElements("cpx_nps1_all", "dpx_nps2_all")),
			HaveField("Reasons", HaveExactElements("PartitionRetrying", "SuccessfullyPartitioned", "SuccessfullyPartitioned")),
		))
	})
})
