package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
)

// test/differential compares the model of Kueue with the real one on bare Workloads. These specs go through real Jobs and StatefulSets,
// the operator and the command line.
var _ = Describe("Work that Kueue would not start", DependsOnKueue, func() {
	workloadReasons := func(ctx context.Context) string {
		return Kubectl(ctx, "get", "workloads", "-o", `jsonpath={..conditions[?(@.type=="QuotaReserved")].reason}`)
	}

	It("ends no overdue job, which yields only to work that Kueue has no room for", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("node").Node())
		By("leaving a StatefulSet's Workload on hold")
		ApplyYAML(ctx, `# YAML
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: idle, labels: {kueue.x-k8s.io/queue-name: kaiwo}}, spec: {
  selector: {matchLabels: {app: idle}},
  template: {metadata: {labels: {app: idle}}, spec: {containers: [{name: main, image: main, resources: {limits: {amd.com/gpu: 8}}}]}}}}`)
		Eventually(ctx, RunningPods).Should(Equal(1))
		Kubectl(ctx, "scale", "statefulset/idle", "--replicas=0")
		Eventually(ctx, workloadReasons).Should(Equal("OnHold"))
		overdue := RunJob(ctx, "overdue", "gpus: 8, duration: 1s")

		By("adding a Job behind a stopped LocalQueue, and one that a LimitRange refuses")
		ApplyYAML(ctx, KueueManifest("LocalQueue", "held", "spec: {clusterQueue: kaiwo, stopPolicy: Hold}"))
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "held", "held", PlainGPUs("8")), "inactive")
		ApplyYAML(ctx, "# YAML\n{apiVersion: v1, kind: LimitRange, metadata: {name: few}, "+
			"spec: {limits: [{type: Pod, max: {amd.com/gpu: 4}}]}}")
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "too-large", DefaultQueue, PlainGPUs("8")), "LimitRange")

		Eventually(ctx, Latest(ctx, overdue)).Should(HaveCondition(kaiwo.ConditionPreemptable, metav1.ConditionTrue, "DurationExceeded"))
		Consistently(ctx, Latest(ctx, overdue)).Should(BeRunning())

		AwaitPlainPod(ctx, SubmitPlainJob(ctx, "ordinary", DefaultQueue, PlainGPUs("4")))
		Eventually(ctx, Latest(ctx, overdue)).Should(BeIn(kaiwo.StateTerminated, "Yielded"))
	})

	It("takes no room from a job that waits", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300A("mi300a").Node(), fleet.MI300X("mi300x").Node())
		RunJob(ctx, "hog", "gpuResources: {count: 8, models: [mi300a]}")
		ApplyYAML(ctx, `# YAML
{apiVersion: batch/v1, kind: Job, spec: {parallelism: 3, completions: 3, template: {spec: {
   restartPolicy: Never, containers: [{name: main, image: main}]}}},
 metadata: {name: gang, labels: {kueue.x-k8s.io/queue-name: kaiwo},
   annotations: {kaiwo.silogen.ai/gpu-resources: "{count: 8, models: [mi300x]}"}}}`)
		Eventually(ctx, workloadReasons).Should(ContainSubstring("Pending"))
		Expect(PodsOf(ctx, RunJob(ctx, "train", "gpuResources: {totalVram: 128Gi}"))).To(ConsistOf(RunOn("mi300x", 1)))
	})

	It("has no place in the line that the command line shows", func(ctx context.Context) {
		AddNodes(ctx, fleet.MI300X("node").Node())
		ApplyYAML(ctx, KueueManifest("WorkloadPriorityClass", "high", "value: 1"))
		RunJob(ctx, "hog", "gpus: 8, priorityClass: high")
		ApplyYAML(ctx, KueueManifest("LocalQueue", "held", "spec: {clusterQueue: kaiwo, stopPolicy: Hold}"))
		AwaitKueueRefusal(ctx, SubmitPlainJob(ctx, "held", "held", PlainGPUs("8")), "inactive")
		SubmitJob(ctx, "older", "gpus: 8")
		SubmitJob(ctx, "urgent", "gpus: 8, priorityClass: high")
		for name, place := range map[string]int{"urgent": 1, "older": 2} {
			Eventually(Box.Kaiwo(ctx, "explain", "--namespace", Namespace, "kaiwojob/"+name).Run).Should(
				HaveField("Stdout", MatchRegexp(`In line: +%d of 2 in ClusterQueue kaiwo`, place)))
		}
	})
})

var _ = Describe("The command line", DependsOnKueue, func() {
	It("agrees with the operator on a job in an admin's own topology", func(ctx context.Context) {
		const flavor = "mi300x-8x192gi-128c-1536gi"
		AddNodes(ctx, fleet.MI300X("node").Label("example.com/hall", "east").Node())
		ApplyYAML(ctx, KueueManifest("Topology", "halls",
			"spec: {levels: [{nodeLabel: example.com/hall}, {nodeLabel: kubernetes.io/hostname}]}"))
		ApplyYAML(ctx, KueueManifest("ResourceFlavor", "halls",
			fmt.Sprintf("spec: {topologyName: halls, nodeLabels: {%s: %s}}", keys.NodePool, flavor)))
		ApplyYAML(ctx, KueueManifest("ClusterQueue", "halls", `spec: {namespaceSelector: {}, resourceGroups: [{
			coveredResources: [cpu, memory, amd.com/gpu], flavors: [{name: halls, resources: [
			  {name: cpu, nominalQuota: 99}, {name: memory, nominalQuota: 1Ti}, {name: amd.com/gpu, nominalQuota: 8}]}]}]}`))
		const spec = "gpus: 2, clusterQueue: halls, requiredTopologyLabel: example.com/hall"
		RunJob(ctx, "train", spec)
		Expect(Box.Kaiwo(ctx, "explain", "--namespace", Namespace, "-f", "-").Stdin(KaiwoManifest("KaiwoJob", "next", spec)).Run()).To(
			HaveField("Stdout", HavePrefix("KaiwoJob next fits.")))
	})
})
