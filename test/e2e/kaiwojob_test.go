package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

var _ = Describe("A KaiwoJob", func() {
	Describe("on a fleet of several GPU models", Ordered, ContinueOnFailure, func() {
		BeforeAll(func(ctx context.Context) {
			AddNodes(ctx, fleet.MI300X("mi300x-a").Label("zone", "a").Node(), fleet.MI300X("mi300x-b").Label("zone", "b").Node(),
				fleet.MI300A("mi300a").Label("zone", "b").Node(),
				fleet.MI300XCPX("split").Label("zone", "b").Node(), fleet.CPU("cpu").Node())
		})

		const zoneB = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: zone, operator: In, values: [b]}]}, " +
			"{matchExpressions: [{key: zone, operator: In, values: [c]}]}]}}}"
		DescribeTable("runs to completion on the right devices", func(ctx context.Context, spec, node string, gpus int, waste string) {
			job := SubmitJob(ctx, fmt.Sprint("job-", CurrentSpecReport().LineNumber()), spec)
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn(node, gpus)))
			if gpus > 0 {
				Expect(job.Status.GPU).To(And(HaveField("Count", BeEquivalentTo(gpus)), HaveField("Waste", waste)))
			}
			EndPods(ctx, job, "0")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))
			Expect(job.Status.CompletionTime.Time).To(BeTemporally(">=", job.Status.StartTime.Time))
			Eventually(ctx, EventsOf(ctx, job)).Should(ContainElements(HavePrefix("Running: "), HavePrefix("Complete: ")))
		},
			Entry("a count, over one in resources", "gpuResources: {count: 4}, resources: {limits: {amd.com/gpu: 1}}", "mi300", 4, "0Gi"),
			Entry("a model and vendor", `gpuResources: {count: 1, models: ["mi300x"], vendor: amd}`, "mi300x", 1, "0Gi"),
			Entry("one partition", "gpuResources: {partitioned: true}", "split", 1, "0Gi"),
			Entry("a whole GPU, though a partition would do", "gpuResources: {totalVram: 24Gi}", "mi300a", 1, "104Gi"),
			Entry("230Gi with the least waste", "gpuResources: {totalVram: 230Gi}", "mi300a", 2, "26Gi"),
			Entry("a count beside vRAM", "gpuResources: {count: 4, totalVram: 100Gi}", "mi300a", 4, "412Gi"),
			Entry("a sidecar and an init container",
				"gpuResources: {count: 4}, job: {spec: {template: {spec: {initContainers: [{name: fetch}], "+
					"containers: [{name: train}, {name: logs}]}}}}", "mi300", 4, "0Gi"),
			Entry("its own affinity and ours",
				"gpuResources: {models: [mi300x]}, job: {spec: {template: {spec: {"+zoneB+"}}}}", "mi300x-b", 1, "0Gi"),
			Entry("no GPUs", "entrypoint: date", "cpu", 0, ""),
		)

		DescribeTable("is denied when malformed", func(ctx context.Context, spec, want string) {
			Expect(TryApply(ctx, KaiwoManifest("KaiwoJob", "bad", spec))).To(MatchError(MatchRegexp(want)))
		},
			Entry(nil, "gpuResources: {totalVram: 80}", "spec.gpuResources.totalVram.*did you mean 80Gi"),
			Entry(nil, "gpuResources: {count: -1}", "spec.gpuResources.count"),
			Entry(nil, "gpuResources: {vram: 80Gi}", `unknown field "spec.gpuResources.vram"`),
			Entry(nil, "replicas: 2", "spec.replicas.*parallelism"),
			Entry(nil, "job: {spec: {paralelism: 2}}", `spec.job.*unknown field "spec.paralelism"`),
		)
	})

	It("takes four devices for 230Gi on real MI250X labels", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("mi300x").Node(), fleet.MI250X("mi250x").Node())
		job := SubmitJob(ctx, "train", "gpuResources: {totalVram: 230Gi}")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("mi250x", 4)))
	})

	It("runs without GPUs on a cluster of GPU nodes alone, unless the settings forbid that", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300XCPX("split").Node())
		Expect(PodsOf(ctx, RunJob(ctx, "first", "entrypoint: date"))).To(ConsistOf(RunOn("split", 0)))

		Expect(Box.StartOperator(ctx, "cpuSpillOver: false")).To(Succeed())
		Eventually(func() string {
			return Kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={..nodeTaints[*].key}")
		}).Should(ContainSubstring(keys.TaintGPU))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "second", "entrypoint: date"))).
			Should(BeIn(kaiwo.StateError, "NodesExcluded", keys.TaintGPU))
	})

	It("waits for its own kind of device, and never takes the other", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XOneCardCPX("split").Node())
		for _, request := range []string{"count: 8", "count: 8, partitioned: true"} {
			first := SubmitJob(ctx, "first", "gpuResources: {"+request+"}")
			Eventually(ctx, Latest(ctx, first)).Should(BeRunning())
			second := SubmitJob(ctx, "second", "gpuResources: {"+request+"}")
			Eventually(ctx, Latest(ctx, second)).Should(BeIn(kaiwo.StatePending, "QuotaInUse", "amd.com/gpu"))
			Consistently(ctx, Latest(ctx, second)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))

			node := PodsOf(ctx, first)[0].Spec.NodeName
			Kubectl(ctx, "delete", "kaiwojob", "first", "--cascade=foreground")
			Eventually(ctx, Latest(ctx, second)).Should(BeRunning())
			Expect(PodsOf(ctx, second)).To(ConsistOf(RunOn(node, 8)))
			Kubectl(ctx, "delete", "kaiwojob", "second", "--cascade=foreground")
		}
	})

	It("is an ERROR at 5 × 6 GPUs on 4 × 8, and starts when a fifth node joins", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("n1").Node(), fleet.MI300X("n2").Node(), fleet.MI300X("n3").Node(), fleet.MI300X("n4").Node())
		const why = "5 replicas of 6 GPUs need 5 nodes"
		Expect(ApplyYAML(ctx, KaiwoManifest("KaiwoJob", "gang", "gpuResources: {count: 6}, job: {spec: {parallelism: 5}}"))).
			To(ContainSubstring(why))
		job := &kaiwo.KaiwoJob{ObjectMeta: Named("gang")}
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "TooFewNodes", why, "At most 4 replicas fit."))
		Expect(meta.IsStatusConditionFalse(job.Status.Conditions, kaiwo.ConditionSchedulable)).To(BeTrue())

		AddNodes(ctx, fleet.MI300X("n5").Node())
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(PodsOf(ctx, job)).To(And(HaveLen(5), HaveEach(RunOn("n", 6))))

		By("staying schedulable, once admitted, when an admin taints one of its nodes")
		Kubectl(ctx, "taint", "node", "n5", "team=other:NoSchedule")
		Consistently(ctx, Latest(ctx, job)).Should(BeRunning())
	})

	It("is solved over the nodes that an admin's queue can reach", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("big").Label("shelf", "big").Node(),
			fleet.MI325X("huge").Label("room", "huge").Node(), fleet.MI300A("outside").Node())
		ApplyYAML(ctx, `# YAML
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: big}, spec: {nodeLabels: {shelf: big}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: huge}, spec: {nodeLabels: {room: huge}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, amd.com/gpu]
    flavors:
    - {name: big, resources: &quota [{name: cpu, nominalQuota: 99},
      {name: memory, nominalQuota: 1Ti}, {name: amd.com/gpu, nominalQuota: 4}]}
    - {name: huge, resources: *quota}
`)
		By("winning on the flavor that Kueue would try second, and that lacks our labels")
		job := SubmitJob(ctx, "train", "clusterQueue: team, gpuResources: {totalVram: 230Gi}")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("huge", 1)))

		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "greedy", "clusterQueue: team, gpuResources: {count: 8}"))).
			Should(BeIn(kaiwo.StateError, "QuotaTooSmall", "at most 4"))
		Eventually(ctx, Latest(ctx, SubmitJob(ctx, "astray", "clusterQueue: team, gpuResources: {models: [mi300a]}"))).
			Should(BeIn(kaiwo.StateError, "NotInQueue"))
	})

	Describe("and its child", func() {
		BeforeEach(func(ctx context.Context) { AddNodes(ctx, fleet.MI300X("node").Node()) })

		childIsGone := func(ctx context.Context) func() bool {
			return func() bool {
				return apierrors.IsNotFound(K8s.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: "train"}, &batchv1.Job{}))
			}
		}

		It("says which container failed", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			EndPods(ctx, job, "1")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateFailed, "BackoffLimitExceeded", "Container workload", "code 1"))
		})

		It("keeps the result of a child that is cleaned up at once", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1, job: {spec: {ttlSecondsAfterFinished: 0}}")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			EndPods(ctx, job, "0")
			Eventually(ctx, childIsGone(ctx)).Should(BeTrue())
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateComplete, "Complete"))
			Consistently(ctx, childIsGone(ctx)).Should(BeTrue())
		})

		It("does not run again if its child vanished while the operator was down", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1, job: {spec: {ttlSecondsAfterFinished: 0}}")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			Expect(Box.StopOperator(ctx)).To(Succeed())
			EndPods(ctx, job, "0")
			Eventually(ctx, childIsGone(ctx)).Should(BeTrue())
			Expect(Box.StartOperator(ctx, "")).To(Succeed())
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateFailed, "ChildLost"))
			Expect(childIsGone(ctx)()).To(BeTrue())
		})

		It("makes an unfinished child again when someone deletes it", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			first := job.Status.Child.UID
			Kubectl(ctx, "delete", "job", "train")
			Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Child.UID", Not(Equal(first)))))
		})

		It("does not run beside pods that were orphaned", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			Kubectl(ctx, "delete", "job", "train", "--cascade=orphan")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateFailed, "ChildLost", "left to run"))
			Expect(PodsOf(ctx, job)).To(HaveLen(1))
		})

		It("follows a change of its queue label while it waits", func(ctx context.Context) {
			ApplyYAML(ctx,
				"# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, "+
					"metadata: {name: held}, spec: {clusterQueue: kaiwo, stopPolicy: Hold}}")
			job := &kaiwo.KaiwoJob{ObjectMeta: Named("train")}
			job.Labels = map[string]string{keys.KueueQueue: "held"}
			Expect(K8s.Create(ctx, job)).To(Succeed())
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QueueStopped"))
			Kubectl(ctx, "label", "kaiwojob", "train", "--overwrite", keys.KueueQueue+"=kaiwo")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		})

		It("does not inherit the quota of an earlier job of its name", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1")
			for range 3 {
				Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
				Expect(K8s.Delete(ctx, job)).To(Succeed())
				job = &kaiwo.KaiwoJob{ObjectMeta: Named("train"), Spec: job.Spec}
				Expect(K8s.Create(ctx, job)).To(Succeed())
			}
			Eventually(ctx, Latest(ctx, job)).Should(And(BeRunning(), HaveField("Status.Moves", BeZero())))
			Expect(Kubectl(ctx, "get", "workloads", "-o", "jsonpath={..ownerReferences[*].uid}")).To(BeEquivalentTo(job.Status.Child.UID))
		})

		It("leaves someone else's Job of the same name alone", func(ctx context.Context) {
			Kubectl(ctx, "create", "job", "train", "--image", "theirs")
			job := SubmitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "NameTaken"))
			Expect(Latest(ctx, &batchv1.Job{ObjectMeta: Named("train")})()).To(And(
				HaveField("OwnerReferences", BeEmpty()),
				HaveField("Spec.Template.Spec.Containers", ConsistOf(HaveField("Image", "theirs")))))

			Kubectl(ctx, "delete", "job", "train")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		})

		It("passes on why the API server rejects the child", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "job: {spec: {template: {spec: {containers: [{name: Not_A_Name}]}}}}")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "ChildRejected", "Not_A_Name"))
		})

		It("takes an edit while it waits, and refuses one once it has started", func(ctx context.Context) {
			Eventually(ctx, Latest(ctx, SubmitJob(ctx, "hog", "gpus: 6"))).Should(BeRunning())
			job := SubmitJob(ctx, "train", "gpus: 4")
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StatePending, "QuotaInUse"))

			SubmitJob(ctx, "train", "gpus: 2")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			Expect(PodsOf(ctx, job)).To(ConsistOf(RunOn("node", 2)))

			Expect(TryApply(ctx, KaiwoManifest("KaiwoJob", "train", "gpus: 1"))).To(MatchError(ContainSubstring("has started")))
			SubmitJob(ctx, "train", "gpus: 2, version: two")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		})

		It("survives the eviction of its pod", func(ctx context.Context) {
			job := SubmitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
			evicted := PodsOf(ctx, job)[0]
			Expect(K8s.SubResource("eviction").Create(ctx, &evicted, &policyv1.Eviction{})).To(Succeed())
			Eventually(ctx, PodsOf).WithArguments(job).Should(ConsistOf(And(RunOn("node", 1), HaveField("UID", Not(Equal(evicted.UID))))))
			Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
		})
	})
})
