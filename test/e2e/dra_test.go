package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

const draQueue = "kaiwo-dra"

// addDRANodes makes a node for each slice, and the drivers' classes. It waits until the queue is active with quota for them all.
func addDRANodes(ctx context.Context, published ...fleet.Slice) {
	GinkgoHelper()
	for class, selector := range map[string]string{
		"gpu.intel.com": `device.driver == "gpu.intel.com"`, "gpu.amd.com": `device.driver == "gpu.amd.com"`,
		"mig.nvidia.com": `device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "mig"`,
	} {
		Expect(client.IgnoreAlreadyExists(k8s.Create(ctx, &resourcev1.DeviceClass{
			ObjectMeta: metav1.ObjectMeta{Name: class},
			Spec:       resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: selector}}}},
		}))).To(Succeed())
	}
	want := claimableQuota(ctx)
	for _, slice := range published {
		want += int64(len(slice.Spec.Devices))
		Expect(k8s.Create(ctx, &slice.ResourceSlice)).To(Succeed())
		node := fleet.CPU(*slice.Spec.NodeName).Node()
		Expect(k8s.Create(ctx, node)).To(Succeed())
		Eventually(ctx, latest(ctx, node)).Should(HaveField("Labels", HaveKeyWithValue(keys.NodePool, HavePrefix("dra-"))))
	}
	Eventually(ctx, claimableQuota).Should(Equal(want))
}

// claimableQuota sums the devices in the queue of the DRA flavors, once Kueue has taken them in.
func claimableQuota(ctx context.Context) (devices int64) {
	var queue kueue.ClusterQueue
	if k8s.Get(ctx, client.ObjectKey{Name: draQueue}, &queue) != nil || !meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.ClusterQueueActive) {
		return 0
	}
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				if inspect.ClassOf(quota.Name) != "" {
					devices += quota.NominalQuota.Value()
				}
			}
		}
	}
	return devices
}

// allocated lists, for each claim of the namespace, the node of each device that the scheduler gave it.
func allocated(ctx context.Context) (claims []string) {
	GinkgoHelper()
	var list resourcev1.ResourceClaimList
	Expect(k8s.List(ctx, &list, client.InNamespace(namespace))).To(Succeed())
	for _, claim := range list.Items {
		if claim.Status.Allocation != nil {
			var pools []string
			for _, result := range claim.Status.Allocation.Devices.Results {
				pools = append(pools, result.Pool)
			}
			claims = append(claims, strings.Join(pools, " "))
		}
	}
	return claims
}

