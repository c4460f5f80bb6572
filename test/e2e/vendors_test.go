package e2e

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A cluster with all three vendors", Ordered, func() {
	var nodes []*corev1.Node

	BeforeAll(func(ctx context.Context) {
		for _, node := range []fleet.Builder{
			fleet.MI300X("mi300x"), fleet.MI300XMixed("mi300x-mixed"), fleet.CPU("cpu"),
			fleet.H100("h100"), fleet.H100Mixed("h100-mixed"), fleet.A100Single("a100"), fleet.L4("l4"), fleet.L40S("l40s"),
			fleet.T4TimeSliced("t4"), fleet.L40SMPS("l40s-mps"),
			fleet.GKEA100("gke").Label("cloud.google.com/gke-gpu-partition-size", "3g.20gb").Resource(fleet.NVIDIAGPU, "2"),
			fleet.Flex170("flex-shared", 2, 20), fleet.Flex170("flex-split", 8, 7), fleet.B60("b60"),
		} {
			nodes = append(nodes, node.Node())
		}
		AddNodes(ctx, nodes...)
	})

	DescribeTable("runs", func(ctx context.Context, request, count, name, node string) {
		job := RunJob(ctx, "on-"+node+"-"+fmt.Sprint(CurrentSpecReport().LeafNodeLocation.LineNumber), "gpuResources: {"+request+"}")
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunWith(count, corev1.ResourceName(name), node)))
		Kubectl(ctx, "delete", "kaiwojob", job.Name, "--cascade=foreground")
	},
		EntryDescription("%s as %s %s on %s"),
		Entry(nil, "count: 8", "8", "amd.com/gpu", "mi300x"),
		Entry(nil, "vendor: nvidia, totalVram: 80Gi", "1", "nvidia.com/gpu", "h100"),
		Entry(nil, "vendor: nvidia, totalVram: 24GB", "1", "nvidia.com/gpu", "l4"),
		Entry(nil, "models: [h100], count: 2", "2", "nvidia.com/gpu", "h100"),
		Entry(nil, "vendor: nvidia, totalVram: 30Gi, partitioned: true", "1", "nvidia.com/mig-3g.40gb", "h100-mixed"),
		Entry(nil, "vendor: nvidia, totalVram: 4Gi, partitioned: true", "1", "nvidia.com/gpu", "a100"),
		Entry(nil, "models: [a100], totalVram: 15Gi, partitioned: true", "1", "nvidia.com/gpu", "gke"),
		Entry(nil, "models: [t4], shared: true", "1", "nvidia.com/gpu", "t4"),
		Entry(nil, "vendor: nvidia, totalVram: 10Gi, shared: true", "1", "nvidia.com/gpu.shared", "l40s-mps"),
		Entry(nil, "vendor: intel", "1", "gpu.intel.com/xe", "b60"),
		Entry(nil, "vendor: intel, totalVram: 5Gi, partitioned: true", "3", "gpu.intel.com/i915", "flex-split"),
		Entry(nil, "models: [Flex 170], shared: true", "1", "gpu.intel.com/i915", "flex-shared"),
	)

	It("makes models: [l4] wait while an L40S is free", func(ctx context.Context) {
		RunJob(ctx, "hog", "gpuResources: {models: [l4], count: 2}")
		second := SubmitJob(ctx, "second", "gpuResources: {models: [l4]}")
		Eventually(ctx, Latest(ctx, second)).Should(BeIn(kaiwo.StatePending, "QuotaInUse", "on l4-"))
		Kubectl(ctx, "delete", "kaiwojob", "hog")
		Eventually(ctx, PodsOf).WithArguments(second).Should(ConsistOf(RunWith("1", fleet.NVIDIAGPU, "l4")))
	})

	It("says that a time-sliced share promises no memory, and that slices do not add up", func(ctx context.Context) {
		Expect(ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "a", "gpuResources: {models: [t4], shared: true, totalVram: 8Gi}"),
			"--dry-run=server")).To(ContainSubstring("promises no memory"))
		Expect(ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "a", "image: app, gpuResources: {models: [l40s], shared: true, totalVram: 8Gi}"),
			"--dry-run=server")).To(BeEmpty())
		Expect(ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "a", "gpuResources: {vendor: nvidia, partitioned: true, totalVram: 50Gi}"),
			"--dry-run=server")).To(ContainSubstring("do not add up"))
	})

	It("offers no integrated GPU, monitoring resource, share or function to a plain request", func(ctx context.Context) {
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "i915", DefaultQueue, PlainResource("1", fleet.I915)), "")
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "monitor", DefaultQueue, PlainResource("1", "gpu.intel.com/monitoring")),
			"unavailable in ClusterQueue")
		// Only the nodes with slices and shares have so many.
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "many", DefaultQueue, PlainResource("9", fleet.NVIDIAGPU)), "")
	})

	DescribeTable("tells Ray how many devices a worker has", func(ctx context.Context, request, name, node string) {
		job := RunJob(ctx, "ray-"+node, "ray: true, entrypoint: a, gpuResources: {count: 2, partitioned: true, "+request+"}")
		Expect(LivePods(ctx, client.MatchingLabels{"ray.io/node-type": "worker", keys.Name: job.Name})).To(ConsistOf(And(
			RunWith("2", corev1.ResourceName(name), node),
			HaveField("Spec.Containers", ConsistOf(HaveField("Args", ContainElement(ContainSubstring("--num-gpus=2"))))))))
	},
		Entry("on MIG slices", "models: [h100]", "nvidia.com/mig-1g.10gb", "h100-mixed"),
		Entry("on AMD's partitions under their own name", "vendor: amd", "amd.com/cpx_nps1", "mi300x-mixed"),
	)

	It("takes away the quota of a node whose MIG layout turns out unusable, and says why", func(ctx context.Context) {
		node := nodes[slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == "h100" })]
		Edit(ctx, node, func() { node.Labels["nvidia.com/gpu.product"] += "-MIG-INVALID" })
		Eventually(ctx, EventsOf(ctx, node)).Should(ContainElement(ContainSubstring("MIG layout is invalid")))
		Eventually(ctx, func() string {
			return Kubectl(ctx, "get", "clusterqueue", DefaultQueue, "-o", "jsonpath={.spec}")
		}).ShouldNot(ContainSubstring("h100-8x80gi"))
	})
})
