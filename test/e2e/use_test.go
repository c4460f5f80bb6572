package e2e

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("What a workload got", DependsOnKueue, func() {
	const byUrgent = "It was preempted by KaiwoJob urgent in ClusterQueue kaiwo, which outranks it in that queue."
	BeforeEach(func(ctx context.Context) {
		ApplyYAML(ctx, KueueManifest("WorkloadPriorityClass", "high", "value: 2"))
	})

	It("is in a job's status: the flavor, what preempted it, and its time without the wait", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300A("small").Node(), fleet.MI300X("large").Node())
		RunJob(ctx, "hog", "priorityClass: high, gpuResources: {count: 8, models: [mi300a]}")
		job := RunJob(ctx, "train", "gpuResources: {count: 8}")
		got := And(HaveField("Flavor", "mi300x-8x192gi-128c-1536gi"), HaveField("VRAMPerGPU", "192Gi"))
		Eventually(ctx, Latest(ctx, job)).Should(HaveField("Status.GPU", got))
		Consistently(ctx, Latest(ctx, job)).Should(BeRunning())

		urgent := RunJob(ctx, "urgent", "gpus: 8, priorityClass: high")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeIn(kaiwo.StatePending, "Preempted", byUrgent), HaveField("Status.Holding", BeNil())))
		const waited = 4
		Consistently(ctx, Latest(ctx, job), waited*time.Second).Should(HaveField("Status.GPUSeconds", job.Status.GPUSeconds))
		EndPods(ctx, urgent, "0")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		admittedAt := job.Status.Holding.AdmittedAt
		EndPods(ctx, job, "0")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))

		var workloads kueue.WorkloadList
		Expect(K8s.List(ctx, &workloads, client.InNamespace(Namespace))).To(Succeed())
		var own []kueue.Workload
		Expect(workloads.Items).To(ContainElement(HaveField("Name", HavePrefix("job-train-")), &own))
		status := job.Status
		held := int64(*own[0].Status.AccumulatedPastExecutionTimeSeconds) + status.CompletionTime.Unix() - admittedAt.Unix()
		Expect(status.GPUSeconds).To(Equal(8 * held))
		Expect(status.Duration).To(And(BeNumerically(">=", 2), BeNumerically("<=", held),
			BeNumerically("<=", status.CompletionTime.Unix()-status.StartTime.Unix()-waited)))
		Expect(status.GPU).To(got)
	})

	It("is in a service's status, although Kueue deletes its preempted pod", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("node").Node())
		service := SubmitService(ctx, "replicas: 2, gpuResources: {count: 4}")
		Eventually(ctx, Latest(ctx, service)).Should(And(BeRunning(), HaveField("Status.Holding.MilliGPUs", int64(8000))))
		RunJob(ctx, "urgent", "gpus: 4, priorityClass: high")
		Eventually(ctx, Latest(ctx, service)).Should(And(BeIn(kaiwo.StateRunning, "Preempted", byUrgent),
			HaveField("Status.Holding.MilliGPUs", int64(4000)), HaveField("Status.GPU.Model", "mi300x")))
	})
})
