package autoscaling

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/cloud"
)

var _ = Describe("The sandbox's autoscalers", func() {
	// addQueue makes an admin's queue, with no topology, of 16 GPUs on the nodes that have a label.
	addQueue := func(ctx context.Context, label, moreSpec string) {
		GinkgoHelper()
		ApplyYAML(ctx, KueueManifest("ResourceFlavor", "grows", "spec: {nodeLabels: {"+label+"}}")+"---\n"+
			KueueManifest("ClusterQueue", "grows", `spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [nvidia.com/gpu], `+
				`flavors: [{name: grows, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]}], `+moreSpec+"}")+"---\n"+
			KueueManifest("LocalQueue", "grows", "spec: {clusterQueue: grows}"))
	}
	submit := func(ctx context.Context, pods, gpus int) {
		GinkgoHelper()
		ApplyYAML(ctx, fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: train, labels: {kueue.x-k8s.io/queue-name: grows}}
spec:
  parallelism: %[1]d
  completions: %[1]d
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers: [{name: main, image: busybox, resources: {limits: {nvidia.com/gpu: %[2]d}}}]
`, pods, gpus))
	}
	awaitRunning := func(ctx context.Context, pods int) {
		GinkgoHelper()
		Eventually(ctx, RunningPods).Should(Equal(pods))
	}

	It("take a pool from zero to two nodes for a Job, and back", func(ctx context.Context) {
		AddNodePool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100})
		addQueue(ctx, cloud.NodePoolLabel+": h100", "")
		Expect(NodesOf(ctx, "h100")()).To(BeEmpty())

		submit(ctx, 2, 8)
		awaitRunning(ctx, 2)
		Expect(NodesOf(ctx, "h100")()).To(And(HaveLen(2), HaveEach(And(
			HaveField("Labels", HaveKeyWithValue("nvidia.com/gpu.product", "NVIDIA-H100-80GB-HBM3")),
			HaveField("Labels", HaveKeyWithValue(cloud.CapacityTypeLabel, "on-demand")),
			HaveField("Status.Capacity", BeComparableTo(fleet.H100("").Node().Status.Capacity)),
		))))

		EndPodsWith(ctx, "0")
		Eventually(ctx, NodesOf(ctx, "h100")).Should(BeEmpty())
	})

	It("take a spot node away, with a drain or without", func(ctx context.Context) {
		taint := corev1.Taint{Key: string(fleet.NVIDIAGPU), Effect: corev1.TaintEffectNoSchedule}
		AddNodePool(ctx, cloud.Pool{
			Name: "spot", Type: cloud.L40S, CapacityType: cloud.Spot, Labels: map[string]string{"team": "vision"},
			Taints: []corev1.Taint{taint}, RegistrationDelay: time.Second,
		})
		addQueue(ctx, "team: vision", "")
		onlyNode := func() *corev1.Node {
			GinkgoHelper()
			nodes, err := NodesOf(ctx, "spot")()
			Expect(nodes, err).To(HaveLen(1))
			return &nodes[0]
		}
		submit(ctx, 1, 1)
		awaitRunning(ctx, 1)
		first := onlyNode()
		Expect(first).To(And(Offer(fleet.NVIDIAGPU, 4), HaveField("Spec.Taints", ContainElement(taint)),
			HaveField("Labels", HaveKeyWithValue(cloud.CapacityTypeLabel, "spot"))))

		InterruptNode(ctx, first)
		Eventually(ctx, NodesOf(ctx, "spot")).Should(ConsistOf(HaveField("Name", Not(Equal(first.Name)))))
		awaitRunning(ctx, 1)

		second := onlyNode()
		VanishNode(ctx, second)
		Expect(NodesOf(ctx, "spot")()).To(BeEmpty())
		Expect(LivePods(ctx, nil)).To(ConsistOf(HaveField("Spec.NodeName", second.Name)))
	})

	It("count a machine that is still booting against the limits, and let none join that was given up", func(ctx context.Context) {
		const boot = 8 * time.Second
		AddNodePool(ctx, cloud.Pool{
			Name: "slow", Type: cloud.L40S, RegistrationDelay: boot, Limits: map[corev1.ResourceName]string{fleet.NVIDIAGPU: "7"},
		})
		addQueue(ctx, cloud.NodePoolLabel+": slow", "")
		submit(ctx, 2, 3)
		Eventually(ctx, func() string {
			return Kubectl(ctx, "get", "nodepool", "slow", `--output=jsonpath={.status.resources.nvidia\.com/gpu}`)
		}).Should(Equal("4"))

		Kubectl(ctx, "delete", "nodepool", "slow")
		Consistently(ctx, NodesOf(ctx, "slow")).WithTimeout(boot + time.Second).Should(BeEmpty())
	})

	It("give no node of a type that is sold out", func(ctx context.Context) {
		AddNodePool(ctx, cloud.Pool{Name: "none", Type: cloud.SoldOut})
		Kubectl(ctx, "run", "waits", "--image=busybox")
		Eventually(ctx, func() string {
			return Kubectl(ctx, "get", "events", "--field-selector=source=karpenter,reason=FailedScheduling", "--output=name")
		}).ShouldNot(BeEmpty())
		Expect(Kubectl(ctx, "get", "nodeclaims,nodes", "--output=name")).To(BeEmpty())
	})

	It("start a Job once its ProvisioningRequest is answered", func(ctx context.Context) {
		AddProvisioningCheck(ctx, "provision")
		addQueue(ctx, "group: h100", "admissionChecksStrategy: {admissionChecks: [{name: provision}]}")
		submit(ctx, 2, 8)
		FailProvisioning(ctx, AwaitProvisioningRequest(ctx))

		request := AwaitProvisioningRequest(ctx)
		Expect(request.Spec.PodSets).To(ConsistOf(HaveField("Count", int32(2))))
		Expect(LivePods(ctx, nil)).To(BeEmpty())
		Provision(ctx, request, fleet.H100("a").Label("group", "h100").Node(), fleet.H100("b").Label("group", "h100").Node())
		awaitRunning(ctx, 2)
	})
})
