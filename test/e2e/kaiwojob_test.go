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
)

var _ = Describe("A KaiwoJob", func() {
	Describe("on a fleet of several sorts", Ordered, ContinueOnFailure, func() {
		BeforeAll(func(ctx context.Context) {
			addNodes(ctx, fleet.MI300X("mi300x-a").Label("zone", "a").Node(), fleet.MI300X("mi300x-b").Label("zone", "b").Node(),
				fleet.MI300A("mi300a").Label("zone", "b").Node(), fleet.MI300XCPX("split").Label("zone", "b").Node(), fleet.CPU("cpu").Node())
		})

		const zoneB = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: zone, operator: In, values: [b]}]}, {matchExpressions: [{key: zone, operator: In, values: [c]}]}]}}}"
		DescribeTable("runs to completion on the right devices", func(ctx context.Context, spec, node string, gpus int, waste string) {
			job := submitJob(ctx, fmt.Sprint("job-", CurrentSpecReport().LineNumber()), spec)
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			Expect(podsOf(ctx, job)).To(ConsistOf(runOn(node, gpus)))
			if gpus > 0 {
				Expect(job.Status.GPU).To(And(HaveField("Count", BeEquivalentTo(gpus)), HaveField("Waste", waste)))
			}
			endPods(ctx, job, "0")
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateComplete, "Complete"))
			Expect(job.Status.CompletionTime.Time).To(BeTemporally(">=", job.Status.StartTime.Time))
			Eventually(ctx, eventsOf(ctx, job)).Should(ContainElements(HavePrefix("Running: "), HavePrefix("Complete: ")))
		},
			Entry("a count, over one in resources", "gpuResources: {count: 4}, resources: {limits: {amd.com/gpu: 1}}", "mi300", 4, "0Gi"),
			Entry("a model and vendor", `gpuResources: {count: 1, models: ["mi300x"], vendor: amd}`, "mi300x", 1, "0Gi"),
			Entry("one partition", "gpuResources: {partitioned: true}", "split", 1, "0Gi"),
			Entry("a whole GPU, though a partition would do", "gpuResources: {totalVram: 24Gi}", "mi300a", 1, "104Gi"),
			Entry("230Gi with the least waste", "gpuResources: {totalVram: 230Gi}", "mi300a", 2, "26Gi"),
			Entry("a count beside vRAM", "gpuResources: {count: 4, totalVram: 100Gi}", "mi300a", 4, "412Gi"),
			Entry("a sidecar and an init container",
				"gpuResources: {count: 4}, job: {spec: {template: {spec: {initContainers: [{name: fetch}], containers: [{name: train}, {name: logs}]}}}}", "mi300", 4, "0Gi"),
			Entry("its own affinity and ours", "gpuResources: {models: [mi300x]}, job: {spec: {template: {spec: {"+zoneB+"}}}}", "mi300x-b", 1, "0Gi"),
			Entry("no GPUs", "entrypoint: date", "cpu", 0, ""),
		)

		DescribeTable("is denied when malformed", func(ctx context.Context, spec, want string) {
			Expect(tryApply(ctx, kaiwoManifest("KaiwoJob", "bad", spec))).To(MatchError(MatchRegexp(want)))
		},
			Entry(nil, "gpuResources: {totalVram: 80}", "spec.gpuResources.totalVram.*did you mean 80Gi"),
			Entry(nil, "gpuResources: {count: -1}", "spec.gpuResources.count"),
			Entry(nil, "gpuResources: {vram: 80Gi}", `unknown field "spec.gpuResources.vram"`),
			Entry(nil, "replicas: 2", "spec.replicas.*parallelism"),
			Entry(nil, "job: {spec: {paralelism: 2}}", `spec.job.*unknown field "spec.paralelism"`),
		)
	})

	It("takes four devices for 230Gi on real MI250X labels", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("mi300x").Node(), fleet.MI250X("mi250x").Node())
		job := submitJob(ctx, "train", "gpuResources: {totalVram: 230Gi}")
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Expect(podsOf(ctx, job)).To(ConsistOf(runOn("mi250x", 4)))
	})

	It("runs without GPUs on a cluster of GPU nodes alone, unless the settings forbid that", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300XCPX("split").Node())
		Expect(podsOf(ctx, runJob(ctx, "first", "entrypoint: date"))).To(ConsistOf(runOn("split", 0)))

		Expect(box.StartOperator(ctx, "cpuSpillOver: false")).To(Succeed())
		Eventually(func() string { return kubectl(ctx, "get", "resourceflavors", "-o", "jsonpath={..nodeTaints[*].key}") }).Should(ContainSubstring(keys.TaintGPU))
		Eventually(ctx, latest(ctx, submitJob(ctx, "second", "entrypoint: date"))).Should(beIn(kaiwo.StateError, "NodesExcluded", keys.TaintGPU))
	})

	It("waits for its own kind of device, and never takes the other", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XOneCardCPX("split").Node())
		for _, request := range []string{"count: 8", "count: 8, partitioned: true"} {
			first := submitJob(ctx, "first", "gpuResources: {"+request+"}")
			Eventually(ctx, latest(ctx, first)).Should(beRunning())
			second := submitJob(ctx, "second", "gpuResources: {"+request+"}")
			Eventually(ctx, latest(ctx, second)).Should(beIn(kaiwo.StatePending, "QuotaInUse", "amd.com/gpu"))
			Consistently(ctx, latest(ctx, second)).Should(beIn(kaiwo.StatePending, "QuotaInUse"))

			node := podsOf(ctx, first)[0].Spec.NodeName
			kubectl(ctx, "delete", "kaiwojob", "first", "--cascade=foreground")
			Eventually(ctx, latest(ctx, second)).Should(beRunning())
			Expect(podsOf(ctx, second)).To(ConsistOf(runOn(node, 8)))
			kubectl(ctx, "delete", "kaiwojob", "second", "--cascade=foreground")
		}
	})

	It("is an ERROR at 5 × 6 GPUs on 4 × 8, and starts when a fifth node joins", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("n1").Node(), fleet.MI300X("n2").Node(), fleet.MI300X("n3").Node(), fleet.MI300X("n4").Node())
		const why = "5 replicas of 6 GPUs need 5 nodes"
		Expect(applyYAML(ctx, kaiwoManifest("KaiwoJob", "gang", "gpuResources: {count: 6}, job: {spec: {parallelism: 5}}"))).To(ContainSubstring(why))
		job := &kaiwo.KaiwoJob{ObjectMeta: named("gang")}
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateError, "TooFewNodes", why, "At most 4 replicas fit."))
		Expect(meta.IsStatusConditionFalse(job.Status.Conditions, kaiwo.ConditionSchedulable)).To(BeTrue())

		addNodes(ctx, fleet.MI300X("n5").Node())
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Expect(podsOf(ctx, job)).To(And(HaveLen(5), HaveEach(runOn("n", 6))))

		By("staying schedulable, once admitted, when an admin taints one of its nodes")
		kubectl(ctx, "taint", "node", "n5", "team=other:NoSchedule")
		Consistently(ctx, latest(ctx, job)).Should(beRunning())
	})

	It("is solved over the nodes that an admin's queue can reach", func(ctx context.Context) {
		addNodes(ctx, fleet.MI300X("big").Label("shelf", "big").Node(), fleet.MI325X("huge").Label("room", "huge").Node(), fleet.MI300A("outside").Node())
		applyYAML(ctx, `# YAML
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
    - {name: big, resources: &quota [{name: cpu, nominalQuota: 99}, {name: memory, nominalQuota: 1Ti}, {name: amd.com/gpu, nominalQuota: 4}]}
    - {name: huge, resources: *quota}
`)
		By("winning on the flavor that Kueue would try second, and that lacks our labels")
		job := submitJob(ctx, "train", "clusterQueue: team, gpuResources: {totalVram: 230Gi}")
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Expect(podsOf(ctx, job)).To(ConsistOf(runOn("huge", 1)))

		Eventually(ctx, latest(ctx, submitJob(ctx, "greedy", "clusterQueue: team, gpuResources: {count: 8}"))).Should(beIn(kaiwo.StateError, "QuotaTooSmall", "at most 4"))
		Eventually(ctx, latest(ctx, submitJob(ctx, "astray", "clusterQueue: team, gpuResources: {models: [mi300a]}"))).Should(beIn(kaiwo.StateError, "NotInQueue"))
	})

	Describe("and its child", func() {
		BeforeEach(func(ctx context.Context) { addNodes(ctx, fleet.MI300X("node").Node()) })

		childIsGone := func(ctx context.Context) func() bool {
			return func() bool {
				return apierrors.IsNotFound(k8s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "train"}, &batchv1.Job{}))
			}
		}

		It("says which container failed", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			endPods(ctx, job, "1")
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateFailed, "BackoffLimitExceeded", "Container workload", "code 1"))
		})

		It("keeps the result of a child that is cleaned up at once", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1, job: {spec: {ttlSecondsAfterFinished: 0}}")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			endPods(ctx, job, "0")
			Eventually(ctx, childIsGone(ctx)).Should(BeTrue())
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateComplete, "Complete"))
			Consistently(ctx, childIsGone(ctx)).Should(BeTrue())
		})

		It("does not run again if its child vanished while the operator was down", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1, job: {spec: {ttlSecondsAfterFinished: 0}}")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			Expect(box.StopOperator(ctx)).To(Succeed())
			endPods(ctx, job, "0")
			Eventually(ctx, childIsGone(ctx)).Should(BeTrue())
			Expect(box.StartOperator(ctx, "")).To(Succeed())
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateFailed, "ChildLost"))
			Expect(childIsGone(ctx)()).To(BeTrue())
		})

		It("makes an unfinished child again when someone deletes it", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			first := job.Status.Child.UID
			kubectl(ctx, "delete", "job", "train")
			Eventually(ctx, latest(ctx, job)).Should(And(beRunning(), HaveField("Status.Child.UID", Not(Equal(first)))))
		})

		It("does not run beside pods that were orphaned", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			kubectl(ctx, "delete", "job", "train", "--cascade=orphan")
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateFailed, "ChildLost", "left to run"))
			Expect(podsOf(ctx, job)).To(HaveLen(1))
		})

		It("follows a change of its queue label while it waits", func(ctx context.Context) {
			applyYAML(ctx, "# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: held}, spec: {clusterQueue: kaiwo, stopPolicy: Hold}}")
			job := &kaiwo.KaiwoJob{ObjectMeta: named("train")}
			job.Labels = map[string]string{keys.KueueQueue: "held"}
			Expect(k8s.Create(ctx, job)).To(Succeed())
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "QueueStopped"))
			kubectl(ctx, "label", "kaiwojob", "train", "--overwrite", keys.KueueQueue+"=kaiwo")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
		})

		It("does not inherit the quota of an earlier job of its name", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1")
			for range 3 {
				Eventually(ctx, latest(ctx, job)).Should(beRunning())
				Expect(k8s.Delete(ctx, job)).To(Succeed())
				job = &kaiwo.KaiwoJob{ObjectMeta: named("train"), Spec: job.Spec}
				Expect(k8s.Create(ctx, job)).To(Succeed())
			}
			Eventually(ctx, latest(ctx, job)).Should(And(beRunning(), HaveField("Status.Moves", BeZero())))
			Expect(kubectl(ctx, "get", "workloads", "-o", "jsonpath={..ownerReferences[*].uid}")).To(BeEquivalentTo(job.Status.Child.UID))
		})

		It("leaves a stranger's Job of the same name alone", func(ctx context.Context) {
			kubectl(ctx, "create", "job", "train", "--image", "theirs")
			job := submitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateError, "NameTaken"))
			Expect(latest(ctx, &batchv1.Job{ObjectMeta: named("train")})()).To(And(
				HaveField("OwnerReferences", BeEmpty()), HaveField("Spec.Template.Spec.Containers", ConsistOf(HaveField("Image", "theirs")))))

			kubectl(ctx, "delete", "job", "train")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
		})

		It("passes on why the API server rejects the child", func(ctx context.Context) {
			job := submitJob(ctx, "train", "job: {spec: {template: {spec: {containers: [{name: Not_A_Name}]}}}}")
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateError, "ChildRejected", "Not_A_Name"))
		})

		It("takes an edit while it waits, and refuses one once it has started", func(ctx context.Context) {
			Eventually(ctx, latest(ctx, submitJob(ctx, "hog", "gpus: 6"))).Should(beRunning())
			job := submitJob(ctx, "train", "gpus: 4")
			Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "QuotaInUse"))

			submitJob(ctx, "train", "gpus: 2")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			Expect(podsOf(ctx, job)).To(ConsistOf(runOn("node", 2)))

			Expect(tryApply(ctx, kaiwoManifest("KaiwoJob", "train", "gpus: 1"))).To(MatchError(ContainSubstring("has started")))
			submitJob(ctx, "train", "gpus: 2, version: two")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
		})

		It("survives the eviction of its pod", func(ctx context.Context) {
			job := submitJob(ctx, "train", "gpus: 1")
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
			evicted := podsOf(ctx, job)[0]
			Expect(k8s.SubResource("eviction").Create(ctx, &evicted, &policyv1.Eviction{})).To(Succeed())
			Eventually(ctx, podsOf).WithArguments(job).Should(ConsistOf(And(runOn("node", 1), HaveField("UID", Not(Equal(evicted.UID))))))
			Eventually(ctx, latest(ctx, job)).Should(beRunning())
		})
	})
})
