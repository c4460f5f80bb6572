package e2e

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// hold matches a running pod that has just these devices, on this node.
func hold(count string, name corev1.ResourceName, node string) OmegaMatcher {
	return WithTransform(func(pod corev1.Pod) string {
		devices, _ := inventory.Requests(&pod.Spec)
		return fmt.Sprintf("%s on %s with %d: %s", pod.Status.Phase, pod.Spec.NodeName, len(devices), new(devices[name]))
	}, Equal(fmt.Sprintf("Running on %s with 1: %s", node, count)))
}

func plain(count string, name corev1.ResourceName) corev1.ResourceList {
	return corev1.ResourceList{name: resource.MustParse(count)}
}

var _ = Describe("A cluster with all three vendors", Ordered, func() {
	var nodes []*corev1.Node

	BeforeAll(func(ctx context.Context) {
		for _, node := range []fleet.Builder{
			fleet.MI300X("mi300x"), fleet.MI300XMixed("mi300x-mixed"), fleet.CPU("cpu"),
			fleet.H100("h100"), fleet.H100Mixed("h100-mixed"), fleet.A100Single("a100"), fleet.L4("l4"), fleet.L40S("l40s"),
			fleet.T4TimeSliced("t4"), fleet.L40SMPS("l40s-mps"), fleet.GKEA100("gke").Label("cloud.google.com/gke-gpu-partition-size", "3g.20gb").Resource(fleet.NVIDIAGPU, "2"),
			fleet.Flex170("flex-shared", 2, 20), fleet.Flex170("flex-split", 8, 7), fleet.B60("b60"),
		} {
			nodes = append(nodes, node.Node())
		}
		addNodes(ctx, nodes...)
	})

	DescribeTable("runs", func(ctx context.Context, request, count, name, node string) {
		job := runJob(ctx, "on-"+node+"-"+fmt.Sprint(CurrentSpecReport().LeafNodeLocation.LineNumber), "gpuResources: {"+request+"}")
		Expect(podsOf(ctx, job)).To(ConsistOf(hold(count, corev1.ResourceName(name), node)))
		kubectl(ctx, "delete", "kaiwojob", job.Name, "--cascade=foreground")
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
		runJob(ctx, "hog", "gpuResources: {models: [l4], count: 2}")
		second := submitJob(ctx, "second", "gpuResources: {models: [l4]}")
		Eventually(ctx, latest(ctx, second)).Should(beIn(kaiwo.StatePending, "QuotaInUse", "on l4-"))
		kubectl(ctx, "delete", "kaiwojob", "hog")
		Eventually(ctx, podsOf).WithArguments(second).Should(ConsistOf(hold("1", fleet.NVIDIAGPU, "l4")))
	})

	It("says that a time-sliced share promises no memory, and that slices do not add up", func(ctx context.Context) {
		Expect(applyYAML(ctx, kaiwoManifest("KaiwoJob", "a", "gpuResources: {models: [t4], shared: true, totalVram: 8Gi}"), "--dry-run=server")).To(ContainSubstring("promises no memory"))
		Expect(applyYAML(ctx, kaiwoManifest("KaiwoJob", "a", "gpuResources: {models: [l40s], shared: true, totalVram: 8Gi}"), "--dry-run=server")).To(BeEmpty())
		Expect(applyYAML(ctx, kaiwoManifest("KaiwoJob", "a", "gpuResources: {vendor: nvidia, partitioned: true, totalVram: 50Gi}"), "--dry-run=server")).To(ContainSubstring("do not add up"))
	})

	It("offers no integrated GPU, monitoring resource, share or function to a plain request", func(ctx context.Context) {
		awaitKueueRefusal(ctx, submitPlainJob(ctx, "i915", defaultQueue, plain("1", fleet.I915)), "")
		awaitKueueRefusal(ctx, submitPlainJob(ctx, "monitor", defaultQueue, plain("1", "gpu.intel.com/monitoring")), "unavailable in ClusterQueue")
		// Only the nodes with slices and shares have so many.
		awaitKueueRefusal(ctx, submitPlainJob(ctx, "many", defaultQueue, plain("9", fleet.NVIDIAGPU)), "")
	})

	DescribeTable("tells Ray how many devices a worker has", func(ctx context.Context, request, name, node string) {
		job := runJob(ctx, "ray-"+node, "ray: true, entrypoint: a, gpuResources: {count: 2, partitioned: true, "+request+"}")
		Expect(livePods(ctx, client.MatchingLabels{"ray.io/node-type": "worker", keys.Name: job.Name})).To(ConsistOf(And(
			hold("2", corev1.ResourceName(name), node),
			HaveField("Spec.Containers", ConsistOf(HaveField("Args", ContainElement(ContainSubstring("--num-gpus=2"))))))))
	},
		Entry("on MIG slices", "models: [h100]", "nvidia.com/mig-1g.10gb", "h100-mixed"),
		Entry("on AMD's partitions under their own name", "vendor: amd", "amd.com/cpx_nps1", "mi300x-mixed"),
	)

	It("takes away the quota of a node whose MIG layout turns out unusable, and says why", func(ctx context.Context) {
		node := nodes[slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == "h100" })]
		edit(ctx, node, func() { node.Labels["nvidia.com/gpu.product"] += "-MIG-INVALID" })
		Eventually(ctx, eventsOf(ctx, node)).Should(ContainElement(ContainSubstring("MIG layout is invalid")))
		Eventually(ctx, func() string { return kubectl(ctx, "get", "clusterqueue", defaultQueue, "-o", "jsonpath={.spec}") }).ShouldNot(ContainSubstring("h100-8x80gi"))
	})
})

