package autoscaling

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/cloud"
)

var _ = Describe("Work for which a cloud has no node", func() {
	It("runs in the second pool, while the first is passed over for a time", func(ctx context.Context) {
		first := addPool(ctx, cloud.Pool{Name: "sold-out", Type: cloud.SoldOut}, "maxNodes: 1, startTimeout: 15s")
		addPool(ctx, cloud.Pool{Name: "a100", Type: cloud.A100}, "maxNodes: 1")
		job := SubmitJob(ctx, "train", "gpuResources: {vendor: nvidia, totalVram: 150Gi}")
		Eventually(ctx, Latest(ctx, job)).
			Should(BeIn(kaiwo.StateStarting, "WaitingForNodes", "ElasticPool sold-out", "tries its other choices"))
		Eventually(ctx, Latest(ctx, first)).Should(HaveCondition(infra.ConditionReady, metav1.ConditionFalse, "PassedOver", "within 15s"))
		Eventually(ctx, quotaIn(ctx, elasticQueue, "elastic-sold-out")).Should(BeZero())
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.GPU.Flavor", "elastic-a100")))
		Eventually(ctx, Latest(ctx, first)).Should(HaveCondition(infra.ConditionReady, metav1.ConditionTrue, "Active"))
		Eventually(ctx, quotaIn(ctx, elasticQueue, "elastic-sold-out")).Should(BeEquivalentTo(8))
	})

	It("runs in the second pool as an annotated Job", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "first", Type: cloud.SoldOut}, "maxNodes: 1, startTimeout: 12s")
		addPool(ctx, cloud.Pool{Name: "second", Type: cloud.H100}, "maxNodes: 1")
		job := submitAnnotated(ctx, "train", elasticQueue, "vendor: nvidia, totalVram: 150Gi", 1)
		Eventually(kaiwoSays).WithArguments(ctx, "", "explain", "job/train", "-n", Namespace).
			Should(ContainSubstring("waits for a node of ElasticPool first"))
		Eventually(ctx, poolsInUse(ctx, nil)).Should(ConsistOf("second"))
		Expect(Latest(ctx, job)()).To(HaveField("Status.Failed", BeZero()))
		Eventually(ctx, EventsOf(ctx, job)).Should(ContainElement(ContainSubstring("It got no node of ElasticPool first within 12s")))
	})

	DescribeTable("lets go of the one node that its gang of two has got", func(ctx context.Context, submit func(context.Context)) {
		pool := addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100, Limits: map[corev1.ResourceName]string{fleet.NVIDIAGPU: "8"}},
			"maxNodes: 2, startTimeout: 20s")
		submit(ctx)
		Eventually(ctx, poolsInUse(ctx, nil)).Should(ConsistOf("h100"))
		Eventually(ctx, Latest(ctx, pool)).Should(HaveCondition(infra.ConditionReady, metav1.ConditionFalse, "PassedOver"))
		Eventually(ctx, func() []corev1.Pod { return LivePods(ctx, nil) }).Should(BeEmpty())
		Expect(Kubectl(ctx, "get", "jobs", "-o", "jsonpath={.items[*].status.failed}")).To(BeEmpty())
	},
		Entry("as a KaiwoJob", func(ctx context.Context) {
			SubmitJob(ctx, "gang", "job: {spec: {parallelism: 2, completions: 2}}, gpuResources: {vendor: nvidia, count: 8}")
		}),
		Entry("as an annotated Job", func(ctx context.Context) {
			submitAnnotated(ctx, "gang", elasticQueue, "vendor: nvidia, count: 8", 2)
		}),
	)

	It("starts again when its spot node is taken away", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "spot", Type: cloud.H100, CapacityType: cloud.Spot}, "maxNodes: 1")
		job := RunJob(ctx, "train", "gpuResources: {vendor: nvidia, count: 8}")
		pod := PodsOf(ctx, job)[0]
		nodes, err := NodesOf(ctx, "spot")()
		Expect(nodes, err).To(HaveLen(1))
		InterruptNode(ctx, &nodes[0])
		VanishNode(ctx, &nodes[0])
		Eventually(ctx, func(g Gomega) {
			g.Expect(Latest(ctx, job)()).To(BeRunning())
			g.Expect(PodsOf(ctx, job)).
				To(ConsistOf(And(HaveField("UID", Not(Equal(pod.UID))), HaveField("Status.Phase", corev1.PodRunning))))
		}).Should(Succeed())
	})
})
