package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Security:", func() {
	It("the roles give each user no more than their name says", func(ctx context.Context) {
		for _, role := range []string{"view", "edit", "admin"} {
			Kubectl(ctx, "create", "rolebinding", role, "--clusterrole", role, "--user", role)
		}
		for _, role := range []string{"kaiwo-partitioning-viewer", "kaiwo-partitioning-editor"} {
			Kubectl(ctx, "create", "clusterrolebinding", role, "--clusterrole", role, "--user", role)
			DeferCleanup(func(ctx context.Context) { Kubectl(ctx, "delete", "clusterrolebinding", role) })
		}
		for _, c := range []struct{ user, action, answer string }{
			{"view", "list kaiwojobs", "yes"},
			{"view", "create kaiwojobs", "no"},
			{"edit", "create kaiwoservices", "yes"},
			{"edit", "create kaiwojobs --namespace=default", "no"},
			{"admin", "delete kaiwojobs", "yes"},
			{"admin", "update kaiwojobs --subresource=status", "no"},
			{"admin", "create partitioningplans", "no"},
			{"kaiwo-partitioning-viewer", "list nodepartitionings", "yes"},
			{"kaiwo-partitioning-viewer", "create partitioningplans", "no"},
			{"kaiwo-partitioning-editor", "create partitioningplans", "yes"},
			{"kaiwo-partitioning-editor", "create nodepartitionings", "no"},
		} {
			Eventually(ctx, func() string {
				output, _ := Box.Kubectl(ctx,
					append([]string{"auth", "can-i", "--namespace", Namespace, "--as", c.user}, strings.Fields(c.action)...)...).Run()
				return output.Stdout
			}).Should(HavePrefix(c.answer), "may %s %s?", c.user, c.action)
		}
	})

	It("Pod Security applies to the pods of a KaiwoJob", func(ctx context.Context) {
		Namespace = NewNamespace(ctx, map[string]string{"pod-security.kubernetes.io/enforce": "baseline"})
		AddNodes(ctx, fleet.MI300X("big").Node())
		job := SubmitJob(ctx, "root",
			"gpus: 1, job: {spec: {template: {spec: {containers: [{name: main, image: x, securityContext: {privileged: true}}]}}}}")
		Eventually(ctx, func() string { return Kubectl(ctx, "get", "events") }).Should(ContainSubstring("violates PodSecurity"))
		Expect(PodsOf(ctx, job)).To(BeEmpty())
	})

	It("a forged or copied choice gets nothing past quota", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("big").Node())
		genuine := PodsOf(ctx, RunJob(ctx, "holder", "gpus: 8"))[0].Annotations[keys.GPUChoice]
		forged := strings.ReplaceAll(genuine, `"count":8`, `"count":0`)
		Expect(forged).NotTo(Equal(genuine))
		const request = keys.GPUResources + `: "count: 8"`
		template := func(choice, asks, restart string) string {
			return fmt.Sprintf(`template: {metadata: {labels: {app: cheat}, annotations: {%s: %q, %s}},
  spec: {restartPolicy: %s, containers: [{name: main, image: x, resources: {limits: {amd.com/gpu: 8}}}]}}`,
				keys.GPUChoice, choice, asks, restart)
		}
		const queued = "# YAML\n{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {kueue.x-k8s.io/queue-name: kaiwo}}, spec: {%s}}"

		for name, pod := range map[string]string{
			"copied":       template(genuine, request, "Never"),
			"forged":       template(forged, request, "Never"),
			"copied-alone": template(genuine, "", "Never"),
			"forged-alone": template(forged, "", "Never"),
		} {
			ApplyYAML(ctx, fmt.Sprintf(queued, "batch/v1", "Job", name, pod))
			job := &batchv1.Job{ObjectMeta: Named(name)}
			Expect(Latest(ctx, job)()).To(HaveField("Spec.Suspend", HaveValue(BeTrue())))
			Expect(job.Spec.Template.Spec.Containers[0].Resources.Limits.Name(fleet.GPU, "").Value()).To(BeEquivalentTo(8), name)
		}

		By("sending it in an update, where a choice that answers the request is kept")
		for _, step := range []string{
			"replicas: 0, " + template("", "", "Always"), "replicas: 1, " + template(genuine, request, "Always"),
		} {
			ApplyYAML(ctx, fmt.Sprintf(queued, "apps/v1", "Deployment", "updated", "selector: {matchLabels: {app: cheat}}, "+step))
		}
		Eventually(ctx, func() int {
			return strings.Count(Kubectl(ctx, "get", "workloads", "-o", `jsonpath={..conditions[?(@.type=="QuotaReserved")].status}`),
				"False")
		}).Should(Equal(5))
		Expect(LivePods(ctx, client.MatchingLabels{"app": "cheat"})).To(ConsistOf(HaveField("Status.Phase", corev1.PodPending)))
		Expect(Kubectl(ctx, "get", "workloads", "-o", `jsonpath={..resourceUsage.amd\.com/gpu}`)).To(Equal("8"))
	})

	It("the CRDs refuse what is over a limit, and name it", func(ctx context.Context) {
		tooMany := func(item string) string { return "[" + strings.Repeat(item+",", 64) + item + "]" }
		const atMost64 = ": Too many: 65: must have at most 64 items"
		for manifest, refusal := range map[string]string{
			KaiwoManifest("KaiwoJob", "a", "gpuModels: "+tooMany("mi300x")): "spec.gpuModels" + atMost64,
			KaiwoManifest("KaiwoJob", "a", "gpuResources: {models: "+tooMany("mi300x")+"}"): "spec.gpuResources.models" +
				atMost64,
			KaiwoManifest("KaiwoService", "a",
				"gpuResources: {allowedCounts: "+tooMany("1")+"}"): "spec.gpuResources.allowedCounts" + atMost64,
			KaiwoManifest("KaiwoJob", "a",
				"duration: "+strings.Repeat("1h", 13)): "spec.duration: Too long: may not be more than 24",
			KaiwoManifest("KaiwoJob", "a", "resources: {requests: {memory: 3Ei}}"):                             "must be from 0 to 2Ei",
			InfraManifest("PartitioningPlan", "a", "rules: "+tooMany("{selector: {}, profileRef: {name: p}}")): "spec.rules" + atMost64,
		} {
			Expect(TryApply(ctx, manifest)).To(MatchError(ContainSubstring(refusal)))
		}
	})
})
