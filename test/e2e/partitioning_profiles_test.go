package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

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
})