var _ = Describe("Work that asks for a tuning", func() {
	const older, newer = "skyhook.nvidia.com/status_fast", "nodewright.nvidia.com/status_fast"
	const whole = "gpuResources: {count: 8, models: [h100], tuning: fast}"

	It("runs where it is complete under either prefix, and holds no quota while only other nodes are free", func(ctx context.Context) {
		stale := fleet.H100("stale").Label(older, "complete").Label(newer, "in_progress").Node()
		addNodes(ctx, fleet.H100("untuned").Node(), stale, fleet.H100("older").Label(older, "complete").Node(), fleet.H100("newer").Label(newer, "complete").Node())
		first, second := runJob(ctx, "first", whole), runJob(ctx, "second", whole)
		Expect(append(podsOf(ctx, first), podsOf(ctx, second)...)).To(ConsistOf(hold("8", fleet.NVIDIAGPU, "older"), hold("8", fleet.NVIDIAGPU, "newer")))

		third := submitJob(ctx, "third", whole)
		Eventually(ctx, latest(ctx, third)).Should(beIn(kaiwo.StatePending, "GPUsInUse", "tuned"))
		child := &batchv1.Job{ObjectMeta: named("third")}
		Eventually(ctx, latest(ctx, child)).Should(HaveField("UID", Not(BeEmpty())))
		awaitKueueRefusal(ctx, child, "")

		edit(ctx, stale, func() { stale.Labels[newer] = "complete" })
		Eventually(ctx, podsOf).WithArguments(third).Should(ConsistOf(hold("8", fleet.NVIDIAGPU, "stale")))
	})

	It("is an error while no node has it, and waits while it is under way", func(ctx context.Context) {
		node := fleet.H100("gpu").Node()
		addNodes(ctx, node)
		job := submitJob(ctx, "train", whole)
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateError, "TuningNotFound", "status for fast"))
		edit(ctx, node, func() { node.Labels[older] = "in_progress" })
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "NodesUnavailable", "tuning fast is not complete"))
		edit(ctx, node, func() { node.Labels[older] = "complete" })
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
	})

	It("is kept out of a flavor in which Kueue cannot tell tuned nodes from others", func(ctx context.Context) {
		addNodes(ctx, fleet.H100("tuned").Label(newer, "complete").Node(), fleet.H100("untuned").Node())
		Expect(k8s.Create(ctx, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "any"}})).To(Succeed())
		applyYAML(ctx, `# YAML
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu, memory, nvidia.com/gpu],
  flavors: [{name: any, resources: [{name: cpu, nominalQuota: 256}, {name: memory, nominalQuota: 3Ti}, {name: nvidia.com/gpu, nominalQuota: 16}]}]}]}}`)
		Eventually(ctx, latest(ctx, submitJob(ctx, "train", whole+", clusterQueue: team"))).Should(beIn(kaiwo.StateError, "TuningNotFound", "cannot tell them apart"))
	})
})
