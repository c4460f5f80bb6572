package e2e

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("Work that allows partitions", DependsOnKueue, func() {
	const eitherKind = "totalVram: 10Gi, allowPartitions: true"
	got := func(kind kaiwo.DeviceKind, size string) OmegaMatcher {
		return And(BeRunning(), HaveField("Status.GPU", And(HaveField("Kind", kind), HaveField("VRAMPerGPU", size))))
	}
	annotatedJob := func(name, request string) string {
		return fmt.Sprintf("# YAML\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {%s: kaiwo}, "+
			"annotations: {%s: '{%s}'}}, "+
			"spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: x}]}}}}",
			name, keys.KueueQueue, keys.GPUResources, request)
	}

	It("takes a partition, then a whole GPU, and then whichever frees first", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("halves").GPUs(1).Split(2).Node(), fleet.MI300A("whole").GPUs(1).Node())
		const hint = "would waste less with allowPartitions: true, since one partition of 96Gi"
		Expect(Box.Kubectl(ctx, "apply", "--dry-run=server", "-n", Namespace, "-f", "-").
			Stdin(annotatedJob("plain", "totalVram: 10Gi")).Run()).
			To(HaveField("Stderr", ContainSubstring(hint)))
		Expect(Box.Kaiwo(ctx, "explain", "-f", "-").Stdin(KaiwoManifest("KaiwoJob", "plain", "gpuResources: {totalVram: 10Gi}")).Run()).
			To(HaveField("Stdout", MatchRegexp(strings.ReplaceAll(hint, " ", `\s+`))))

		var jobs []*kaiwo.KaiwoJob
		for i, want := range []OmegaMatcher{got(kaiwo.Partitioned, "96Gi"), got(kaiwo.Partitioned, "96Gi"), got(kaiwo.Whole, "128Gi")} {
			jobs = append(jobs, SubmitJob(ctx, fmt.Sprint("job-", i), "gpuResources: {"+eitherKind+"}"))
			Eventually(ctx, Latest(ctx, jobs[i])).Should(want)
		}
		ApplyYAML(ctx, annotatedJob("annotated", eitherKind))
		EndPods(ctx, jobs[2], "0")
		Expect(AwaitPlainPod(ctx, &batchv1.Job{ObjectMeta: Named("annotated")}).Spec.NodeName).To(Equal("whole"))
		last := SubmitJob(ctx, "last", "gpuResources: {"+eitherKind+"}")
		Eventually(ctx, Latest(ctx, last)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))
		EndPods(ctx, jobs[0], "0")
		Eventually(ctx, Latest(ctx, last)).Should(got(kaiwo.Partitioned, "96Gi"))
	})

	It("waits with a standby for whole GPUs whose resource has another name than the slices'", func(ctx context.Context) {
		AddNodes(ctx, fleet.H100Mixed("sliced").Node(), fleet.L40S("whole").Node())
		job := RunJob(ctx, "first", "gpuResources: {vendor: nvidia, totalVram: 9Gi, allowPartitions: true}")
		slice := job.Status.GPU.Resource
		Expect(slice).To(HavePrefix("nvidia.com/mig-"))
		Kubectl(ctx, "cordon", "sliced")
		filler := RunJob(ctx, "filler", "gpuResources: {models: [l40s], count: 2}")
		waiter := SubmitJob(ctx, "waiter", "gpuResources: {vendor: nvidia, totalVram: 9Gi, allowPartitions: true}")
		Eventually(ctx, func() string { return Kubectl(ctx, "get", "workloads", "-l", keys.Standby, "-o", "yaml") }).
			Should(ContainSubstring(`"flavors":["l40s`))
		EndPods(ctx, filler, "0")
		Eventually(ctx, Latest(ctx, waiter)).Should(got(kaiwo.Whole, "45Gi"))
	})

	It("makes a policy split an idle node while it runs on a whole GPU", Slow, func(ctx context.Context) {
		policy, _ := StartAMDPolicy(ctx, 2, AsIs)
		first := SubmitJob(ctx, "first", "gpuResources: {"+eitherKind+"}")
		Eventually(ctx, Latest(ctx, first)).Should(got(kaiwo.Whole, "192Gi"))
		Eventually(ctx, DecisionsOf).WithArguments(policy).WithTimeout(time.Minute).Should(ConsistOf("gpu-1>split:Succeeded"))
		Expect(Latest(ctx, policy)()).
			To(HaveField("Status.Decisions", ConsistOf(HaveField("Message", ContainSubstring("/first runs on larger")))))
		AwaitOperatorIdle(ctx, "flavors")
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "second", "gpuResources: {"+eitherKind+"}"))).Should(got(kaiwo.Partitioned, "24Gi"))
	})
})

var _ = Describe("A PartitioningPolicy on a busy cluster", DependsOnKueue, func() {
	It("keeps new work off a node until it has emptied, evicts nothing, and leaves the other node its quota", Slow,
		func(ctx context.Context) {
			policy, _ := StartAMDPolicy(ctx, 2, AsIs)
			batch := RunJob(ctx, "batch", "gpuResources: {count: 6}")
			Eventually(ctx, Latest(ctx, SubmitService(ctx, "gpuResources: {count: 4}"))).Should(BeRunning())
			pod := PodsOf(ctx, batch)[0]
			small := SubmitJob(ctx, "small", smallJob)
			Eventually(ctx, Latest(ctx, policy)).
				Should(HaveCondition(infra.ConditionReady, metav1.ConditionTrue, "Emptying", pod.Spec.NodeName))
			Eventually(ctx, func() string { return Kubectl(ctx, "get", "node", pod.Spec.NodeName) }).
				Should(ContainSubstring("SchedulingDisabled"))

			RunJob(ctx, "beside-the-service", "gpuResources: {count: 4}")
			late := SubmitJob(ctx, "late", "gpuResources: {count: 2}")
			Eventually(ctx, Latest(ctx, late)).Should(BeIn(kaiwo.StatePending, "NodesUnavailable", "keeps new work off "+pod.Spec.NodeName))
			Expect(PodsOf(ctx, batch)).To(ConsistOf(HaveField("UID", pod.UID)))

			By("giving it back when the demand goes")
			Kubectl(ctx, "delete", "kaiwojob", small.Name)
			Eventually(ctx, Latest(ctx, late)).WithTimeout(time.Minute).Should(BeRunning())

			By("changing it once it is empty")
			small = SubmitJob(ctx, "small-again", smallJob)
			Eventually(ctx, DecisionsOf).WithArguments(policy).Should(HaveLen(2))
			EndPods(ctx, batch, "0")
			EndPods(ctx, late, "0")
			Eventually(ctx, Latest(ctx, small)).WithTimeout(time.Minute).Should(BeRunning())
			Eventually(ctx, DecisionsOf).WithArguments(policy).
				Should(HaveExactElements(pod.Spec.NodeName+">split:Withdrawn", pod.Spec.NodeName+">split:Succeeded"))
		})
})
