package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A KaiwoService", func() {
	BeforeEach(func(ctx context.Context) { AddNodes(ctx, fleet.MI300A("small").Node()) })

	It("gives each replica its GPUs, and scales without restarting any", func(ctx context.Context) {
		service := SubmitService(ctx, "gpuResources: {count: 2}, replicas: 2")
		Kubectl(ctx, "wait", "--for=condition=Ready", "kaiwoservice/serve")
		first := PodsOf(ctx, service)
		Expect(first).To(And(HaveLen(2), HaveEach(RunOn("small", 2))))

		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=4")
		Eventually(ctx, Latest(ctx, service)).
			Should(And(BeIn(kaiwo.StateRunning, "Running", "4 of 4"), HaveField("Status.Replicas", int32(4))))
		Expect(PodsOf(ctx, service)).To(ContainElements(HaveField("UID", first[0].UID), HaveField("UID", first[1].UID)))

		By("running on, and saying why, when scaled past the cluster")
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=5")
		Eventually(ctx, Latest(ctx, service)).
			Should(BeIn(kaiwo.StateRunning, "TooFewNodes", "4 of 5 pods are ready", "At most 4 replicas fit"))
		Kubectl(ctx, "wait", "--for=condition=Schedulable", "kaiwoservice/serve")

		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "ScaledToZero"))
		Eventually(ctx, PodsOf).WithArguments(service).Should(BeEmpty())
	})

	It("rolls to a new image on the same GPUs, though it holds all the quota", func(ctx context.Context) {
		const spec = "gpuResources: {totalVram: 1Ti}, image: "
		service := SubmitService(ctx, spec+"one")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		AddNodes(ctx, fleet.MI325X("roomy").Node())

		SubmitService(ctx, spec+"two")
		Eventually(ctx, PodsOf).WithArguments(service).
			Should(ConsistOf(And(RunOn("small", 8), HaveField("Spec.Containers", ConsistOf(HaveField("Image", "two"))))))
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
	})

	It("keeps running through an edit that cannot run, and takes it once it can", func(ctx context.Context) {
		service := SubmitService(ctx, "gpuResources: {count: 1}")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())

		SubmitService(ctx, "gpuResources: {count: 2, models: [mi325x]}")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "EditBlocked", "no mi325x"))
		Expect(PodsOf(ctx, service)).To(ConsistOf(RunOn("small", 1)))

		AddNodes(ctx, fleet.MI325X("new").Node())
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		Expect(PodsOf(ctx, service)).To(ConsistOf(RunOn("new", 2)))
	})

	It("runs on through a scale that its spec forbids, and gives its GPUs back at zero", func(ctx context.Context) {
		service := SubmitService(ctx, "gpus: 4, gpusPerReplica: 2")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "Running", "2 of 2"))
		Kubectl(ctx, "label", "kaiwoservice", "serve", "team=a")
		Eventually(func() string { return Kubectl(ctx, "get", "deployments", "-l", "team=a", "-o", "name") }).ShouldNot(BeEmpty())

		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=3")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "EditBlocked", "spec.gpus"))
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=0")
		Eventually(ctx, PodsOf).WithArguments(service).Should(BeEmpty())
	})

	It("moves to another pool when its pod has died and its own has no room", func(ctx context.Context) {
		service := SubmitService(ctx, "gpuResources: {totalVram: 128Gi}")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		AddNodes(ctx, fleet.MI300X("big").Node())
		Kubectl(ctx, "cordon", "small")
		Eventually(func() string {
			return Kubectl(ctx, "get", "clusterqueue", "kaiwo", "-o", "jsonpath={..flavors[0].resources[*].nominalQuota}")
		}).Should(HavePrefix("0"))
		EndPods(ctx, service, "137")
		Eventually(ctx, PodsOf).WithArguments(service).Should(ContainElement(RunOn("big", 1)))
	})

	It("is an ERROR while its replicas exceed the cluster", func(ctx context.Context) {
		service := SubmitService(ctx, "gpuResources: {count: 6}, replicas: 2")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateError, "TooFewNodes"))

		By("spreading over two flavors, which a gang could not")
		AddNodes(ctx, fleet.MI300X("big").Node())
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		Expect(PodsOf(ctx, service)).To(ConsistOf(RunOn("small", 6), RunOn("big", 6)))
	})

	It("builds on an embedded Deployment, and makes it again if it is deleted", func(ctx context.Context) {
		service := SubmitService(ctx,
			`gpuResources: {count: 1, container: model}, deployment: {spec: {replicas: 2, selector: {matchLabels: {app: x}},
			template: {metadata: {labels: {app: x}}, spec: {containers: [{name: proxy}, {name: model}]}}}}`)
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "Running", "2 of 2"))
		Expect(PodsOf(ctx, service)[0].Spec.Containers[1].Resources.Limits).To(HaveKey(fleet.GPU))

		first := service.Status.Child.UID
		Kubectl(ctx, "delete", "deployment", "serve")
		Eventually(ctx, Latest(ctx, service)).Should(And(BeRunning(), HaveField("Status.Child.UID", Not(Equal(first)))))
	})
})
