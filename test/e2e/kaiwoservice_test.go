package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

var _ = Describe("A KaiwoService", func() {
	BeforeEach(func(ctx context.Context) { addNodes(ctx, fleet.MI300A("small").Node()) })

	It("gives each replica its GPUs, and scales without restarting any", func(ctx context.Context) {
		service := submitService(ctx, "gpuResources: {count: 2}, replicas: 2")
		kubectl(ctx, "wait", "--for=condition=Ready", "kaiwoservice/serve")
		first := podsOf(ctx, service)
		Expect(first).To(And(HaveLen(2), HaveEach(runOn("small", 2))))

		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=4")
		Eventually(ctx, latest(ctx, service)).Should(And(beIn(kaiwo.StateRunning, "Running", "4 of 4"), HaveField("Status.Replicas", int32(4))))
		Expect(podsOf(ctx, service)).To(ContainElements(HaveField("UID", first[0].UID), HaveField("UID", first[1].UID)))

		By("running on, and saying why, when scaled past the cluster")
		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=5")
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "TooFewNodes", "4 of 5 pods are ready", "At most 4 replicas fit"))
		kubectl(ctx, "wait", "--for=condition=Schedulable", "kaiwoservice/serve")

		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "ScaledToZero"))
		Eventually(ctx, podsOf).WithArguments(service).Should(BeEmpty())
	})

	It("rolls to a new image on the same GPUs, though it holds all the quota", func(ctx context.Context) {
		const spec = "gpuResources: {totalVram: 1Ti}, image: "
		service := submitService(ctx, spec+"one")
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
		addNodes(ctx, fleet.MI325X("roomy").Node())

		submitService(ctx, spec+"two")
		Eventually(ctx, podsOf).WithArguments(service).Should(ConsistOf(And(runOn("small", 8), HaveField("Spec.Containers", ConsistOf(HaveField("Image", "two"))))))
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
	})

	It("keeps running through an edit that cannot run, and takes it once it can", func(ctx context.Context) {
		service := submitService(ctx, "gpuResources: {count: 1}")
		Eventually(ctx, latest(ctx, service)).Should(beRunning())

		submitService(ctx, "gpuResources: {count: 2, models: [mi325x]}")
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "EditBlocked", "no mi325x"))
		Expect(podsOf(ctx, service)).To(ConsistOf(runOn("small", 1)))

		addNodes(ctx, fleet.MI325X("new").Node())
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
		Expect(podsOf(ctx, service)).To(ConsistOf(runOn("new", 2)))
	})

	It("runs on through a scale that its spec forbids, and gives its GPUs back at zero", func(ctx context.Context) {
		service := submitService(ctx, "gpus: 4, gpusPerReplica: 2")
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "Running", "2 of 2"))
		kubectl(ctx, "label", "kaiwoservice", "serve", "team=a")
		Eventually(func() string { return kubectl(ctx, "get", "deployments", "-l", "team=a", "-o", "name") }).ShouldNot(BeEmpty())

		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=3")
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "EditBlocked", "spec.gpus"))
		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, podsOf).WithArguments(service).Should(BeEmpty())
	})

	It("moves to another pool when its pod has died and its own has no room", func(ctx context.Context) {
		service := submitService(ctx, "gpuResources: {totalVram: 128Gi}")
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
		addNodes(ctx, fleet.MI300X("big").Node())
		kubectl(ctx, "cordon", "small")
		Eventually(func() string {
			return kubectl(ctx, "get", "clusterqueue", "kaiwo", "-o", "jsonpath={..flavors[0].resources[*].nominalQuota}")
		}).Should(HavePrefix("0"))
		endPods(ctx, service, "137")
		Eventually(ctx, podsOf).WithArguments(service).Should(ContainElement(runOn("big", 1)))
	})

	It("is an ERROR while its replicas exceed the cluster", func(ctx context.Context) {
		service := submitService(ctx, "gpuResources: {count: 6}, replicas: 2")
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateError, "TooFewNodes"))

		By("spreading over two flavors, which a gang could not")
		addNodes(ctx, fleet.MI300X("big").Node())
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
		Expect(podsOf(ctx, service)).To(ConsistOf(runOn("small", 6), runOn("big", 6)))
	})

	It("builds on an embedded Deployment, and makes it again if it is deleted", func(ctx context.Context) {
		service := submitService(ctx, `gpuResources: {count: 1, container: model}, deployment: {spec: {replicas: 2, selector: {matchLabels: {app: x}},
			template: {metadata: {labels: {app: x}}, spec: {containers: [{name: proxy}, {name: model}]}}}}`)
		Eventually(ctx, latest(ctx, service)).Should(beIn(kaiwo.StateRunning, "Running", "2 of 2"))
		Expect(podsOf(ctx, service)[0].Spec.Containers[1].Resources.Limits).To(HaveKey(fleet.GPU))

		first := service.Status.Child.UID
		kubectl(ctx, "delete", "deployment", "serve")
		Eventually(ctx, latest(ctx, service)).Should(And(beRunning(), HaveField("Status.Child.UID", Not(Equal(first)))))
	})
})
