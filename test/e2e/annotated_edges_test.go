package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("An annotated object, as Kueue and KubeRay run it,", DependsOnKueue, func() {
	const template = "template: {metadata: {labels: {app: app}}, spec: {%s containers: [{name: main, image: x}]}}"
	queued := func(apiVersion, kind, request, annotations, spec string) string {
		return fmt.Sprintf("# YAML\n{apiVersion: %s, kind: %s, metadata: {name: app, labels: {%s: kaiwo}, annotations: {%s: %q, %s}}, "+
			"spec: {%s}}", apiVersion, kind, keys.KueueQueue, keys.GPUResources, request, annotations, spec)
	}
	replicated := func(kind, request string) string {
		return queued("apps/v1", kind, request, "", "selector: {matchLabels: {app: app}}, "+fmt.Sprintf(template, ""))
	}
	pods := func(ctx context.Context) []corev1.Pod { return LivePods(ctx, client.MatchingLabels{"app": "app"}) }
	charged := func(ctx context.Context) []string {
		return strings.Fields(Kubectl(ctx, "get", "workloads", "-o", `jsonpath={..resourceUsage.amd\.com/gpu}`))
	}

	BeforeEach(func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("big").Node())
	})

	It("is charged for each pod of a group, though Kueue hashed them before they had GPUs", func(ctx context.Context) {
		for _, count := range []int{1, 2} {
			// The gate and the hash are what Kueue's webhook leaves when it runs before Kaiwo's.
			ApplyYAML(ctx, fmt.Sprintf(`# YAML
{apiVersion: v1, kind: Pod, metadata: {name: pod-%d, labels: {app: app, %s: kaiwo, kueue.x-k8s.io/pod-group-name: group},
  annotations: {%s: 'count: %[1]d', kueue.x-k8s.io/pod-group-total-count: '2', kueue.x-k8s.io/role-hash: 0123abcd}},
  spec: {schedulingGates: [{name: kueue.x-k8s.io/admission}], restartPolicy: Never, containers: [{name: main, image: x}]}}`,
				count, keys.KueueQueue, keys.GPUResources))
		}
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 1), RunOn("big", 2)))
		Expect(charged(ctx)).To(ConsistOf("1", "2"))
	})

	It("starts with as many pods as fit, down to a Job's minimum parallelism", func(ctx context.Context) {
		ApplyYAML(ctx, queued("batch/v1", "Job", "totalVram: 700Gi", "kueue.x-k8s.io/job-min-parallelism: '2'",
			"parallelism: 10, "+fmt.Sprintf(template, "restartPolicy: Never,")))
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 4), RunOn("big", 4)))
	})

	It("starts and is charged for a Ray group's minReplicas, beside a head with resources", func(ctx context.Context) {
		AddNodes(ctx, fleet.CPU("cpu").Node())
		manifest := queued("ray.io/v1", "RayCluster", "count: 2", "",
			"headGroupSpec: {resources: {CPU: '0'}, "+
				"template: {spec: {containers: [{name: head, image: x, resources: {requests: {cpu: 1}}}]}}}, "+
				"workerGroupSpecs: [{groupName: w, minReplicas: 2, maxReplicas: 2, "+fmt.Sprintf(template, "")+"}]")
		ApplyYAML(ctx, manifest)
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 2), RunOn("big", 2)))
		Expect(charged(ctx)).To(ConsistOf("4"))
		Expect(LivePods(ctx, client.MatchingLabels{"ray.io/node-type": "head"})).To(ConsistOf(
			HaveField("Spec.Containers", ConsistOf(HaveField("Args", ContainElement(ContainSubstring("--num-gpus=0")))))))

		ApplyYAML(ctx, manifest)
		Expect(Kubectl(ctx, "get", "raycluster", "app", "-o", "jsonpath={.spec.workerGroupSpecs[0].replicas}")).To(Equal("2"))
	})

	It("is told why a queued StatefulSet's request cannot change", func(ctx context.Context) {
		ApplyYAML(ctx, replicated("StatefulSet", "totalVram: 230Gi"))
		Expect(TryApply(ctx, replicated("StatefulSet", "totalVram: 100Gi"))).To(MatchError(ContainSubstring("delete it and create it")))
		ApplyYAML(ctx, replicated("StatefulSet", "totalVram: 240Gi"))
	})

	It("keeps its count as the first variable, and rolls in a full pool as the warning advises", func(ctx context.Context) {
		const advice = "{maxSurge: 0, maxUnavailable: 1}"
		Expect(ApplyYAML(ctx, replicated("Deployment", "count: 8"))).To(ContainSubstring(advice))
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 8)))

		Kubectl(ctx, "patch", "deployment", "app", "--type=json", "--patch",
			`[{"op": "replace", "path": "/spec/template/spec/containers/0/env", "value": [{"name": "A"}]}]`)
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 8), HaveField("Spec.SchedulingGates", Not(BeEmpty()))))

		Kubectl(ctx, "patch", "deployment", "app", "--patch", "spec: {strategy: {rollingUpdate: "+advice+"}}")
		Eventually(ctx, pods).Should(ConsistOf(And(RunOn("big", 8), HaveField("Spec.Containers",
			ConsistOf(HaveField("Env", Equal([]corev1.EnvVar{{Name: "NUM_GPUS_PER_REPLICA", Value: "8"}, {Name: "A"}})))))))
	})

	It("can be applied again as a running Job with a nodeSelector, but not on the server's side", func(ctx context.Context) {
		manifest := queued("batch/v1", "Job", "count: 1", "",
			fmt.Sprintf(template, "restartPolicy: Never, nodeSelector: {kubernetes.io/os: linux},"))
		ApplyYAML(ctx, manifest)
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 1)))
		ApplyYAML(ctx, manifest)
		output, err := ApplyCommand(ctx, manifest, "--server-side").Run()
		Expect(err).To(HaveOccurred())
		Expect(output.Stderr).To(ContainSubstring(`conflict with "kueue" using batch/v1: .spec.template.spec.nodeSelector`))
	})
})
