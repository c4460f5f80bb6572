package e2e

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("Editing a service", DependsOnKueue, func() {
	const ray = "ray: true, serveConfigV2: 'applications: [{name: one, import_path: a.b}]', "
	BeforeEach(func(ctx context.Context) { AddNodes(ctx, fleet.MI300X("gpu").Node(), fleet.CPU("cpu").Node()) })

	// onGPUs lists the service's pods that are on the GPU node and not being deleted.
	onGPUs := func(ctx context.Context) (pods []corev1.Pod) {
		for _, pod := range LivePods(ctx, client.MatchingLabels{keys.Name: "serve"}) {
			if pod.Spec.NodeName == "gpu" {
				pods = append(pods, pod)
			}
		}
		return pods
	}
	haveImage := func(image string) OmegaMatcher {
		return HaveField("Spec.Containers", ConsistOf(HaveField("Image", image)))
	}
	run := func(ctx context.Context, spec string) *kaiwo.KaiwoService {
		GinkgoHelper()
		service := SubmitService(ctx, spec)
		Eventually(ctx, Latest(ctx, service)).Should(BeRunning())
		return service
	}
	queueJob := func(ctx context.Context, gpus int) {
		GinkgoHelper()
		job := SubmitJob(ctx, "waiter", fmt.Sprintf("gpuResources: {count: %d}", gpus))
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		// Kueue orders by the second of creation.
		second := time.Now().Unix()
		Eventually(func() int64 { return time.Now().Unix() }).Should(BeNumerically(">", second))
	}
	expectJobStillWaits := func(ctx context.Context) {
		GinkgoHelper()
		Expect(Kubectl(ctx, "get", "job", "waiter", "-o", "jsonpath={.spec.suspend}/{.status.startTime}")).To(Equal("true/"))
	}
	awaitPods := func(ctx context.Context, service *kaiwo.KaiwoService, count int, each OmegaMatcher) {
		GinkgoHelper()
		Eventually(ctx, onGPUs).WithTimeout(2 * time.Minute).Should(And(HaveLen(count), HaveEach(each)))
		Eventually(ctx, Latest(ctx, service)).WithTimeout(time.Minute).Should(BeRunning())
	}

	It("keeps the GPUs in a full queue through a new image and a restart, though its pod is slow to stop", func(ctx context.Context) {
		const spec = "gpuResources: {count: 4}, image: "
		service := run(ctx, spec+"one")
		RunJob(ctx, "neighbour", "gpuResources: {count: 4}")
		queueJob(ctx, 4)
		old := onGPUs(ctx)[0]
		Kubectl(ctx, "annotate", "pod", old.Name, sandbox.SlowExitAnnotation+"=")

		SubmitService(ctx, spec+"two")
		Eventually(ctx, Latest(ctx, &old)).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateStarting, "Updating", "keeps its GPUs"))
		Eventually(ctx, Latest(ctx, &kueue.ClusterQueue{ObjectMeta: Named("kaiwo")})).
			Should(HaveField("Status.AdmittedWorkloads", int32(2)))
		Kubectl(ctx, "annotate", "pod", old.Name, sandbox.SlowExitAnnotation+"-")
		awaitPods(ctx, service, 1, haveImage("two"))

		Kubectl(ctx, "rollout", "restart", "deployment/serve")
		awaitPods(ctx, service, 1, HaveField("Annotations", HaveKey("kubectl.kubernetes.io/restartedAt")))
		expectJobStillWaits(ctx)
		Expect(PodsEverMade(ctx)).To(HaveKeyWithValue("neighbour", 1))
	})

	DescribeTable("keeps the GPUs though the operator dies at each write", Slow, func(ctx context.Context, kind string) {
		spec := kind + "replicas: 2, gpuResources: {count: 4}, image: "
		service := run(ctx, spec+"one")
		queueJob(ctx, 4)
		// The edit needs the operator's webhook, and a stopped queue holds it up until the operator is gone.
		queue := &kueue.ClusterQueue{ObjectMeta: Named("kaiwo")}
		Edit(ctx, queue, func() { queue.Spec.StopPolicy = new(kueue.Hold) })
		Eventually(ctx, Latest(ctx, &kaiwo.KaiwoJob{ObjectMeta: Named("waiter")})).Should(BeIn(kaiwo.StatePending, "QueueStopped"))
		SubmitService(ctx, spec+"two")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "Updating"))
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Edit(ctx, queue, func() { queue.Spec.StopPolicy = new(kueue.None) })
		defer CrashWorkloadsAtEachWrite()()
		awaitPods(ctx, service, 2, haveImage("two"))
		expectJobStillWaits(ctx)
	}, Entry("as a Deployment", ""), Entry("on Ray", ray))

	DescribeTable("leaves the old pod running while other work would get its GPUs, and grows once none would",
		func(ctx context.Context, kind string) {
			service := run(ctx, kind+"gpuResources: {count: 4}")
			queueJob(ctx, 8)
			old := onGPUs(ctx)[0]

			SubmitService(ctx, kind+"gpuResources: {count: 8}")
			Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StateRunning, "EditWaiting", "The old pods keep running"))
			Expect(onGPUs(ctx)).To(ConsistOf(HaveField("UID", old.UID)))
			expectJobStillWaits(ctx)

			Kubectl(ctx, "delete", "kaiwojob", "waiter")
			awaitPods(ctx, service, 1, RunOn("gpu", 8))
		}, Entry("as a Deployment", ""), Entry("on Ray", ray))

	It("grows into free GPUs that another pod of the old size would take while the first stops", func(ctx context.Context) {
		service := run(ctx, "gpuResources: {count: 4}")
		old := onGPUs(ctx)[0]
		Kubectl(ctx, "annotate", "pod", old.Name, sandbox.SlowExitAnnotation+"=")

		SubmitService(ctx, "gpuResources: {count: 8}")
		Eventually(ctx, Latest(ctx, &old)).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		Eventually(ctx, Latest(ctx, &appsv1.ReplicaSet{ObjectMeta: Named(old.OwnerReferences[0].Name)})).
			Should(And(HaveField("Spec.Replicas", HaveValue(BeZero())), HaveField("Status.Replicas", BeZero())))
		Kubectl(ctx, "annotate", "pod", old.Name, sandbox.SlowExitAnnotation+"-")
		awaitPods(ctx, service, 1, RunOn("gpu", 8))
	})

	It("leaves Kueue able to preempt a Ray cluster that has taken over a part of the old one's quota", func(ctx context.Context) {
		const spec = ray + "gpuResources: {count: 4}, replicas: "
		service := run(ctx, spec+"2")
		queueJob(ctx, 8)
		SubmitService(ctx, spec+"1, image: two")
		awaitPods(ctx, service, 1, haveImage("two"))
		expectJobStillWaits(ctx)
		RunJob(ctx, "small", "gpuResources: {count: 4}")

		ApplyYAML(ctx, KueueManifest("WorkloadPriorityClass", "urgent", "value: 100"))
		SubmitJob(ctx, "urgent", "priorityClass: urgent, gpuResources: {count: 8}")
		Eventually(ctx, Latest(ctx, service)).Should(BeIn(kaiwo.StatePending, "Preempted"))
		Eventually(ctx, Latest(ctx, &kueue.ClusterQueue{ObjectMeta: Named("kaiwo")})).
			Should(HaveField("Status.AdmittedWorkloads", int32(1)))
	})

	It("gives the GPUs back to the old version if the new one cannot start", Slow, func(ctx context.Context) {
		const spec = "gpuResources: {count: 8}, image: "
		service := run(ctx, spec+"one")
		queueJob(ctx, 8)
		stuck := "{metadata: {annotations: {" + sandbox.StuckAnnotation + ": ImagePullBackOff}}}"
		SubmitService(ctx, spec+"typo, deployment: {spec: {template: "+stuck+"}}")
		Eventually(ctx, Latest(ctx, service)).WithTimeout(2 * time.Minute).
			Should(BeIn(kaiwo.StateRunning, "EditWaiting", "failed to start"))
		Expect(onGPUs(ctx)).To(ConsistOf(haveImage("one")))

		SubmitService(ctx, spec+"two")
		awaitPods(ctx, service, 1, haveImage("two"))
		expectJobStillWaits(ctx)
	})

	It("reverts an edit of the RayService", func(ctx context.Context) {
		service := run(ctx, ray+"gpuResources: {count: 1}")
		Kubectl(ctx, "patch", "rayservice", "serve", "--type=merge", "-p", `{"spec": {"serveConfigV2": "applications: [{name: two}]"}}`)
		Eventually(ctx, EventsOf(ctx, service)).Should(ContainElement(ContainSubstring("has put spec.serveConfigV2 back")))
		Expect(Kubectl(ctx, "get", "rayservice", "serve", "-o", "jsonpath={.spec.serveConfigV2}")).To(ContainSubstring("name: one"))
	})

	It("reverts edits of the Deployment, and says what to edit instead", func(ctx context.Context) {
		const spec = "gpuResources: {count: 1}, image: "
		service := run(ctx, spec+"one")
		SubmitService(ctx, spec+"two")
		awaitPods(ctx, service, 1, haveImage("two"))
		deployment := func() string {
			return Kubectl(ctx, "get", "deployment", "serve", "-o", "jsonpath={.spec.replicas} {.spec.template.spec}")
		}
		before := deployment()

		for _, edit := range []struct {
			args  []string
			event string
		}{
			{[]string{"rollout", "undo", "deployment/serve"}, "was rolled back"},
			{[]string{"scale", "deployment/serve", "--replicas=3"}, "kubectl scale kaiwoservice/serve"},
			{[]string{"set", "env", "deployment/serve", "A=b"}, "spec.template.spec back. Edit kaiwoservice/serve"},
		} {
			Kubectl(ctx, edit.args...)
			Eventually(ctx, EventsOf(ctx, service)).Should(ContainElement(ContainSubstring(edit.event)))
			Eventually(deployment).Should(Equal(before))
			awaitPods(ctx, service, 1, haveImage("two"))
		}
	})
})
