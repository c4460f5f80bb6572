package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

var _ = Describe("Draining a node for partitioning", func() {
	var (
		simulator *amd.Simulator
		node      *corev1.Node
		plan      *infra.PartitioningPlan
	)

	BeforeEach(func(ctx context.Context) {
		simulator = StartAMD(ctx, amd.Options{})
		node = AMDNode(fleet.MI300X("gpu"))
		AddAMDNodes(ctx, node)
		plan = NewPlan("split", InlineRule(AMDLayout("CPX", "NPS4"), node))
	})

	AfterEach(func() {
		Expect(simulator.Record(node.Name)).To(And(HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false)))
	})

	running := func(ctx context.Context, spec string) *kaiwo.KaiwoJob {
		GinkgoHelper()
		job := SubmitJob(ctx, "train", spec)
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		return job
	}
	// guarded runs a service whose budget allows no eviction.
	guarded := func(ctx context.Context) *kaiwo.KaiwoService {
		GinkgoHelper()
		service := SubmitService(ctx, "gpus: 1")
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		Kubectl(ctx, "create", "pdb", "keep-serving", "--selector", keys.Name+"=serve", "--min-available=1")
		Kubectl(ctx, "wait", "pdb/keep-serving", "--for=jsonpath={.status.currentHealthy}=1")
		return service
	}
	barePod := func(ctx context.Context) {
		GinkgoHelper()
		Kubectl(ctx, "run", "notebook", "--image", "x", "--annotations", keys.GPUResources+"=count: 1")
		Kubectl(ctx, "wait", "--for=condition=Ready", "pod/notebook")
	}
	isUntouched := func(ctx context.Context) {
		GinkgoHelper()
		Eventually(ctx, Latest(ctx, node)).
			Should(And(BeInService(), Offer(fleet.GPU, 8), HaveField("Annotations", Not(HaveKey(keys.Hold)))))
		Expect(simulator.Record(node.Name).Runs).To(BeEmpty())
	}

	It("never breaks a PodDisruptionBudget, and spares batch work while one blocks", func(ctx context.Context) {
		service, job := guarded(ctx), running(ctx, "gpus: 1")
		before := append(PodsOf(ctx, service), PodsOf(ctx, job)...)
		plan.Spec.Drain.Timeout = "3s"
		Expect(K8s.Create(ctx, plan)).To(Succeed())

		Eventually(ctx, PartitioningOf(ctx, plan, node)).
			Should(BePhase(infra.NodeFailed, before[0].Name, "PodDisruptionBudget keep-serving"))
		isUntouched(ctx)
		Expect(LivePods(ctx, nil)).To(ConsistOf(HaveField("UID", before[0].UID), HaveField("UID", before[1].UID)))
	})

	It("goes on as soon as the budget allows", func(ctx context.Context) {
		guarded(ctx)
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, "keep-serving"))

		AddAMDNodes(ctx, AMDNode(fleet.MI300X("other")))
		Kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=2")
		AwaitCompleted(ctx, plan)
		Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{keys.Name: "serve"}).
			Should(ConsistOf(RunOn("other", 1), RunOn("other", 1)))
	})

	It("does not trigger DCM while a GPU pod is terminating", func(ctx context.Context) {
		pod := &PodsOf(ctx, running(ctx, "gpus: 8"))[0]
		Kubectl(ctx, "annotate", "pod", pod.Name, sandbox.SlowExitAnnotation+"=yes")
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, "yet to end", pod.Name))
		Consistently(ctx, Latest(ctx, node)).Should(HaveField("Labels", Not(HaveKey(amd.ProfileLabel))))

		Kubectl(ctx, "annotate", "pod", pod.Name, sandbox.SlowExitAnnotation+"-")
		AwaitCompleted(ctx, plan)
	})

	DescribeTable("runs a KaiwoJob again", func(ctx context.Context, spare fleet.Builder, request string, gpus int) {
		job := running(ctx, "gpuResources: {"+request+"}")
		AddNodes(ctx, spare.Node())
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Eventually(ctx, PodsOf).WithArguments(job).Should(ContainElement(RunOn("spare", gpus)))
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	},
		Entry("on a node of the same flavor", fleet.MI300X("spare"), "count: 8", 8),
		Entry("on another pool, with another count", fleet.MI250X("spare"), "totalVram: 192Gi", 3),
	)

	It("lets a KaiwoJob wait without quota when its pool is gone, until the GPUs are whole again", func(ctx context.Context) {
		job := running(ctx, "gpus: 2")
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "KindNotFound"))
		Eventually(func() string { return Kubectl(ctx, "get", "resourceflavors", "-o", "name") }).ShouldNot(ContainSubstring("8x192gi"))

		Edit(ctx, plan, func() { plan.Spec.Rules[0] = InlineRule(AMDLayout("SPX", "NPS1"), node) })
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	})

	It("runs a gang again whose other pod fails because of the eviction", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("peer").Node())
		job := running(ctx, "gpuResources: {count: 8}, job: {spec: {parallelism: 2}}")
		first, pods := job.Status.Child.UID, PodsOf(ctx, job)
		AddNodes(ctx, fleet.MI300X("spare").Node())
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		AwaitCompleted(ctx, plan)

		for _, pod := range pods {
			if pod.Spec.NodeName == "peer" {
				patch := `{"metadata": {"annotations": {"` + sandbox.ExitAnnotation + `": "1"}}}`
				Expect(K8s.Patch(ctx, &pod, client.RawPatch(client.Merge.Type(), []byte(patch)))).To(Succeed())
			}
		}
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Child.UID", Not(Equal(first)))))
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("peer", 8), RunOn("spare", 8)))

		By("failing for good when nothing was evicted")
		EndPods(ctx, job, "1")
		Eventually(ctx, Latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateFailed))
	})

	It("gives the node back when its plan is deleted", func(ctx context.Context) {
		barePod(ctx)
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(BePhase(infra.NodeDraining, "notebook"))
		Kubectl(ctx, "delete", "gpuplan", plan.Name, "--cascade=foreground")
		isUntouched(ctx)
	})

	It("shows in a dry run what would be evicted and what would block, and touches nothing", Slow, func(ctx context.Context) {
		guarded(ctx)
		running(ctx, "gpus: 1")
		barePod(ctx)
		config := Kubectl(ctx, "get", "configmap", amd.ConfigMap, "-n", amd.Namespace, "-o", "jsonpath={.data}")
		plan.Spec.DryRun = true
		Expect(K8s.Create(ctx, plan)).To(Succeed())

		Eventually(ctx, PartitioningOf(ctx, plan, node)).Should(And(BePhase(infra.NodePending),
			HaveField("Status.Evictions", ConsistOf(ContainSubstring("/serve-"), ContainSubstring("/train-"))),
			HaveField("Status.Blockers", ConsistOf(ContainSubstring("notebook"), ContainSubstring("keep-serving")))))
		Consistently(ctx, LivePods).WithArguments(client.MatchingLabels{}).Should(HaveLen(3))
		isUntouched(ctx)
		Expect(Kubectl(ctx, "get", "configmap", amd.ConfigMap, "-n", amd.Namespace, "-o", "jsonpath={.data}")).To(Equal(config))

		Kubectl(ctx, "delete", "pod/notebook", "pdb/keep-serving")
		Edit(ctx, plan, func() { plan.Spec.DryRun = false })
		AwaitCompleted(ctx, plan)
		Expect(Latest(ctx, node)()).To(Offer(fleet.GPU, 64))
	})
})
