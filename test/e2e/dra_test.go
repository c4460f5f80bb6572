package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Nodes with Dynamic Resource Allocation", DependsOnKueue, func() {
	const twoB60s = "gpuResources: {totalVram: 40Gi, vendor: intel}"
	templates := func(ctx context.Context) string {
		return Kubectl(ctx, "get", "resourceclaimtemplates", "-o", "jsonpath={..name}")
	}
	workloadMessages := func(ctx context.Context) string {
		return Kubectl(ctx, "get", "workloads", "-o", "jsonpath={..message}")
	}

	It("give a job a claim for two devices; of three jobs on two nodes, one waits in the queue", Slow, func(ctx context.Context) {
		AddDRANodes(ctx, fleet.PublishedB60s("a", 2), fleet.PublishedB60s("b", 2))
		Expect(Kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={.items[*].metadata.name} {..topologyName}")).
			To(Equal("dra-b60-2x24gi-64c-256gi "))
		first, second := RunJob(ctx, "first", twoB60s), RunJob(ctx, "second", twoB60s)
		Expect(first.Status.GPU).To(And(HaveField("Count", int32(2)), HaveField("DeviceClass", "gpu.intel.com"), HaveField("Waste", "8Gi")))
		Eventually(ctx, Latest(ctx, first)).Should(
			And(HaveField("Status.GPU.Flavor", Not(BeEmpty())), HaveField("Status.Holding.MilliGPUs", int64(2000))))
		Expect(AllocatedNodes(ctx)).To(ConsistOf("a a", "b b"))

		third := SubmitJob(ctx, "third", twoB60s)
		Eventually(ctx, Latest(ctx, third)).Should(BeIn(kaiwo.StatePending, "QuotaInUse", "gpu.intel.com/dra"))
		Consistently(ctx, PodsOf).WithArguments(third).Should(BeEmpty())
		account := `{cluster_queue="kaiwo-dra",model="b60",namespace="` + Namespace + `"}`
		Eventually(ctx, Fetch).WithArguments(Box.OperatorURL("metrics")).Should(
			And(ContainSubstring("kaiwo_allocated_gpus"+account+" 4\n"), ContainSubstring("kaiwo_waiting_gpus"+account+" 2\n")))
		EndPods(ctx, first, "0")
		Eventually(ctx, Latest(ctx, third)).Should(BeRunning())

		By("cleaning up the template after the last job")
		Expect(templates(ctx)).To(ContainSubstring("kaiwo-2-gpu.intel.com"))
		EndPods(ctx, second, "0")
		EndPods(ctx, third, "0")
		Eventually(ctx, templates).Should(BeEmpty())
	})

	It("run the same manifest as a device plugin's node, and take a job that waits for that", func(ctx context.Context) {
		const manifest = "gpuResources: {totalVram: 380Gi}"
		AddNodes(ctx, fleet.MI300X("plugin").GPUs(2).Node())
		Expect(PodsOf(ctx, RunJob(ctx, "first", manifest))).To(ConsistOf(RunOn("plugin", 2)))
		second := SubmitJob(ctx, "second", manifest)
		Eventually(ctx, Latest(ctx, second)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))

		AddDRANodes(ctx, fleet.PublishedMI300Xs("claimed", 2))
		Eventually(ctx, Latest(ctx, second)).Should(BeRunning())
		Expect(PodsOf(ctx, second)).To(ConsistOf(RunOn("claimed", 0)))
		Expect(AllocatedNodes(ctx)).To(ConsistOf("claimed claimed"))
		Expect(Kubectl(ctx, "get", "workloads", "-o", "jsonpath={..clusterQueue}")).To(Equal("kaiwo kaiwo-dra"))
	})

	It("offer a GPU that several claims can share as that many shares, and never as whole", Slow, func(ctx context.Context) {
		const share = "image: busybox, gpuResources: {vendor: nvidia, count: 1, shared: true}"
		UseOwnSandbox(ctx, sandbox.Options{SharedDRADevices: true})
		AddDRANodes(ctx, fleet.PublishedH100Shares("a", 2))
		whole := SubmitJob(ctx, "whole", "image: busybox, gpuResources: {vendor: nvidia, count: 1}")
		Eventually(ctx, Latest(ctx, whole)).Should(BeIn(kaiwo.StateError, "KindNotFound"))

		RunJob(ctx, "first", share)
		RunJob(ctx, "second", share)
		Expect(AllocatedNodes(ctx)).To(ConsistOf("a", "a"))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "third", share))).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
	})

	It("keep a job off a flavor that has the quota for it, but only on smaller nodes", func(ctx context.Context) {
		AddDRANodes(ctx, fleet.PublishedB60s("a", 2), fleet.PublishedB60s("b", 2), fleet.PublishedB60s("large", 4))
		RunJob(ctx, "train", "gpuResources: {count: 4, vendor: intel}")
		Expect(AllocatedNodes(ctx)).To(ConsistOf("large large large large"))
	})

	It("start a KaiwoJob that had to wait, and is the first to need its template", func(ctx context.Context) {
		AddDRANodes(ctx, fleet.PublishedB60s("a", 2))
		first := RunJob(ctx, "first", "gpuResources: {vendor: intel}")
		second := SubmitJob(ctx, "second", twoB60s)
		Eventually(ctx, workloadMessages).Should(ContainSubstring("insufficient"))
		Expect(workloadMessages(ctx)).NotTo(ContainSubstring("not found"))
		EndPods(ctx, first, "0")
		Eventually(ctx, Latest(ctx, second)).Should(BeRunning())
	})

	It("warn of a job that Kueue saw before its template, and release it unless the settings forbid that", func(ctx context.Context) {
		AddDRANodes(ctx, fleet.PublishedB60s("a", 2))
		first := RunJob(ctx, "first", "gpuResources: {vendor: intel}")
		Expect(Box.StopOperator(ctx)).To(Succeed())
		ApplyYAML(ctx, `# YAML
{apiVersion: batch/v1, kind: Job, metadata: {name: early, labels: {kueue.x-k8s.io/queue-name: kaiwo-dra}},
  spec: {template: {spec: {restartPolicy: Never,
  resourceClaims: [{name: a, resourceClaimTemplateName: kaiwo-2-gpu.intel.com}],
    containers: [{name: a, image: x, resources: {claims: [{name: a}]}}]}}}}`)
		Eventually(ctx, workloadMessages).Should(ContainSubstring("not found"))
		Expect(Box.StartOperator(ctx, "releaseEarlyWorkloads: false")).To(Succeed())
		Eventually(ctx, Kubectl).WithArguments("events", "--for=job/early").
			Should(MatchRegexp("Warning +QueuedTooEarly .*releaseEarlyWorkloads"))
		Expect(workloadMessages(ctx)).To(And(ContainSubstring("insufficient"), ContainSubstring("not found")))

		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, workloadMessages).ShouldNot(ContainSubstring("not found"))
		EndPods(ctx, first, "0")
		Eventually(ctx, AllocatedNodes).Should(ContainElement("a a"))
	})

	It("run Ray and a service that is edited", func(ctx context.Context) {
		AddDRANodes(ctx, fleet.PublishedMIG("mig", 7))
		RunJob(ctx, "train", "ray: true, entrypoint: a, gpuResources: {vendor: nvidia, partitioned: true, count: 2}")
		Expect(LivePods(ctx, client.MatchingLabels{"ray.io/node-type": "worker"})[0].Spec.Containers[0].Args).
			To(ContainElement(ContainSubstring("--num-gpus=2")))
		service := SubmitService(ctx, "gpuResources: {vendor: nvidia, partitioned: true}")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		SubmitService(ctx, "gpuResources: {vendor: nvidia, partitioned: true, count: 3}")
		Eventually(ctx, AllocatedNodes).Should(ConsistOf("mig mig", "mig mig mig"))
	})

	It("serve annotated objects, and leave a template that is not Kaiwo's", Slow, func(ctx context.Context) {
		AddDRANodes(ctx, fleet.PublishedB60s("a", 2), fleet.PublishedMIG("many", 56))
		deployment := func(request, labels string) string {
			return fmt.Sprintf(`# YAML
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {%s},
  annotations: {%s: "{%s}"}}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: x}, {name: sidecar, image: x}]}}}}`,
				labels, keys.GPUResources, request)
		}
		Expect(TryApply(ctx, deployment("vendor: nvidia, partitioned: true, count: 33", ""))).
			To(MatchError(ContainSubstring("one claim at most 32 devices")))
		Expect(TryApply(ctx, deployment("vendor: intel, totalVram: 40Gi", keys.KueueQueue+": kaiwo"))).
			To(MatchError(ContainSubstring("ends in -dra")))
		ApplyYAML(ctx, deployment("vendor: intel, totalVram: 40Gi", ""), "--dry-run=server")
		ApplyYAML(ctx,
			"# YAML\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, "+
				"metadata: {name: kaiwo-1-gpu.intel.com}, spec: {spec: {}}}")

		for range 2 {
			ApplyYAML(ctx, deployment("vendor: intel, totalVram: 40Gi", ""))
			Eventually(ctx, AllocatedNodes).Should(ConsistOf("a a"))
		}
		Expect(Kubectl(ctx, "get", "deployment", "web", "-o", "jsonpath={.metadata.generation} {..containers[*].resources}")).
			To(HaveSuffix(`{"claims":[{"name":"kaiwo-gpus"}]} {}`))
		Expect(Kubectl(ctx, "get", "replicasets", "-o", "name")).To(HaveLen(len("replicaset.apps/web-0123456789\n")), "it rolled")
		ApplyYAML(ctx, deployment("count: 0", ""))
		Eventually(ctx, templates).Should(Equal("kaiwo-1-gpu.intel.com"))
	})

	It("keep their flavor through a sick device, a stale generation and a driver's restart", func(ctx context.Context) {
		slice := fleet.PublishedB60s("a", 2)
		AddDRANodes(ctx, slice)
		newer := fleet.PublishedB60s("a", 1).Part(2, 1)
		Expect(K8s.Create(ctx, &newer.ResourceSlice)).To(Succeed())
		Eventually(ctx, ClaimableQuota).Should(BeEquivalentTo(1))
		Kubectl(ctx, "delete", "resourceslices", "--all")
		Eventually(ctx, ClaimableQuota).Should(BeZero())
		job := SubmitJob(ctx, "train", twoB60s)
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "NodesUnavailable"))
		Expect(K8s.Create(ctx, &slice.ResourceSlice)).To(Succeed())
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(Kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={.items[*].metadata.name}")).To(Equal("dra-b60-2x24gi-64c-256gi"))
	})

	It("show in kaiwo gpus with a user's own ResourceClaim and a node of two types, and in kaiwo doctor with Kueue's settings",
		func(ctx context.Context) {
			AddDRANodes(ctx, fleet.PublishedB60s("a", 2))
			Expect(K8s.Create(ctx,
				new(fleet.PublishedMIG("both", 7).With(1, "40Gi", "type=gpu, productName=NVIDIA A100-PCIE-40GB").ResourceSlice))).
				To(Succeed())
			Expect(K8s.Create(ctx, fleet.CPU("both").Node())).To(Succeed())
			ApplyYAML(ctx, `# YAML
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: own},
  spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu.intel.com}}]}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: own},
  spec: {resourceClaims: [{name: a, resourceClaimName: own}], containers: [{name: a, image: x}]}}`)
			Eventually(ctx, func() (sandbox.Output, error) {
				return Box.Kaiwo(ctx, "gpus").Run()
			}).Should(HaveField("Stdout", And(MatchRegexp(`dra-b60\S+ +b60 +whole +24Gi +1 +1 +2 +2`), ContainSubstring("several types"))))

			const mapping = "- {name: gpu.intel.com/dra, deviceClassNames: [gpu.intel.com]}"
			doctor := func() (sandbox.Output, error) { return Box.Kaiwo(ctx, "doctor", "--namespace", Namespace).Run() }
			Expect(doctor()).To(HaveField("Stdout",
				And(MatchRegexp("dra +ok +Kueue counts"), Not(MatchRegexp("dra +warning")), ContainSubstring(mapping))))
			config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kueue-system", Name: "kueue-manager-config"}}
			swap := func(ctx context.Context, from, to string) {
				Edit(ctx, config, func() {
					for key, text := range config.Data {
						config.Data[key] = strings.Replace(text, from, to, 1)
					}
				})
			}
			swap(ctx, "gpu.intel.com/dra", "example.com/other")
			DeferCleanup(swap, "example.com/other", "gpu.intel.com/dra")
			output, err := doctor()
			Expect(err).To(HaveOccurred())
			Expect(output.Stdout).To(And(MatchRegexp("dra +failed +Kueue does not count"), ContainSubstring(mapping)))
		})
})