var _ = Describe("Nodes with Dynamic Resource Allocation", func() {
	const twoB60s = "gpuResources: {totalVram: 40Gi, vendor: intel}"
	templates := func(ctx context.Context) string {
		return kubectl(ctx, "get", "resourceclaimtemplates", "-o", "jsonpath={..name}")
	}
	workloadMessages := func(ctx context.Context) string {
		return kubectl(ctx, "get", "workloads", "-o", "jsonpath={..message}")
	}

	It("give a job a claim for two devices; of three jobs on two nodes, one waits in the queue", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedB60s("a", 2), fleet.PublishedB60s("b", 2))
		Expect(kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={.items[*].metadata.name} {..topologyName}")).To(Equal("dra-b60-2x24gi-64c-256gi "))
		first, second := runJob(ctx, "first", twoB60s), runJob(ctx, "second", twoB60s)
		Expect(first.Status.GPU).To(And(HaveField("Count", int32(2)), HaveField("DeviceClass", "gpu.intel.com"), HaveField("Waste", "8Gi")))
		Expect(allocated(ctx)).To(ConsistOf("a a", "b b"))

		third := submitJob(ctx, "third", twoB60s)
		Eventually(ctx, latest(ctx, third)).Should(beIn(kaiwo.StatePending, "QuotaInUse", "gpu.intel.com/dra"))
		Consistently(ctx, podsOf).WithArguments(third).Should(BeEmpty())
		endPods(ctx, first, "0")
		Eventually(ctx, latest(ctx, third)).Should(beRunning())

		By("cleaning up the template after the last job")
		Expect(templates(ctx)).To(ContainSubstring("kaiwo-2-gpu.intel.com"))
		endPods(ctx, second, "0")
		endPods(ctx, third, "0")
		Eventually(ctx, templates).Should(BeEmpty())
	})

	It("run the same manifest as a device plugin's node, and take a job that waits for that", func(ctx context.Context) {
		const manifest = "gpuResources: {totalVram: 380Gi}"
		addNodes(ctx, fleet.MI300X("plugin").GPUs(2).Node())
		Expect(podsOf(ctx, runJob(ctx, "first", manifest))).To(ConsistOf(runOn("plugin", 2)))
		second := submitJob(ctx, "second", manifest)
		Eventually(ctx, latest(ctx, second)).Should(beIn(kaiwo.StatePending, "QuotaInUse"))

		addDRANodes(ctx, fleet.PublishedMI300Xs("claimed", 2))
		Eventually(ctx, latest(ctx, second)).Should(beRunning())
		Expect(podsOf(ctx, second)).To(ConsistOf(runOn("claimed", 0)))
		Expect(allocated(ctx)).To(ConsistOf("claimed claimed"))
		Expect(kubectl(ctx, "get", "workloads", "-o", "jsonpath={..clusterQueue}")).To(Equal("kaiwo kaiwo-dra"))
	})

	It("keep a job off a flavor that has the quota for it, but only on smaller nodes", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedB60s("a", 2), fleet.PublishedB60s("b", 2), fleet.PublishedB60s("large", 4))
		runJob(ctx, "train", "gpuResources: {count: 4, vendor: intel}")
		Expect(allocated(ctx)).To(ConsistOf("large large large large"))
	})

	It("start a KaiwoJob that had to wait, and is the first to need its template", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedB60s("a", 2))
		first := runJob(ctx, "first", "gpuResources: {vendor: intel}")
		second := submitJob(ctx, "second", twoB60s)
		Eventually(ctx, workloadMessages).Should(ContainSubstring("insufficient"))
		Expect(workloadMessages(ctx)).NotTo(ContainSubstring("not found"))
		endPods(ctx, first, "0")
		Eventually(ctx, latest(ctx, second)).Should(beRunning())
	})

	It("warn of a job that Kueue saw before its template, and release it only with the admin's leave", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedB60s("a", 2))
		first := runJob(ctx, "first", "gpuResources: {vendor: intel}")
		Expect(box.StopOperator(ctx)).To(Succeed())
		applyYAML(ctx, `# YAML
{apiVersion: batch/v1, kind: Job, metadata: {name: early, labels: {kueue.x-k8s.io/queue-name: kaiwo-dra}}, spec: {template: {spec: {restartPolicy: Never,
  resourceClaims: [{name: a, resourceClaimTemplateName: kaiwo-2-gpu.intel.com}], containers: [{name: a, image: x, resources: {claims: [{name: a}]}}]}}}}`)
		Eventually(ctx, workloadMessages).Should(ContainSubstring("not found"))
		Expect(box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, kubectl).WithArguments("events", "--for=job/early").Should(MatchRegexp("Warning +QueuedTooEarly .*releaseEarlyWorkloads"))
		Expect(workloadMessages(ctx)).To(And(ContainSubstring("insufficient"), ContainSubstring("not found")))

		Expect(box.StartOperator(ctx, "releaseEarlyWorkloads: true")).To(Succeed())
		Eventually(ctx, workloadMessages).ShouldNot(ContainSubstring("not found"))
		endPods(ctx, first, "0")
		Eventually(ctx, allocated).Should(ContainElement("a a"))
	})

	It("run Ray and a service that is edited", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedMIG("mig", 7))
		runJob(ctx, "train", "ray: true, entrypoint: a, gpuResources: {vendor: nvidia, partitioned: true, count: 2}")
		Expect(livePods(ctx, client.MatchingLabels{"ray.io/node-type": "worker"})[0].Spec.Containers[0].Args).To(ContainElement(ContainSubstring("--num-gpus=2")))
		service := submitService(ctx, "gpuResources: {vendor: nvidia, partitioned: true}")
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
		submitService(ctx, "gpuResources: {vendor: nvidia, partitioned: true, count: 3}")
		Eventually(ctx, allocated).Should(ConsistOf("mig mig", "mig mig mig"))
	})

	It("serve annotated objects, and leave a template that is not Kaiwo's", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedB60s("a", 2), fleet.PublishedMIG("many", 56))
		deployment := func(request, labels string) string {
			return fmt.Sprintf(`# YAML
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {%s}, annotations: {%s: "{%s}"}}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: x}, {name: sidecar, image: x}]}}}}`, labels, keys.GPUResources, request)
		}
		Expect(tryApply(ctx, deployment("vendor: nvidia, partitioned: true, count: 33", ""))).To(MatchError(ContainSubstring("one claim at most 32 devices")))
		Expect(tryApply(ctx, deployment("vendor: intel, totalVram: 40Gi", keys.KueueQueue+": kaiwo"))).To(MatchError(ContainSubstring("ends in -dra")))
		applyYAML(ctx, deployment("vendor: intel, totalVram: 40Gi", ""), "--dry-run=server")
		applyYAML(ctx, "# YAML\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: kaiwo-1-gpu.intel.com}, spec: {spec: {}}}")

		for range 2 {
			applyYAML(ctx, deployment("vendor: intel, totalVram: 40Gi", ""))
			Eventually(ctx, allocated).Should(ConsistOf("a a"))
		}
		Expect(kubectl(ctx, "get", "deployment", "web", "-o", "jsonpath={.metadata.generation} {..containers[*].resources}")).To(HaveSuffix(`{"claims":[{"name":"kaiwo-gpus"}]} {}`))
		Expect(kubectl(ctx, "get", "replicasets", "-o", "name")).To(HaveLen(len("replicaset.apps/web-0123456789\n")), "it rolled")
		applyYAML(ctx, deployment("count: 0", ""))
		Eventually(ctx, templates).Should(Equal("kaiwo-1-gpu.intel.com"))
	})

	It("keep their flavor through a sick device, a stale generation and a driver's restart", func(ctx context.Context) {
		slice := fleet.PublishedB60s("a", 2)
		addDRANodes(ctx, slice)
		newer := fleet.PublishedB60s("a", 1).Part(2, 1)
		Expect(k8s.Create(ctx, &newer.ResourceSlice)).To(Succeed())
		Eventually(ctx, claimableQuota).Should(BeEquivalentTo(1))
		kubectl(ctx, "delete", "resourceslices", "--all")
		Eventually(ctx, claimableQuota).Should(BeZero())
		job := submitJob(ctx, "train", twoB60s)
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "NodesUnavailable"))
		Expect(k8s.Create(ctx, &slice.ResourceSlice)).To(Succeed())
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Expect(kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={.items[*].metadata.name}")).To(Equal("dra-b60-2x24gi-64c-256gi"))
	})

	It("show in kaiwo gpus with a stranger's claim and a node of two types, and in kaiwo doctor with Kueue's settings", func(ctx context.Context) {
		addDRANodes(ctx, fleet.PublishedB60s("a", 2))
		Expect(k8s.Create(ctx, new(fleet.PublishedMIG("both", 7).With(1, "40Gi", "type=gpu, productName=NVIDIA A100-PCIE-40GB").ResourceSlice))).To(Succeed())
		Expect(k8s.Create(ctx, fleet.CPU("both").Node())).To(Succeed())
		applyYAML(ctx, `# YAML
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: own}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu.intel.com}}]}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: own}, spec: {resourceClaims: [{name: a, resourceClaimName: own}], containers: [{name: a, image: x}]}}`)
		Eventually(ctx, func() (sandbox.Output, error) { return box.Kaiwo(ctx, "gpus").Run() }).Should(HaveField("Stdout", And(MatchRegexp(`dra-b60\S+ +b60 +whole +24Gi +1 +1 +2 +2`), ContainSubstring("several types"))))

		const mapping = "- {name: gpu.intel.com/dra, deviceClassNames: [gpu.intel.com]}"
		doctor := func() (sandbox.Output, error) { return box.Kaiwo(ctx, "doctor", "--namespace", namespace).Run() }
		Expect(doctor()).To(HaveField("Stdout", And(MatchRegexp("dra +ok +Kueue counts"), MatchRegexp(`dra +warning .*\n.*releaseEarlyWorkloads`), ContainSubstring(mapping))))
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kueue-system", Name: "kueue-manager-config"}}
		swap := func(ctx context.Context, from, to string) {
			edit(ctx, config, func() {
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
