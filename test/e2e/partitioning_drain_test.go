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
		simulator = startAMD(ctx, amd.Options{})
		node = amdNode(fleet.MI300X("gpu"))
		addAMDNodes(ctx, node)
		plan = newPlan("split", inlineRule(layout("CPX", "NPS4"), node))
	})

	AfterEach(func() {
		Expect(simulator.Record(node.Name)).To(And(HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false)))
	})

	running := func(ctx context.Context, spec string) *kaiwo.KaiwoJob {
		GinkgoHelper()
		job := submitJob(ctx, "train", spec)
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		return job
	}
	// guarded runs a service whose budget allows no eviction.
	guarded := func(ctx context.Context) *kaiwo.KaiwoService {
		GinkgoHelper()
		service := submitService(ctx, "gpus: 1")
		Eventually(ctx, latest(ctx, service)).Should(beRunning())
		kubectl(ctx, "create", "pdb", "keep-serving", "--selector", keys.Name+"=serve", "--min-available=1")
		kubectl(ctx, "wait", "pdb/keep-serving", "--for=jsonpath={.status.currentHealthy}=1")
		return service
	}
	barePod := func(ctx context.Context) {
		GinkgoHelper()
		kubectl(ctx, "run", "notebook", "--image", "x", "--annotations", keys.GPUResources+"=count: 1")
		kubectl(ctx, "wait", "--for=condition=Ready", "pod/notebook")
	}
	isUntouched := func(ctx context.Context) {
		GinkgoHelper()
		Eventually(ctx, latest(ctx, node)).Should(And(beInService(), offer(fleet.GPU, 8), HaveField("Annotations", Not(HaveKey(keys.Hold)))))
		Expect(simulator.Record(node.Name).Runs).To(BeEmpty())
	}

	It("never breaks a PodDisruptionBudget, and spares batch work while one blocks", func(ctx context.Context) {
		service, job := guarded(ctx), running(ctx, "gpus: 1")
		before := append(podsOf(ctx, service), podsOf(ctx, job)...)
		plan.Spec.Drain.Timeout = "3s"
		Expect(k8s.Create(ctx, plan)).To(Succeed())

		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeFailed, before[0].Name, "PodDisruptionBudget keep-serving"))
		isUntouched(ctx)
		Expect(livePods(ctx, nil)).To(ConsistOf(HaveField("UID", before[0].UID), HaveField("UID", before[1].UID)))
	})

	It("goes on as soon as the budget allows", func(ctx context.Context) {
		guarded(ctx)
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeDraining, "keep-serving"))

		addAMDNodes(ctx, amdNode(fleet.MI300X("other")))
		kubectl(ctx, "scale", "kaiwoservice/serve", "--replicas=2")
		awaitCompleted(ctx, plan)
		Eventually(ctx, livePods).WithArguments(client.MatchingLabels{keys.Name: "serve"}).Should(ConsistOf(runOn("other", 1), runOn("other", 1)))
	})

	It("does not trigger DCM while a GPU pod is terminating", func(ctx context.Context) {
		pod := &podsOf(ctx, running(ctx, "gpus: 8"))[0]
		kubectl(ctx, "annotate", "pod", pod.Name, sandbox.SlowExitAnnotation+"=yes")
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeDraining, "yet to end", pod.Name))
		Consistently(ctx, latest(ctx, node)).Should(HaveField("Labels", Not(HaveKey(amd.ProfileLabel))))

		kubectl(ctx, "annotate", "pod", pod.Name, sandbox.SlowExitAnnotation+"-")
		awaitCompleted(ctx, plan)
	})

	DescribeTable("runs a KaiwoJob again", func(ctx context.Context, spare fleet.Builder, request string, gpus int) {
		job := running(ctx, "gpuResources: {"+request+"}")
		addNodes(ctx, spare.Node())
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Eventually(ctx, podsOf).WithArguments(job).Should(ContainElement(runOn("spare", gpus)))
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
	},
		Entry("on a node of the same flavor", fleet.MI300X("spare"), "count: 8", 8),
		Entry("on another pool, with another count", fleet.MI250X("spare"), "totalVram: 192Gi", 3),
	)

	It("lets a KaiwoJob wait without quota when its pool is gone, until the GPUs are whole again", func(ctx context.Context) {
		job := running(ctx, "gpus: 2")
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateError, "KindNotFound"))
		Eventually(func() string { return kubectl(ctx, "get", "resourceflavors", "-o", "name") }).ShouldNot(ContainSubstring("8x192gi"))

		edit(ctx, plan, func() { plan.Spec.Rules[0] = inlineRule(layout("SPX", "NPS1"), node) })
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
	})

	It("runs a gang again whose other pod fails because of the eviction", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("peer").Node())
		job := running(ctx, "gpuResources: {count: 8}, job: {spec: {parallelism: 2}}")
		first, pods := job.Status.Child.UID, podsOf(ctx, job)
		addNodes(ctx, fleet.MI300X("spare").Node())
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)

		for _, pod := range pods {
			if pod.Spec.NodeName == "peer" {
				patch := `{"metadata": {"annotations": {"` + sandbox.ExitAnnotation + `": "1"}}}`
				Expect(k8s.Patch(ctx, &pod, client.RawPatch(client.Merge.Type(), []byte(patch)))).To(Succeed())
			}
		}
		Eventually(ctx, latest(ctx, job)).Should(And(beRunning(), HaveField("Status.Child.UID", Not(Equal(first)))))
		Expect(podsOf(ctx, job)).To(ConsistOf(runOn("peer", 8), runOn("spare", 8)))

		By("failing for good when nothing was evicted")
		endPods(ctx, job, "1")
		Eventually(ctx, latest(ctx, job)).Should(HaveField("Status.Status", kaiwo.StateFailed))
	})

	It("gives batch work its time to finish", func(ctx context.Context) {
		job := running(ctx, "gpus: 1")
		plan.Spec.Drain.WaitForCompletion = "1h"
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeDraining, "to finish", "train-"))
		Consistently(ctx, latest(ctx, job)).Should(beRunning())

		endPods(ctx, job, "0")
		awaitCompleted(ctx, plan)
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateComplete, "Complete"))
	})

	It("is blocked by a bare Pod and a stranger's Job until it is forced", func(ctx context.Context) {
		barePod(ctx)
		awaitPlainPod(ctx, submitPlainJob(ctx, "theirs", defaultQueue, plainGPUs("1")))
		plan.Spec.Drain.Timeout = "2s"
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeFailed, "notebook has no controller", "Job theirs", "drain.force"))
		isUntouched(ctx)

		edit(ctx, plan, func() { plan.Spec.Drain = infra.Drain{Force: true} })
		kubectl(ctx, "delete", "nodepartition", "split-gpu")
		awaitCompleted(ctx, plan)
	})

	It("takes drain.force while it is blocked, and leaves alone a pod that tolerates everything", func(ctx context.Context) {
		barePod(ctx)
		applyYAML(ctx, "# YAML\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: addon}, spec: {selector: {matchLabels: {app: addon}},"+
			" template: {metadata: {labels: {app: addon}}, spec: {tolerations: [{operator: Exists}], containers: [{name: c, image: x}]}}}}")
		kubectl(ctx, "rollout", "status", "deployment/addon")
		addon := livePods(ctx, client.MatchingLabels{"app": "addon"})[0]
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeDraining, "drain.force"))

		edit(ctx, plan, func() { plan.Spec.Drain.Force = true })
		awaitCompleted(ctx, plan)
		Expect(livePods(ctx, nil)).To(ConsistOf(HaveField("UID", addon.UID)))
	})

	It("gives the node back when its plan is deleted", func(ctx context.Context) {
		barePod(ctx)
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeDraining, "notebook"))
		kubectl(ctx, "delete", "gpuplan", plan.Name, "--cascade=foreground")
		isUntouched(ctx)
	})

	It("leaves an admin's cordon in place", func(ctx context.Context) {
		kubectl(ctx, "cordon", node.Name)
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(And(offer(fleet.GPU, 64), HaveField("Spec.Unschedulable", true), HaveField("Annotations", Not(HaveKey(keys.Hold)))))
	})

	It("shows in a dry run what would be evicted and what would block, and touches nothing", func(ctx context.Context) {
		guarded(ctx)
		running(ctx, "gpus: 1")
		barePod(ctx)
		config := kubectl(ctx, "get", "configmap", amd.ConfigMap, "-n", amd.Namespace, "-o", "jsonpath={.data}")
		plan.Spec.DryRun = true
		Expect(k8s.Create(ctx, plan)).To(Succeed())

		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(And(bePhase(infra.NodePending),
			HaveField("Status.Evictions", ConsistOf(ContainSubstring("/serve-"), ContainSubstring("/train-"))),
			HaveField("Status.Blockers", ConsistOf(ContainSubstring("notebook"), ContainSubstring("keep-serving")))))
		Consistently(ctx, livePods).WithArguments(client.MatchingLabels{}).Should(HaveLen(3))
		isUntouched(ctx)
		Expect(kubectl(ctx, "get", "configmap", amd.ConfigMap, "-n", amd.Namespace, "-o", "jsonpath={.data}")).To(Equal(config))

		kubectl(ctx, "delete", "pod/notebook", "pdb/keep-serving")
		edit(ctx, plan, func() { plan.Spec.DryRun = false })
		awaitCompleted(ctx, plan)
		Expect(latest(ctx, node)()).To(offer(fleet.GPU, 64))
	})

	It("waits while Kueue has no other node to run on", func(ctx context.Context) {
		kubectl(ctx, "create", "deployment", "kueue", "--image", "x")
		kubectl(ctx, "rollout", "status", "deployment/kueue")
		kubectl(ctx, "label", "pods", "--all", "app.kubernetes.io/name=kueue")
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodePending, "Kueue's pod"))
		isUntouched(ctx)

		addNodes(ctx, fleet.CPU("cpu").Node())
		awaitCompleted(ctx, plan)
	})
})
