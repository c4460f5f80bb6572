package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

var _ = Describe("A job that waits", DependsOnKueue, func() {
	const flavor = "mi300x-8x192gi-128c-1536gi"

	BeforeEach(func(ctx context.Context) { AddNodes(ctx, fleet.MI300X("a").Node(), fleet.MI300X("b").Node()) })

	// says checks the status, and that the command line tells the same.
	says := func(ctx context.Context, job *kaiwo.KaiwoJob, state kaiwo.State, reason string, texts ...string) {
		GinkgoHelper()
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(state, reason, texts...))
		output, _ := Box.Kaiwo(ctx, "explain", "--namespace", Namespace, "kaiwojob/"+job.Name).Run()
		Expect(output.Stdout).To(And(ContainSubstring(string(state)), ContainSubstring(reason)))
	}
	on := func(node string) string {
		return fmt.Sprintf("job: {spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: %s}}}}}", node)
	}

	It("tells never fitting, scattered GPUs and quota in use apart", func(ctx context.Context) {
		says(ctx, SubmitJob(ctx, "too-wide", "gpus: 16"), kaiwo.StateError, "TooFewDevices", "must fit one node", "have 8")

		RunJob(ctx, "on-a", "gpus: 4, "+on("a"))
		RunJob(ctx, "on-b", "gpus: 4, "+on("b"))
		wide := SubmitJob(ctx, "wide", "gpus: 8")
		says(ctx, wide, kaiwo.StatePending, "GPUsScattered", flavor)
		Expect(Kubectl(ctx, "get", "clusterqueue", DefaultQueue, "-o", "jsonpath={.status.reservingWorkloads}")).To(Equal("2"))

		RunJob(ctx, "filler", "gpus: 4")
		says(ctx, wide, kaiwo.StatePending, "QuotaInUse", "amd.com/gpu")
	})

	It("names a queue that is missing, then stopped, and a resource that it does not cover", func(ctx context.Context) {
		job := SubmitJob(ctx, "train", "gpus: 1, clusterQueue: team, resources: {requests: {ephemeral-storage: 1Gi}}")
		says(ctx, job, kaiwo.StateError, "QueueNotFound", "no ClusterQueue team", DefaultQueue)

		queue := func(stopPolicy string) string {
			return KueueManifest("ClusterQueue", "team",
				fmt.Sprintf(`spec: {namespaceSelector: {}, stopPolicy: %s, resourceGroups: [{coveredResources: [cpu, memory, amd.com/gpu],
				flavors: [{name: %s, resources: [{name: cpu, nominalQuota: 99}, {name: memory, nominalQuota: 1Ti},
				  {name: amd.com/gpu, nominalQuota: 4}]}]}]}`, stopPolicy, flavor))
		}
		ApplyYAML(ctx, queue("Hold"))
		says(ctx, job, kaiwo.StatePending, "QueueStopped", "Hold")
		ApplyYAML(ctx, queue("None"))
		says(ctx, job, kaiwo.StatePending, "ResourceNotCovered", "ephemeral-storage")
	})

	It("names a pod that does not start, and nodes that are out of service", func(ctx context.Context) {
		stuck := SubmitJob(ctx, "stuck",
			fmt.Sprintf("gpus: 1, job: {spec: {template: {metadata: {annotations: {%s: ImagePullBackOff}}}}}", sandbox.StuckAnnotation))
		says(ctx, stuck, kaiwo.StateStarting, "PodsNotStarting", "ImagePullBackOff")

		Kubectl(ctx, "cordon", "a", "b")
		Eventually(func() string {
			return Kubectl(ctx, "get", "clusterqueue", DefaultQueue, "-o", "jsonpath={..nominalQuota}")
		}).Should(MatchRegexp(`^(0 ?)+$`))
		job := SubmitJob(ctx, "train", "gpus: 1")
		says(ctx, job, kaiwo.StatePending, "NodesUnavailable")
		Kubectl(ctx, "uncordon", "a", "b")
		Eventually(ctx, Latest(ctx, job)).Should(BeRunning())
	})

	It("is preempted by a higher priority, and runs later", func(ctx context.Context) {
		const whole = "gpuResources: {count: 8}, job: {spec: {parallelism: 2}}, priorityClass: "
		ApplyYAML(ctx, KueueManifest("WorkloadPriorityClass", "low", "value: 1"))
		low := RunJob(ctx, "low", whole+"low")
		high := SubmitJob(ctx, "high", whole+"high")
		says(ctx, high, kaiwo.StateError, "PriorityClassNotFound", "has low")

		ApplyYAML(ctx, KueueManifest("WorkloadPriorityClass", "high", "value: 2"))
		Eventually(ctx, Latest(ctx, high)).Should(BeRunning())
		says(ctx, low, kaiwo.StatePending, "Preempted")
		EndPods(ctx, high, "0")
		Eventually(ctx, Latest(ctx, low)).Should(BeRunning())
	})

	It("starts when the fewest jobs that have outlived their duration are ended", func(ctx context.Context) {
		bePreemptable := WithTransform(func(job *kaiwo.KaiwoJob) bool {
			return meta.IsStatusConditionTrue(job.Status.Conditions, kaiwo.ConditionPreemptable)
		}, BeTrue())
		halves := []*kaiwo.KaiwoJob{
			RunJob(ctx, "a1", "gpus: 4, duration: 1s, "+on("a")), RunJob(ctx, "a2", "gpus: 4, duration: 1s, "+on("a")),
		}
		spared, young := RunJob(ctx, "b1", "gpus: 4, duration: 1s, "+on("b")), RunJob(ctx, "b2", "gpus: 4, duration: 1h, "+on("b"))
		for _, job := range append(halves, spared) {
			Eventually(ctx, Latest(ctx, job)).Should(bePreemptable)
		}
		By("leaving them alone while their end would help nobody")
		says(ctx, SubmitJob(ctx, "pinned", "gpus: 8, "+on("b")), kaiwo.StatePending, "QuotaInUse")
		Consistently(ctx, LivePods).WithArguments(client.MatchingLabels{keys.Type: "job"}).Should(HaveLen(4))

		RunJob(ctx, "wide", "gpus: 8")
		for _, job := range halves {
			Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateTerminated, "Yielded"))
		}
		Consistently(ctx, Latest(ctx, spared)).Should(BeRunning())
		Expect(Latest(ctx, young)()).To(And(BeRunning(), Not(bePreemptable)))
	})
})
