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
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Partitioning profiles", func() {
	It("accepts every form of profile, and says what is wrong with others", func(ctx context.Context) {
		const model = "targetSelector: {matchLabels: {gpu.amd.com/model: MI300X}}"
		var manifests []string
		for i, spec := range []string{
			`displayName: "Single GPU per partition", profileName: mi300x-1gpu`,
			`description: "The other spelling", dcmProfileName: mi300x-1gpu`,
			`displayName: "MI300X 4-Way Partition (Inference)", profileName: mi300x-4gpu, ` + model + `, expectedResources: {amd.com/gpu: "4"}`,
			`profileName: mi300x-8gpu, ` + model + `, expectedResources: {amd.com/gpu: "1"}`,
			`profileName: mi300x-4gpu, expectedResources: {amd.com/gpu: "4", amd.com/gpu-memory: 128Gi}`,
			`profileName: mi325x-4gpu, targetSelector: {matchLabels: {environment: production, gpu.amd.com/model: MI325X}}`,
			`profileName: mi300x-2gpu, targetSelector: {matchExpressions: [
			  {key: gpu.amd.com/model, operator: In, values: [MI300X, MI300A]}, {key: environment, operator: NotIn, values: [deprecated]}]}`,
			`amd: {compute: CPX}`,
		} {
			manifests = append(manifests, infraManifest("PartitioningProfile", fmt.Sprint("profile-", i), spec))
		}
		Expect(applyYAML(ctx, strings.Join(manifests, "---\n"))).To(BeEmpty())
		Expect(kubectl(ctx, "get", "gpuprofile")).To(And(
			MatchRegexp(`profile-0 +mi300x-1gpu +Single GPU per partition`), MatchRegexp(`profile-1 +mi300x-1gpu +The other spelling`), MatchRegexp(`profile-7 +CPX +NPS1`),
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
			Expect(tryApply(ctx, infraManifest("PartitioningProfile", "wrong", spec))).To(MatchError(ContainSubstring(complaint)), spec)
		}
		Expect(tryApply(ctx, infraManifest("PartitioningPlan", "wrong", "rules: [{selector: {}}]"))).To(MatchError(ContainSubstring("set either profileRef or profile")))
	})

	It("gives each model its profile, in either spelling, by reference or in place", func(ctx context.Context) {
		startAMD(ctx, amd.Options{})
		addDCMProfiles(ctx, `"mi300x-4gpu": `+dcmEntry("DPX", "NPS1", 1), `"mi325x-4gpu": `+dcmEntry("DPX", "NPS1", 1))
		inference := func(builder fleet.Builder) *corev1.Node {
			return amdNode(builder.GPUs(1).Label("workload-type", "inference"))
		}
		mi300x, mi325x, mi300a := inference(fleet.MI300X("mi300x")), inference(fleet.MI325X("mi325x")), inference(fleet.MI300A("mi300a"))
		training := amdNode(fleet.MI300X("training"))
		addAMDNodes(ctx, mi300x, mi325x, mi300a, training)

		applyYAML(ctx, strings.Join([]string{
			infraManifest("PartitioningProfile", "inference-mi300x", `displayName: Inference, profileName: mi300x-4gpu,
			  targetSelector: {matchLabels: {gpu.amd.com/model: MI300X}}, expectedResources: {amd.com/gpu: "2"}`),
			infraManifest("PartitioningProfile", "inference-mi325x", `description: Inference, dcmProfileName: mi325x-4gpu,
			  targetSelector: {matchExpressions: [{key: gpu.amd.com/model, operator: In, values: [MI325X]}]}, expectedResources: {amd.com/gpu: "2"}`),
			infraManifest("PartitioningPlan", "inference", `rollout: {maxParallel: 3, maxUnavailable: 3}, rules: [
			  {name: first, selector: {matchLabels: {workload-type: inference, gpu.amd.com/model: MI300X}}, profileRef: {name: inference-mi300x}},
			  {description: second, selector: {matchLabels: {workload-type: inference, gpu.amd.com/model: MI325X}}, profileRef: {name: inference-mi325x}},
			  {selector: {matchLabels: {workload-type: inference}}, profile: {dcmProfileName: cpx_nps1_all}}]`),
		}, "---\n"))
		plan := newPlan("inference")
		awaitCompleted(ctx, plan)
		Expect(plan.Status.Summary).To(Equal(infra.Summary{TotalNodes: 3, Succeeded: 3}))
		for node, devices := range map[*corev1.Node]int64{mi300x: 2, mi325x: 2, mi300a: 6, training: 8} {
			Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, devices)), node.Name)
		}
	})

	It("wants each expected resource exactly, and starts a skipped node once it has the labels", func(ctx context.Context) {
		startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("gpu-1").GPUs(1))
		addAMDNodes(ctx, node)
		spec := dcmProfile("qpx_nps1_all")
		spec.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"environment": "production"}}
		spec.ExpectedResources = corev1.ResourceList{fleet.GPU: resource.MustParse("3"), "amd.com/gpu-memory": resource.MustParse("128Gi")}
		profile := newProfile("quad", spec)
		plan := newPlan("quad", referenceRule(profile.Name))
		plan.Spec.Timeouts.Verify = "3s"
		Expect(k8s.Create(ctx, profile)).To(Succeed())
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeSkipped, "environment=production"))

		kubectl(ctx, "label", "node", node.Name, "environment=production")
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(And(
			bePhase(infra.NodeFailed, "Expected 3 amd.com/gpu; the node offers 4", "Expected 128Gi amd.com/gpu-memory; the node offers 0"),
			haveCondition(infra.ConditionVerified, metav1.ConditionFalse, "AllocatableMismatch"),
			haveCondition(infra.ConditionNodeCordoned, metav1.ConditionTrue, "Held"),
			haveCondition(infra.ConditionNodeTainted, metav1.ConditionTrue, "Held"),
		))

		edit(ctx, profile, func() { profile.Spec.ExpectedResources = corev1.ResourceList{fleet.GPU: resource.MustParse("4")} })
		edit(ctx, plan, func() { plan.Spec.Timeouts = infra.Timeouts{} })
		Eventually(ctx, latest(ctx, plan)).Should(HaveField("Status.ObservedGeneration", plan.Generation))
		retryPartitioning(ctx, plan, node)
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 4)))
	})

	It("is Degraded while its profile is missing, and lets a started node finish with its copy", func(ctx context.Context) {
		startAMD(ctx, amd.Options{})
		started, later := amdNode(fleet.MI300X("started"), amd.Busy), amdNode(fleet.MI300X("later"))
		addAMDNodes(ctx, started)
		plan := newPlan("split", referenceRule("cpx"))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		missing := And(bePhase(infra.PlanDegraded, "no PartitioningProfile cpx"), haveCondition(infra.ConditionProfileNotFound, metav1.ConditionTrue, "ProfileNotFound"))
		Eventually(ctx, latest(ctx, plan)).Should(missing)

		Expect(k8s.Create(ctx, newProfile("cpx", dcmProfile("cpx_nps1_all")))).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, started)).Should(bePhase(infra.NodeApplying, "busy"))
		Eventually(ctx, latest(ctx, plan)).Should(bePhase(infra.PlanProgressing))
		kubectl(ctx, "delete", "partitioningprofile", "cpx")
		Eventually(ctx, latest(ctx, plan)).Should(missing)
		setFaults(ctx, started)
		addAMDNodes(ctx, later)
		Eventually(ctx, latest(ctx, plan)).Should(And(missing, HaveField("Status.Summary", infra.Summary{TotalNodes: 2, Succeeded: 1, Pending: 1})))
		Expect(latest(ctx, started)()).To(And(beInService(), offer(fleet.GPU, 64)))
		Consistently(ctx, latest(ctx, later)).Should(beInService())

		Expect(k8s.Create(ctx, newProfile("cpx", dcmProfile("cpx_nps1_all")))).To(Succeed())
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, later)()).To(offer(fleet.GPU, 64))
	})

	It("applies an edited profile to new nodes, and to a finished one only when its NodePartitioning is deleted", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		finished, joining := amdNode(fleet.MI300X("finished")), amdNode(fleet.MI300X("joining"))
		addAMDNodes(ctx, finished)
		profile, plan := newProfile("parts", dcmProfile("cpx_nps1_all")), newPlan("split", referenceRule("parts"))
		Expect(k8s.Create(ctx, profile)).To(Succeed())
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)

		edit(ctx, profile, func() { profile.Spec.ProfileName = "dpx_nps2_all" })
		Expect(k8s.Create(ctx, joining)).To(Succeed())
		Eventually(ctx, latest(ctx, plan)).Should(HaveField("Status.Summary", infra.Summary{TotalNodes: 2, Succeeded: 2}))
		Expect(latest(ctx, joining)()).To(offer(fleet.GPU, 16))
		Expect(simulator.Record(finished.Name).Runs).To(HaveExactElements("cpx_nps1_all"))

		retryPartitioning(ctx, plan, finished)
		Eventually(ctx, latest(ctx, finished)).Should(And(beInService(), offer(fleet.GPU, 16)))
	})

	It("finishes a node whose profile reference changes midway, and then applies the new profile", func(ctx context.Context) {
		simulator := startAMD(ctx, amd.Options{})
		node := amdNode(fleet.MI300X("gpu-1"), amd.Busy)
		addAMDNodes(ctx, node)
		plan := newPlan("split", referenceRule("eighths"))
		for _, object := range []client.Object{newProfile("eighths", dcmProfile("cpx_nps1_all")), newProfile("halves", dcmProfile("dpx_nps2_all")), plan} {
			Expect(k8s.Create(ctx, object)).To(Succeed())
		}
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeApplying, "busy"))

		edit(ctx, plan, func() { plan.Spec.Rules[0].ProfileRef.Name = "halves" })
		Eventually(ctx, latest(ctx, plan)).Should(HaveField("Status.ObservedGeneration", plan.Generation))
		setFaults(ctx, node)
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 16)))
		Expect(simulator.Record(node.Name)).To(And(
			HaveField("Runs", HaveExactElements("cpx_nps1_all", "dpx_nps2_all")),
			HaveField("Reasons", HaveExactElements("PartitionRetrying", "SuccessfullyPartitioned", "SuccessfullyPartitioned")),
		))
	})
})

// infraManifest takes the spec's fields in flow style, on lines that may be indented with tabs.
func infraManifest(kind, name, spec string) string {
	return fmt.Sprintf("# YAML\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}\n", infra.GroupVersion, kind, name, strings.ReplaceAll(spec, "\t", " "))
}
