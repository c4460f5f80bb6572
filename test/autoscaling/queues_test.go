package autoscaling

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/cloud"
)

var _ = Describe("An admin's own queue on a pool that grows", func() {
	addQueue := func(ctx context.Context, flavorSpec, moreSpec string) {
		GinkgoHelper()
		ApplyYAML(ctx, KueueManifest("ResourceFlavor", "on-request", "spec: {"+flavorSpec+"}")+"---\n"+
			KueueManifest("ClusterQueue", "burst", `spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu, memory, `+
				`nvidia.com/gpu], flavors: [{name: on-request, resources: [{name: cpu, nominalQuota: 1000}, `+
				`{name: memory, nominalQuota: 9Ti}, {name: nvidia.com/gpu, nominalQuota: 16}]}]}], `+moreSpec+"}")+"---\n"+
			KueueManifest("LocalQueue", "burst", "spec: {clusterQueue: burst}"))
		Eventually(ctx, Latest(ctx, queueNamed("burst"))).Should(HaveCondition(kueue.ClusterQueueActive, metav1.ConditionTrue, "Ready"))
		AwaitOperatorIdle(ctx, "flavors")
	}
	const check = "admissionChecksStrategy: {admissionChecks: [{name: provision}]}"

	It("takes the shape from the ElasticPool, with Karpenter", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100}, "maxNodes: 2")
		addQueue(ctx, "nodeLabels: {"+cloud.NodePoolLabel+": h100}", "")
		job := RunJob(ctx, "train", "clusterQueue: burst, gpuResources: {vendor: nvidia, totalVram: 150Gi}")
		Expect(job.Status.GPU).To(And(HaveField("Flavor", "on-request"), HaveField("Count", int32(2))))
		submitAnnotated(ctx, "annotated", "burst", "vendor: nvidia, totalVram: 600Gi", 1)
		Eventually(ctx, poolsInUse(ctx, nil)).Should(ConsistOf("h100", "h100"))
	})

	DescribeTable("reserves quota, so that its ProvisioningRequest check asks for the nodes", func(ctx context.Context, flavorSpec string) {
		declare(ctx, "h100", cloud.H100, "maxNodes: 2")
		AddProvisioningCheck(ctx, "provision")
		ApplyYAML(ctx, KueueManifest("Topology", "hosts", "spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}"))
		addQueue(ctx, flavorSpec, check)
		node := func(name string) fleet.Builder { return fleet.H100(name).Label(cloud.NodePoolLabel, "h100") }

		job := SubmitJob(ctx, "train", "clusterQueue: burst, gpuResources: {vendor: nvidia, count: 8}")
		request := AwaitProvisioningRequest(ctx)
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateStarting, "WaitingForNodes", "a node of ElasticPool h100 is on its way"))
		Provision(ctx, request, node("a").Node())
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())

		submitAnnotated(ctx, "annotated", "burst", "models: [h100], totalVram: 160Gi", 1)
		Provision(ctx, AwaitProvisioningRequest(ctx), node("b").Node())
		Eventually(ctx, RunningPods).Should(Equal(2))
	},
		Entry("on a flavor without labels", ""),
		Entry("on a flavor with a topology", "topologyName: hosts, nodeLabels: {"+cloud.NodePoolLabel+": h100}"),
	)

	It("is not used by work that the default queue keeps out", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100}, "maxNodes: 1")
		usual := queueNamed(DefaultQueue)
		Edit(ctx, usual, func() {
			usual.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpus": "yes"}}
		})
		DeferCleanup(func(ctx context.Context) {
			Edit(ctx, usual, func() { usual.Spec.NamespaceSelector = &metav1.LabelSelector{} })
		})
		Eventually(ctx, func() string {
			return ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "probe", "gpuResources: {vendor: nvidia, count: 1}"), "--dry-run=server")
		}).Should(ContainSubstring("QueueClosed"))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "train", "gpuResources: {vendor: nvidia, count: 1}"))).
			Should(BeIn(kaiwo.StateError, "QueueClosed"))
	})

	It("gets a share of the pool's quota by annotation", func(ctx context.Context) {
		addPool(ctx, cloud.Pool{Name: "h100", Type: cloud.H100}, "maxNodes: 4")
		ApplyYAML(ctx, "# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team, annotations: {"+
			keys.QuotaShare+": 25%, "+keys.QuotaFlavors+": elastic-*}}, spec: {namespaceSelector: {}, cohortName: kaiwo}}")
		Eventually(ctx, quotaIn(ctx, "team", "elastic-h100")).Should(BeEquivalentTo(8))
		Eventually(ctx, quotaIn(ctx, elasticQueue, "elastic-h100")).Should(BeEquivalentTo(24))
		RunJob(ctx, "train", "clusterQueue: team, gpuResources: {vendor: nvidia, count: 8}")
	})
})
