package e2e

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var _ = Describe("A PartitioningPolicy and Kueue", DependsOnKueue, func() {
	submit := func(ctx context.Context, name, request, spec string) *batchv1.Job {
		GinkgoHelper()
		ApplyYAML(ctx, fmt.Sprintf("# YAML\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {%s: kaiwo}, "+
			"annotations: {%s: '{%s}'}}, spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: a, image: x}]}}}}",
			name, keys.KueueQueue, keys.GPUResources, request, spec))
		return &batchv1.Job{ObjectMeta: Named(name)}
	}
	be := func(reason string, texts ...string) OmegaMatcher {
		return HaveCondition(infra.ConditionReady, metav1.ConditionTrue, reason, texts...)
	}

	DescribeTable("let a sweep run to its end before its node is changed", Slow, func(ctx context.Context, atOnce int) {
		policy, _ := StartAMDPolicy(ctx, 1, AsIs)
		sweep := submit(ctx, "sweep", "count: 1", fmt.Sprintf("parallelism: %d, completions: %d, backoffLimit: 0,", atOnce, 2*atOnce))
		Eventually(ctx, RunningPods).Should(Equal(atOnce))
		small := SubmitJob(ctx, "small", smallJob)
		Eventually(ctx, Latest(ctx, policy)).Should(be("WaitingForIdleNodes"))
		Consistently(ctx, DecisionsOf).WithArguments(policy).WithTimeout(3 * time.Second).Should(BeEmpty())
		for round := 1; round <= 2; round++ {
			Eventually(ctx, RunningPods).Should(Equal(atOnce))
			EndPodsWith(ctx, "0", client.MatchingFields{"status.phase": string(corev1.PodRunning)})
			Eventually(ctx, Latest(ctx, sweep)).Should(HaveField("Status.Succeeded", BeEquivalentTo(round*atOnce)))
		}
		Eventually(ctx, Latest(ctx, small)).WithTimeout(time.Minute).Should(BeRunning())
		Expect(Latest(ctx, sweep)()).To(HaveField("Status.Failed", BeZero()))
	}, Entry("one pod at a time", 1), Entry("two at a time", 2))

	It("move the retry of a single pod off an emptying node, at no cost to its backoffLimit", Slow, func(ctx context.Context) {
		policy, _ := StartAMDPolicy(ctx, 2, AsIs)
		Eventually(ctx, Latest(ctx, SubmitService(ctx, "gpuResources: {count: 4}"))).Should(BeRunning())
		filler := RunJob(ctx, "filler", "gpuResources: {count: 4}")
		other := PodsOf(ctx, filler)[0].Spec.NodeName
		itsPods := client.MatchingLabels{batchv1.JobNameLabel: "flaky"}
		job := submit(ctx, "flaky", "count: 1", "backoffLimit: 1,")
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: AwaitPlainPod(ctx, job).Spec.NodeName}}
		SubmitJob(ctx, "small", smallJob)
		Eventually(ctx, Latest(ctx, node)).Should(HaveField("Spec.Taints", ContainElement(HaveField("Key", corev1.TaintNodeUnschedulable))))
		EndPods(ctx, filler, "0")
		Eventually(ctx, Latest(ctx, filler)).Should(HaveField("Status.Status", kaiwo.StateComplete))
		EndPodsWith(ctx, "1", itsPods)
		Eventually(ctx, LivePods).WithArguments(itsPods).WithTimeout(time.Minute).Should(ContainElement(RunOn(other, 1)))
		Expect(Latest(ctx, job)()).To(HaveField("Status.Failed", BeEquivalentTo(1)))
		Eventually(ctx, DecisionsOf).WithArguments(policy).Should(ConsistOf(node.Name + ">split:Succeeded"))
	})

	It("serve work that waits for a resource name that no queue has yet", Slow, func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{Strategy: "mixed"})
		AddNVIDIANodes(ctx, NVIDIANode(fleet.H100("h100")))
		// Kueue has its say before the work is old enough to be demand.
		patient := func(spec *infra.PolicySpec) { spec.DemandFor = "5s" }
		StartPolicy(ctx, NVIDIALayout("all-disabled", ""), NVIDIALayout("all-1g.10gb", ""), patient)
		job := submit(ctx, "small", "vendor: nvidia, totalVram: 8Gi, partitioned: true", "")
		Expect(Latest(ctx, job)()).To(HaveField("Spec.Suspend", HaveValue(BeTrue())))
		AwaitKueueRefusal(ctx, job, "unavailable in ClusterQueue")
		Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{}).WithTimeout(time.Minute).
			Should(ConsistOf(RunWith("1", "nvidia.com/mig-1g.10gb", "h100")))
	})

	It("give an emptying node to a team that reclaims its GPUs", Slow, func(ctx context.Context) {
		policy, _ := StartAMDPolicy(ctx, 2, AsIs)
		team := &kueue.ClusterQueue{
			ObjectMeta: metav1.ObjectMeta{Name: "team", Annotations: map[string]string{keys.QuotaGPUs: "mi300x: 8"}},
			Spec: kueue.ClusterQueueSpec{
				CohortName: "kaiwo", NamespaceSelector: &metav1.LabelSelector{},
				Preemption: &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptionPolicyAny},
			},
		}
		Expect(K8s.Create(ctx, team)).To(Succeed())
		Eventually(ctx, Latest(ctx, team)).Should(HaveField("Annotations", HaveKey(keys.QuotaApplied)))
		RunJob(ctx, "first", "gpuResources: {count: 4}")
		RunJob(ctx, "second", "gpuResources: {count: 4}")
		node := PodsOf(ctx, RunJob(ctx, "borrower", "gpuResources: {count: 1}"))[0].Spec.NodeName
		SubmitJob(ctx, "small", smallJob)
		Eventually(ctx, Latest(ctx, policy)).Should(be("Emptying", node))
		Eventually(ctx, func() string { return Kubectl(ctx, "get", "node", node) }).Should(ContainSubstring("SchedulingDisabled"))
		owner := SubmitJob(ctx, "owner", largeJob+", clusterQueue: team")
		Eventually(ctx, Latest(ctx, owner)).WithTimeout(time.Minute).Should(BeRunning())
		Expect(PodsOf(ctx, owner)).To(ConsistOf(RunOn(node, 8)))
	})
})
