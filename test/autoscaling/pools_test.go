package autoscaling

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/cloud"
)

var _ = Describe("An ElasticPool", func() {
	It("that wastes least grows from zero for a KaiwoJob and an annotated Job, and keeps its quota at zero", func(ctx context.Context) {
		h100 := addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100, RegistrationDelay: 3 * time.Second}, "maxNodes: 2")
		addPool(ctx, cloud.Pool{Name: "l40s", Type: cloud.L40S}, "maxNodes: 2")
		addPool(ctx, cloud.Pool{Name: "a100", Type: cloud.A100}, "maxNodes: 2")
		const request = "vendor: nvidia, totalVram: 150Gi"
		Expect(kaiwoSays(ctx, "", "gpus")).To(ContainSubstring("elastic-h100 h100 whole 80Gi 0 of 2"))
		Expect(kaiwoSays(ctx, KaiwoManifest("KaiwoJob", "a", "gpuResources: {"+request+"}"), "explain", "-f", "-")).
			To(And(ContainSubstring("elastic-h100"), ContainSubstring("An autoscaler has to add nodes for it first.")))

		job := SubmitJob(ctx, "train", "gpuResources: {"+request+"}")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateStarting, "WaitingForNodes", "a node of ElasticPool h100 is on its way"))
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(job.Status.GPU).To(And(HaveField("Flavor", "elastic-h100"), HaveField("Count", int32(2)), HaveField("Waste", "10Gi")))
		submitAnnotated(ctx, "annotated", elasticQueue, request, 1)
		Eventually(ctx, poolsInUse(ctx, nil)).Should(ConsistOf("h100", "h100"))
		Expect(LivePods(ctx, nil)).To(HaveEach(HaveField("Annotations", And(
			HaveKeyWithValue("karpenter.sh/do-not-disrupt", "true"),
			HaveKeyWithValue("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")))))
		Eventually(ctx, Latest(ctx, h100)).Should(And(HaveField("Status.Nodes", int32(1)), HaveField("Status.ReadyNodes", int32(1)),
			HaveCondition(infra.ConditionNodesMatch, metav1.ConditionTrue, "AsDeclared")))
		Expect(NodesOf(ctx, "h100")()).To(ConsistOf(HaveField("Labels", HaveKeyWithValue(keys.NodePool, "elastic-h100"))))
		Expect(Kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={.items[*].metadata.name}")).
			To(Equal("elastic-a100 elastic-h100 elastic-l40s"))

		EndPodsWith(ctx, "0")
		Eventually(ctx, Latest(ctx, h100)).Should(HaveField("Status.Nodes", int32(0)))
		Expect(Kubectl(ctx, "get", "nodes", "-o", "name")).To(BeEmpty())
		Expect(quotaIn(ctx, elasticQueue, "elastic-h100")()).To(BeEquivalentTo(16))
	})

	It("is used only once the fixed nodes are full, and for no more than its maxNodes", func(ctx context.Context) {
		AddNodes(ctx, fleet.NVIDIA("fixed", "NVIDIA-H200", 143771, 8).Node())
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100}, "maxNodes: 1")
		// The fixed node wastes 84Gi, and a new one would waste nothing.
		first := RunJob(ctx, "first", "gpuResources: {vendor: nvidia, totalVram: 480Gi}")
		second := RunJob(ctx, "second", "gpuResources: {vendor: nvidia, count: 4}")
		Expect(poolsInUse(ctx, nil)()).To(ConsistOf("fixed", "fixed"))
		Expect(Kubectl(ctx, "get", "nodeclaims", "-o", "name")).To(BeEmpty())

		RunJob(ctx, "third", "gpuResources: {vendor: nvidia, count: 8}")
		last := SubmitJob(ctx, "last", "gpuResources: {vendor: nvidia, count: 8}")
		Eventually(ctx, Latest(ctx, last)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		Consistently(ctx, NodesOf(ctx, "h100")).Should(HaveLen(1))
		EndPods(ctx, first, "0")
		EndPods(ctx, second, "0")
		Eventually(ctx, Latest(ctx, last)).Should(BeRunning())
		Expect(poolsInUse(ctx, nil)()).To(ConsistOf("fixed", "h100"))
	})

	It("stays within maxNodes under the autoscaler's limit when pods pack badly", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100, Limits: map[corev1.ResourceName]string{fleet.NVIDIAGPU: "16"}},
			"maxNodes: 2")
		const five = "gpuResources: {vendor: nvidia, count: 5}"
		first := RunJob(ctx, "first", five)
		RunJob(ctx, "second", five)
		third := SubmitJob(ctx, "third", five)
		Eventually(ctx, Latest(ctx, third)).Should(BeIn(kaiwo.StateStarting, "WaitingForNodes", "ElasticPool h100 has all its maxNodes"))
		Consistently(ctx, NodesOf(ctx, "h100")).Should(HaveLen(2))
		EndPods(ctx, first, "0")
		Eventually(ctx, Latest(ctx, third)).Should(BeRunning())
	})

	It("takes a job that waits for the fixed nodes, through its standby", func(ctx context.Context) {
		AddNodes(ctx, fleet.NVIDIA("fixed", "NVIDIA-H200", 143771, 8).Node())
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100}, "maxNodes: 1")
		RunJob(ctx, "on-fixed", "gpuResources: {vendor: nvidia, count: 8}")
		bought := RunJob(ctx, "bought", "gpuResources: {vendor: nvidia, count: 8}")
		waiter := SubmitJob(ctx, "waiter", "gpuResources: {vendor: nvidia, totalVram: 140Gi}")
		Eventually(ctx, func() string { return Kubectl(ctx, "get", "workloads", "-l", keys.Standby, "-o", "yaml") }).
			Should(ContainSubstring("queueName: " + elasticQueue))
		EndPods(ctx, bought, "0")
		Eventually(ctx, Latest(ctx, waiter)).Should(And(BeRunning(), HaveField("Status.GPU.Flavor", "elastic-h100")))
	})

	It("starts a gang of two nodes, with the Ray head on a CPU node", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100}, "maxNodes: 3")
		addPool(ctx, cloud.Pool{Name: "small", Type: cloud.CPU}, "maxNodes: 1")
		SubmitJob(ctx, "ray", "ray: true, entrypoint: train, replicas: 2, gpuResources: {vendor: nvidia, count: 8}")
		Eventually(ctx, poolsInUse(ctx, client.MatchingLabels{"ray.io/node-type": "worker"})).Should(ConsistOf("h100", "h100"))
		Eventually(ctx, poolsInUse(ctx, client.MatchingLabels{"ray.io/node-type": "head"})).Should(ConsistOf("small"))
		Expect(NodesOf(ctx, "h100")()).To(HaveLen(2))
	})

	It("reports a node that is not as declared, and a bad or overlapping pool harms no other", func(ctx context.Context) {
		AddNodePool(ctx, cloud.Pool{Name: "mixed-up", Type: cloud.A100})
		pool := declare(ctx, "mixed-up", cloud.H100, "maxNodes: 1")
		Expect(TryApply(ctx, InfraManifest("ElasticPool", "none", "nodeLabels: {a: b}, maxNodes: 0, node: {cpu: 1, memory: 1Gi}"))).
			To(MatchError(ContainSubstring("spec.maxNodes")))
		for name, spec := range map[string][2]string{
			"twin":  {"nodeLabels: {" + cloud.NodePoolLabel + ": mixed-up}, node: {" + shapes[cloud.L40S] + "}", "Overlaps"},
			"typos": {"nodeLabels: {a: b}, node: {cpu: 8, memory: 64}", "Invalid"},
		} {
			ApplyYAML(ctx, InfraManifest("ElasticPool", name, "maxNodes: 1, "+spec[0]))
			Eventually(ctx, Latest(ctx, &infra.ElasticPool{ObjectMeta: metav1.ObjectMeta{Name: name}})).
				Should(HaveCondition(infra.ConditionReady, metav1.ConditionFalse, spec[1]))
		}
		RunJob(ctx, "train", "gpuResources: {vendor: nvidia, count: 1}")
		Eventually(ctx, Latest(ctx, pool)).Should(HaveCondition(infra.ConditionNodesMatch, metav1.ConditionFalse, "NodeDiffers",
			"8 × whole a100 of 40Gi, not 8 × whole h100 of 80Gi"))
		Expect(kaiwoSays(ctx, "", "doctor")).To(And(ContainSubstring("mixed-up (NodeDiffers)"), ContainSubstring("typos (Invalid)")))
	})

	It("is printed by the doctor for a NodePool that lacks one", func(ctx context.Context) {
		AddNodePool(ctx, cloud.Pool{Name: "l40s", Type: cloud.L40S, Limits: map[corev1.ResourceName]string{fleet.NVIDIAGPU: "8"}})
		Kubectl(ctx, "run", "first", "--image=x", `--overrides={"spec": {"containers": [{"name": "a", "image": "x", `+
			`"resources": {"limits": {"nvidia.com/gpu": 1}}}]}}`)
		Eventually(ctx, NodesOf(ctx, "l40s")).Should(ConsistOf(HaveField("Labels", HaveKeyWithValue(keys.NodeModel, "l40s"))))
		ApplyYAML(ctx, printedPools(ctx))
		Eventually(ctx, Latest(ctx, &infra.ElasticPool{ObjectMeta: metav1.ObjectMeta{Name: "l40s"}})).Should(And(
			HaveField("Spec.MaxNodes", int32(2)), HaveField("Status.ReadyNodes", int32(1)),
			HaveCondition(infra.ConditionNodesMatch, metav1.ConditionTrue, "AsDeclared")))
		Expect(printedPools(ctx)).To(BeEmpty())
		RunJob(ctx, "train", "gpuResources: {vendor: nvidia, count: 4}")
		Expect(NodesOf(ctx, "l40s")()).To(HaveLen(2))
	})
})
