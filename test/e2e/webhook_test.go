package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("An annotated object", func() {
	const (
		queued = "labels: {kueue.x-k8s.io/queue-name: kaiwo}"
		// The pod has tolerations and affinity of its own, which kubectl apply replaces whole.
		podSpec = `spec: {%s initContainers: [{name: fetch, image: x}],
  containers: [{name: main, image: x}, {name: logs, image: x}], tolerations: [{key: team}],
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {
    nodeSelectorTerms: [{matchExpressions: [{key: banned, operator: DoesNotExist}]}]}}}}`
	)
	asks := func(request string) string {
		if request == "" {
			return "annotations: {}"
		}
		return fmt.Sprintf("annotations: {%s: %q}", keys.GPUResources, request)
	}
	object := func(apiVersion, kind, metadata, rest string) string {
		return fmt.Sprintf("# YAML\n{apiVersion: %s, kind: %s, metadata: {name: app, %s}, %s}", apiVersion, kind, metadata, rest)
	}
	template := func(metadata, restart string) string {
		return fmt.Sprintf("template: {metadata: {labels: {app: app}, %s}, %s}", metadata, fmt.Sprintf(podSpec, restart))
	}
	pod := func(request string) string {
		return object("v1", "Pod", "labels: {app: app}, "+asks(request), fmt.Sprintf(podSpec, ""))
	}
	job := func(request string) string {
		return object("batch/v1", "Job", queued+", "+asks(request), "spec: {"+template("", "restartPolicy: Never,")+"}")
	}
	replicated := func(kind, onObject, onTemplate string) string {
		return object("apps/v1", kind, queued+", "+asks(onObject),
			"spec: {selector: {matchLabels: {app: app}}, "+template(asks(onTemplate), "")+"}")
	}
	pods := func(ctx context.Context) []corev1.Pod { return LivePods(ctx, client.MatchingLabels{"app": "app"}) }

	BeforeEach(func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("big").Node(), fleet.MI300A("small").Node(), fleet.MI300A("banned").Label("banned", "yes").Node())
	})

	DescribeTable("runs on the devices that waste least", func(ctx context.Context, manifest string) {
		Expect(ApplyYAML(ctx, manifest)).To(BeEmpty())
		Eventually(ctx, pods).Should(ConsistOf(RunOn("small", 2)))
		Expect(Kubectl(ctx, "get", "workloads", "-o", `jsonpath={..resourceUsage.amd\.com/gpu}`)).To(Equal("2"))
	},
		Entry("a Job", job("totalVram: 230Gi")),
		Entry("a Deployment", replicated("Deployment", `{"totalVram": "230Gi"}`, "")),
		Entry("a StatefulSet, whose template wins", replicated("StatefulSet", "count: 8", "totalVram: 230Gi")),
	)

	It("is warned, as a Pod without a queue, that it bypasses quota", func(ctx context.Context) {
		Expect(ApplyYAML(ctx, pod("totalVram: 230Gi"))).To(ContainSubstring("bypasses quota"))
		Eventually(ctx, pods).Should(ConsistOf(RunOn("small", 2)))
		Expect(pods(ctx)[0].Labels).NotTo(HaveKey(keys.KueueQueue))
	})

	It("is admitted with a warning if a count fits no node, and denied if vRAM does not", func(ctx context.Context) {
		Expect(TryApply(ctx, job("totalVram: 2Ti"))).To(MatchError(ContainSubstring("At most 1536Gi fits a replica")))
		Expect(TryApply(ctx, job("totalVram: 80"))).To(MatchError(ContainSubstring(`.totalVram: Invalid value: "80": needs a unit`)))
		Expect(ApplyYAML(ctx, job("{count: 2, models: MI325X}"))).To(ContainSubstring("ModelNotFound"))

		AddNodes(ctx, fleet.MI325X("new").Node())
		Eventually(ctx, pods).Should(ConsistOf(RunOn("new", 2)))
		Expect(TryApply(ctx, job("count: 1"))).To(MatchError(ContainSubstring("the GPUs of a Job cannot change")))
	})

	It("leaves nothing behind after a dry run", func(ctx context.Context) {
		output, err := Box.Kubectl(ctx, "create", "--namespace", Namespace, "--dry-run=server", "--filename", "-",
			"-o", `jsonpath={.spec.template.spec.containers[0].resources.limits.amd\.com/gpu}`).Stdin(job("totalVram: 230Gi")).Run()
		Expect(err).NotTo(HaveOccurred())
		Expect(output.Stdout).To(Equal("2"))
		ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "dry", "gpus: 1"), "--dry-run=server")
		Consistently(ctx, func() string {
			return Kubectl(ctx, "get", "kaiwojobs,jobs,localqueues,workloads,events", "-o", "name")
		}).Should(BeEmpty())
	})

	DescribeTable("does not roll when it is sent again to a changed fleet", func(ctx context.Context, verb ...string) {
		manifest := replicated("Deployment", "totalVram: 256Gi", "")
		ApplyYAML(ctx, manifest, verb[1:]...)
		Eventually(ctx, pods).Should(ConsistOf(RunOn("small", 2)))
		deployment, _ := Latest(ctx, &appsv1.Deployment{ObjectMeta: Named("app")})()
		before := deployment.Spec.Template.DeepCopy()

		AddNodes(ctx, fleet.MI325X("better").Node())
		Expect(Box.Kubectl(ctx, append(verb, "--namespace", Namespace, "--filename", "-")...).Stdin(manifest).Run()).Error().
			NotTo(HaveOccurred())
		Expect(Latest(ctx, deployment)()).To(HaveField("Spec.Template", BeComparableTo(*before)))
	},
		Entry("by apply", "apply"),
		Entry("by server-side apply", "apply", "--server-side", "--force-conflicts"),
		Entry("by replace", "replace"),
	)

	It("follows a changed request, and loses our fields with a removed one", func(ctx context.Context) {
		ApplyYAML(ctx, replicated("Deployment", "totalVram: 230Gi", ""))
		ApplyYAML(ctx, replicated("Deployment", "totalVram: 190Gi", ""))
		Eventually(ctx, pods).Should(ConsistOf(RunOn("big", 1)))

		Kubectl(ctx, "annotate", "deployment", "app", keys.GPUResources+"-")
		Expect(Kubectl(ctx, "get", "deployment", "app", "-o", "jsonpath={.spec}")).To(And(
			Not(ContainSubstring("kaiwo.silogen.ai")), Not(ContainSubstring("amd.com")),
			ContainSubstring("banned"), ContainSubstring("team")))
	})

	Describe("while the operator is down", func() {
		It("is refused, but blocks nobody else and nothing already admitted", func(ctx context.Context) {
			ApplyYAML(ctx, replicated("Deployment", "", "totalVram: 230Gi"))
			Eventually(ctx, pods).Should(ConsistOf(RunOn("small", 2)))
			first := pods(ctx)[0]
			Expect(Box.StopOperator(ctx)).To(Succeed())

			Expect(TryApply(ctx, pod("count: 1"))).To(MatchError(ContainSubstring("failed calling webhook")))
			Kubectl(ctx, "run", "plain", "--image", "x")
			Kubectl(ctx, "create", "deployment", "plain", "--image", "x")
			Kubectl(ctx, "delete", "pod", first.Name)
			Kubectl(ctx, "scale", "deployment", "app", "--replicas=2")
			Kubectl(ctx, "set", "image", "deployment/app", "main=newer")
			Eventually(ctx, pods).Should(And(HaveLen(2), HaveEach(And(RunOn("small", 2), HaveField("UID", Not(Equal(first.UID)))))))
		})

		It("is started, as the Job of a CronJob, and stopped again by Kueue", func(ctx context.Context) {
			ApplyYAML(ctx,
				object("batch/v1", "CronJob", "", fmt.Sprintf("spec: {schedule: '@yearly', jobTemplate: {metadata: {%s, %s}, spec: {%s}}}",
					queued, asks("totalVram: 230Gi"), template("", "restartPolicy: Never,"))))
			ApplyYAML(ctx,
				"# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: kaiwo}, spec: {clusterQueue: kaiwo}}")
			Expect(Box.StopOperator(ctx)).To(Succeed())

			Kubectl(ctx, "create", "job", "once", "--from=cronjob/app")
			Eventually(ctx, pods).Should(ConsistOf(RunOn("small", 2)))

			Kubectl(ctx, "patch", "localqueue", "kaiwo", "--type=merge", "--patch", `{"spec": {"stopPolicy": "HoldAndDrain"}}`)
			Eventually(ctx, Latest(ctx, &batchv1.Job{ObjectMeta: Named("once")})).Should(And(
				HaveField("Spec.Suspend", HaveValue(BeTrue())), HaveField("Spec.Template.Spec.NodeSelector", BeEmpty())))
		})
	})
})
