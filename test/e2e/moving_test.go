package e2e

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Work that several pools fit", DependsOnKueue, func() {
	BeforeEach(func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("mi300x").Node(), fleet.MI300A("mi300a").Node(), fleet.MI325X("mi325x").Node())
	})

	asking := func(name, vram string) *kaiwo.KaiwoJob {
		job := &kaiwo.KaiwoJob{ObjectMeta: Named(name)}
		job.Spec.GPUResources = &kaiwo.GPUResources{TotalVRAM: new(intstr.FromString(vram))}
		return job
	}
	fill := func(ctx context.Context) {
		GinkgoHelper()
		for _, model := range []string{"mi300x", "mi300a", "mi325x"} {
			RunJob(ctx, model, fmt.Sprintf("gpuResources: {count: 8, models: [%s]}", model))
		}
	}

	It("takes the pool that frees first, as a job or a service, with the child that it has", func(ctx context.Context) {
		fill(ctx)
		job, service := SubmitJob(ctx, "train", "gpuResources: {totalVram: 128Gi}"), SubmitService(ctx, "gpuResources: {totalVram: 128Gi}")
		for _, workload := range []client.Object{job, service} {
			Eventually(ctx, Latest(ctx, workload)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		}
		child := job.Status.Child.UID
		Kubectl(ctx, "delete", "kaiwojob", "mi300x")
		for _, workload := range []client.Object{job, service} {
			Eventually(ctx, Latest(ctx, workload)).Should(And(BeRunning(), HaveField("Status.Moves", BeZero())))
			Expect(PodsOf(ctx, workload)).To(ConsistOf(RunOn("mi300x", 1)))
		}
		Expect(job.Status.Child.UID).To(Equal(child))
	})

	It("moves to the pool that frees under StrictFIFO, where Kueue would try no standby", func(ctx context.Context) {
		strategy := func(ctx context.Context, name kueue.QueueingStrategy) {
			patch := fmt.Sprintf(`{"spec": {"queueingStrategy": %q}}`, name)
			Kubectl(ctx, "patch", "clusterqueue", DefaultQueue, "--type=merge", "-p", patch)
		}
		strategy(ctx, kueue.StrictFIFO)
		DeferCleanup(strategy, kueue.BestEffortFIFO)
		fill(ctx)
		job := SubmitJob(ctx, "train", "gpuResources: {totalVram: 1000Gi}")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse", "mi325x"))
		Kubectl(ctx, "delete", "kaiwojob", "mi300x")
		Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Moves", int32(1))))
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("mi300x", 6)))
		Eventually(ctx, EventsOf(ctx, job)).Should(ContainElement(MatchRegexp("^Moved: .*256Gi.* to .*192Gi")))
	})

	It("waits for one pool only under LeastWaste", func(ctx context.Context) {
		Expect(Box.StartOperator(ctx, "vramPolicy: LeastWaste")).To(Succeed())
		RunJob(ctx, "hog", "gpuResources: {count: 8, models: [mi300a]}")
		job := SubmitJob(ctx, "train", "gpuResources: {totalVram: 128Gi}")
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse", "mi300a"))
		Consistently(ctx, Latest(ctx, job)).Should(And(BeIn(kaiwo.StatePending, "QuotaInUse"), HaveField("Status.Moves", BeZero())))
	})

	It("keeps three pools busy through a burst of 60 jobs, and runs each once", func(ctx context.Context) {
		const jobs, perWave = 60, 24
		for i := range jobs {
			Expect(K8s.Create(ctx, asking(fmt.Sprint("job-", i), "120Gi"))).To(Succeed())
		}
		pods := func(phase corev1.PodPhase) (names []string) {
			for _, pod := range LivePods(ctx, nil) {
				if pod.Status.Phase == phase {
					names = append(names, pod.Name)
				}
			}
			return names
		}
		// Ending those of one node at a time frees pools that are not the waiting jobs' best.
		for done, turn := 0, 0; done < jobs; turn++ {
			Eventually(pods).WithArguments(corev1.PodRunning).Should(HaveLen(min(perWave, jobs-done)), "a GPU is idle while a job waits")
			node := []string{"mi325x", "mi300x", "mi300a"}[turn%3]
			EndPodsWith(ctx, "0", client.MatchingFields{"status.phase": string(corev1.PodRunning), "spec.nodeName": node})
			done = len(
				strings.Fields(Kubectl(ctx, "get", "pods", "-o", `jsonpath={..metadata.annotations.sandbox\.kaiwo\.silogen\.ai/exit}`)))
			Eventually(pods).WithArguments(corev1.PodSucceeded).Should(HaveLen(done))
		}

		var list kaiwo.KaiwoJobList
		Eventually(func() ([]kaiwo.KaiwoJob, error) {
			err := K8s.List(ctx, &list, client.InNamespace(Namespace))
			return list.Items, err
		}).Should(HaveEach(And(HaveField("Status.Status", kaiwo.StateComplete), HaveField("Status.Moves", BeZero()))))
		Eventually(ctx, PodsEverMade).Should(And(HaveLen(jobs), HaveEach(1)))
	})

	It("runs a job once when its own pool and another free up together", func(ctx context.Context) {
		for round := range 4 {
			fill(ctx)
			for i := range 8 {
				Expect(K8s.Create(ctx, asking(fmt.Sprintf("job-%d-%d", round, i), "250Gi"))).To(Succeed())
			}
			Eventually(func() int { return strings.Count(Kubectl(ctx, "get", "kaiwojobs"), "QuotaInUse") }).Should(Equal(8))
			// The other pool goes first, so that hand-overs are under way when Kueue can admit the jobs where they are.
			Kubectl(ctx, "delete", "kaiwojobs", "mi300x", "mi325x", "mi300a", "--wait=false")
			Eventually(func() int { return strings.Count(Kubectl(ctx, "get", "kaiwojobs"), "RUNNING") }).Should(Equal(8))
			for i := range 8 {
				Eventually(ctx, PodsEverMade).Should(HaveKeyWithValue(fmt.Sprintf("job-%d-%d", round, i), 1))
			}
			Kubectl(ctx, "delete", "kaiwojobs", "--all", "--cascade=foreground")
		}
	})
})
