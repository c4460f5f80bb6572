package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Limits:", func() {
	// numbered joins copies of an item, each with its index in place of %d.
	numbered := func(count int, item string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(item, i)
		}
		return strings.Join(items, ", ")
	}

	It("days are stored as hours, and what the operator could not read is refused", func(ctx context.Context) {
		for range 2 {
			ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "days", "duration: 2d"))
			ApplyYAML(ctx, KaiwoManifest("KaiwoService", "days", "duration: 1d12h"), "--server-side")
		}
		Expect(Kubectl(ctx, "get", "kaiwojobs,kaiwoservices", "--output=jsonpath={..spec.duration}")).To(Equal("48h 36h"))

		for spec, refusal := range map[string]string{
			"duration: -1h":                                   "such as 90m, 48h or 2d",
			"duration: 2 days":                                "such as 90m, 48h or 2d",
			"gpuResources: {totalVram: 85899345920}":          "did you mean 80Gi?",
			"gpuResources: 2":                                 "must be of type object",
			"gpus: 2147483648":                                "spec.gpus",
			"resources: {requests: {memory: '1e-999999999'}}": "spec.resources.requests.memory",
			"env: [" + numbered(2049, "{name: V%d}") + "]":    "at most 2048",
		} {
			Expect(TryApply(ctx, KaiwoManifest("KaiwoJob", "bad", spec))).To(MatchError(ContainSubstring(refusal)))
		}
		Expect(TryApply(ctx, InfraManifest("PartitioningPolicy", "bad",
			"selector: {}, profiles: [{profileRef: {name: a}}], maxParallel: 2147483648"))).
			To(MatchError(ContainSubstring("spec.maxParallel")))
		Expect(TryApply(ctx, InfraManifest("PartitioningProfile", "bad",
			"profileName: a, expectedResources: {amd.com/gpu: '6e1.4'}"))).To(MatchError(ContainSubstring("spec.expectedResources")))

		By("refusing labels beyond the limit when nothing else changes")
		_, err := Box.Kubectl(ctx, "patch", "--namespace", Namespace, "kaiwojob", "days", "--type=merge",
			"--patch", `{"metadata": {"labels": {`+numbered(2049, `"k%d": ""`)+`}}}`).Run()
		Expect(err).To(MatchError(ContainSubstring("at most 2048")))
	})

	It("a running child of any kind can be pasted into another workload", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("gpu-1").Node(), fleet.MI300X("gpu-2").Node(), fleet.CPU("cpu").Node())
		kinds := []struct{ parent, field, spec string }{
			{"KaiwoJob", "job", ""}, {"KaiwoJob", "rayJob", "ray: true, entrypoint: a,"},
			{"KaiwoService", "deployment", ""}, {"KaiwoService", "rayService", "ray: true, serveConfigV2: 'applications: [{name: a}]',"},
		}
		awaitRunning := func(count int) {
			GinkgoHelper()
			Eventually(ctx, Kubectl).WithArguments("get", "kaiwojobs,kaiwoservices", "--output=jsonpath={.items[*].status.status}").
				Should(Equal(strings.TrimSpace(strings.Repeat("RUNNING ", count))))
		}
		for _, k := range kinds {
			ApplyYAML(ctx, KaiwoManifest(k.parent, strings.ToLower(k.field), k.spec+"gpusPerReplica: 1"))
		}
		awaitRunning(len(kinds))
		for _, k := range kinds {
			name := strings.ToLower(k.field)
			pasted := strings.ReplaceAll(Kubectl(ctx, "get", name, name, "--output=json", "--show-managed-fields"), "\n", "")
			ApplyYAML(ctx, KaiwoManifest(k.parent, "pasted-"+name, "gpusPerReplica: 2, "+k.field+": "+pasted))
		}
		awaitRunning(2 * len(kinds))
	})

	It("what the last release stored beyond them still runs, and can be edited and deleted", Slow, func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{Released: true})
		AddNodes(ctx, fleet.MI300X("big").Node())
		large := "gpus: 8, user: " + strings.Repeat("x", 5000) + ", imagePullSecrets: [" + numbered(300, "{name: s%d}") + "], " +
			"job: {spec: {template: {spec: {priorityClassName: system-node-critical, containers: [" + numbered(130, "{name: c%d}") + "]}}}}"
		// Until its queue exists the job has no child, which leaves that to the new operator.
		job := SubmitJob(ctx, "large", "clusterQueue: later, "+large)
		Eventually(ctx, Latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateError))
		profile := "profileName: a, description: " + strings.Repeat("x", 5000)
		ApplyYAML(ctx, InfraManifest("PartitioningProfile", "wordy", profile))

		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(Box.Upgrade(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, TryApply).WithArguments(InfraManifest("PartitioningProfile", "new", profile)).
			Should(MatchError(ContainSubstring("spec.description")))
		Expect(TryApply(ctx, KaiwoManifest("KaiwoJob", "new", large))).To(MatchError(ContainSubstring("spec.imagePullSecrets")))

		Kubectl(ctx, "patch", "partitioningprofile", "wordy", "--type=merge", "--patch", `{"spec": {"displayName": "edited"}}`)
		Kubectl(ctx, "patch", "kaiwojob", "large", "--type=merge", "--patch", `{"spec": {"clusterQueue": null, "duration": "1d"}}`)
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Kubectl(ctx, "delete", "kaiwojob/large", "partitioningprofile/wordy", "--cascade=foreground")
	})

	It("the manual's policy keeps a namespace from the cluster's own priorities", func(ctx context.Context) {
		manual, err := os.ReadFile("../../docs/security.md")
		Expect(err).NotTo(HaveOccurred())
		_, policy, _ := strings.Cut(string(manual), "```yaml\n")
		policy, _, _ = strings.Cut(policy, "```")
		ApplyYAML(ctx, policy)
		DeferCleanup(func(ctx context.Context) {
			Kubectl(ctx, "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "no-system-priorities")
		})
		Kubectl(ctx, "label", "namespace", Namespace, "tenant=true")
		const pod = "priorityClassName: '%s', restartPolicy: Never, containers: [{name: main, image: x}]"
		for _, manifest := range []string{
			"# YAML\n{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {" + pod + "}}",
			KueueManifest("Workload", "plain", "spec: {podSets: [{name: main, count: 1, template: {spec: {"+pod+"}}}]}"),
		} {
			try := func(class string) error {
				_, err := ApplyCommand(ctx, fmt.Sprintf(manifest, class), "--dry-run=server").Run()
				return err
			}
			Eventually(ctx, try).WithArguments("system-node-critical").Should(MatchError(ContainSubstring("no-system-priorities")))
			Eventually(ctx, try).WithArguments("").Should(Succeed())
		}
	})
})
