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

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

const (
	smallJob = "gpuResources: {totalVram: 20Gi, partitioned: true}"
	largeJob = "gpuResources: {count: 8}"
)

var _ = Describe("A PartitioningPolicy", func() {
	It("splits exactly two of four nodes for 100 small jobs, across a restart, and joins both for a gang", Slow, func(ctx context.Context) {
		policy, _ := StartAMDPolicy(ctx, 4, func(spec *infra.PolicySpec) { spec.EmptyFor = "0s" })
		SubmitMany(ctx, 100, smallJob)
		Eventually(ctx, DecisionsOf).WithArguments(policy).ShouldNot(BeEmpty())
		Expect(Box.StopOperator(ctx)).To(Succeed())
		Expect(Box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, RunningPods).WithPolling(time.Second).WithTimeout(3 * time.Minute).Should(Equal(100))
		Eventually(ctx, DecisionsOf).WithArguments(policy).Should(ConsistOf(HaveSuffix(">split:Succeeded"), HaveSuffix(">split:Succeeded")))
		Expect(Latest(ctx, policy)()).
			To(HaveField("Status.Profiles", Equal([]infra.ProfileCount{{Name: "whole", Nodes: 2}, {Name: "split", Nodes: 2}})))

		gang := SubmitJob(ctx, "gang", largeJob+", job: {spec: {parallelism: 4}}")
		Eventually(ctx, Latest(ctx, gang)).Should(BeIn(kaiwo.StatePending, "WaitingForPartitioning", "waiting for partitioning", "follow"))
		Eventually(ctx, Latest(ctx, policy)).Should(HaveCondition(infra.ConditionReady, metav1.ConditionTrue, "WaitingForIdleNodes"))
		EndPodsWith(ctx, "0")
		Eventually(ctx, Latest(ctx, gang)).WithTimeout(3 * time.Minute).Should(BeRunning())
		Eventually(ctx, DecisionsOf).WithArguments(policy).Should(And(HaveLen(4), HaveEach(HaveSuffix(":Succeeded"))))

		By("explaining each decision")
		Eventually(ctx, EventsOf(ctx, policy)).
			Should(ContainElement(MatchRegexp("ChangeStarted: Node gpu-. gets the profile whole. It lets %s/gang start", Namespace)))
		Expect(Box.Kaiwo(ctx, "partition", "status", "follow").Run()).
			To(HaveField("Stdout", MatchRegexp(`gpu-. +split → whole +Succeeded +It lets`)))
		Expect(Fetch(ctx, Box.OperatorURL("metrics"))).
			To(ContainSubstring(`kaiwo_policy_decisions_total{outcome="Succeeded",reason="Demand"}`))
	})

	It("leaves alone a plan's node, a Ray head's, and one that work lands on, and does nothing for work without quota",
		Slow, func(ctx context.Context) {
			policy, nodes := StartAMDPolicy(ctx, 4, AsIs)
			AwaitCompleted(ctx, StartPlanFor(ctx, nodes[0], DCMProfile("default"), infra.Timeouts{}))
			ApplyYAML(ctx,
				"# YAML\n{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: ray}, spec: {headGroupSpec: {rayStartParams: {}, "+
					"template: {spec: {nodeName: gpu-1, containers: [{name: head, image: x}]}}}}}")
			Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{"ray.io/node-type": "head"}).
				Should(ConsistOf(HaveField("Spec.NodeName", "gpu-1")))

			ApplyYAML(ctx, "# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team, annotations: {"+
				keys.QuotaShare+": 0%}}, spec: {namespaceSelector: {}}}")
			pod := "{restartPolicy: Never, containers: [{name: a, image: x}]}"
			annotated := func(name, queue, request string) string {
				return fmt.Sprintf("# YAML\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, "+
					"labels: {%s: %s}, annotations: {%s: '{%s}'}}, spec: {template: {spec: %s}}}",
					name, keys.KueueQueue, queue, keys.GPUResources, request, pod)
			}
			ApplyYAML(ctx, annotated("held-back", "team", "partitioned: true"))
			Consistently(ctx, DecisionsOf).WithArguments(policy).WithTimeout(4 * time.Second).Should(BeEmpty())

			Expect(ApplyYAML(ctx, annotated("admitted", DefaultQueue, "totalVram: 20Gi, partitioned: true"))).
				To(ContainSubstring("waiting for partitioning"))
			var cordoned corev1.NodeList
			Eventually(ctx, func() ([]corev1.Node, error) {
				err := K8s.List(ctx, &cordoned, client.MatchingFields{"spec.unschedulable": "true"})
				return cordoned.Items, err
			}).WithPolling(20 * time.Millisecond).Should(HaveLen(1))
			taken := cordoned.Items[0].DeepCopy()
			late := RunBarePod(ctx, "late", taken, fleet.GPU)
			other := map[string]string{"gpu-2": "gpu-3", "gpu-3": "gpu-2"}[taken.Name]
			Expect(AwaitPlainPod(ctx, &batchv1.Job{ObjectMeta: Named("admitted")}).Spec.NodeName).To(Equal(other))
			Eventually(ctx, DecisionsOf).WithArguments(policy).Should(ConsistOf(taken.Name+">split:Withdrawn", other+">split:Succeeded"))
			Expect(Latest(ctx, taken)()).To(And(BeInService(), Offer(fleet.GPU, 8)))
			Expect(Latest(ctx, late)()).To(HaveField("DeletionTimestamp", BeNil()))
		})

	It("only recommends when told to, and says what is wrong with its spec", func(ctx context.Context) {
		policy, _ := StartAMDPolicy(ctx, 2, func(spec *infra.PolicySpec) { spec.RecommendOnly = true })
		job := SubmitJob(ctx, "small", smallJob)
		Eventually(ctx, Latest(ctx, policy)).Should(
			HaveField("Status.Recommendations", ConsistOf(And(HaveField("To", "split"), HaveField("Message", ContainSubstring("/small"))))))
		Expect(Latest(ctx, job)()).To(BeIn(kaiwo.StatePending, "WaitingForPartitioning", "only recommends"))
		Expect(Box.Kaiwo(ctx, "partition", "status").Run()).To(HaveField("Stdout", MatchRegexp("whole → split +Recommended")))
		Expect(Kubectl(ctx, "get", "nodepartitionings", "-o", "name")).To(BeEmpty())

		Edit(ctx, policy, func() { policy.Spec.Selector.MatchLabels = map[string]string{keys.NodePartitioned: "false"} })
		Eventually(ctx, Latest(ctx, policy)).
			Should(HaveCondition(infra.ConditionReady, metav1.ConditionFalse, "InvalidSelector", "changes with the layout"))
		Eventually(ctx, Latest(ctx, job)).Should(BeIn(kaiwo.StateError, "KindNotFound"))
	})

	It("slices and joins an NVIDIA node, also where a slice is smaller than its name", Slow, func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		AddNVIDIANodes(ctx, NVIDIANode(MIGCapable("h200", "NVIDIA-H200", 143771)))
		policy := StartPolicy(ctx, NVIDIALayout("all-disabled", ""), NVIDIALayout("all-1g.18gb", ""), AsIs)
		ApplyYAML(ctx,
			fmt.Sprintf("# YAML\n{apiVersion: v1, kind: Pod, metadata: {name: small, labels: {%s: kaiwo}, "+
				"annotations: {%s: '{vendor: nvidia, totalVram: 10Gi, partitioned: true}'}}, spec: {containers: [{name: a, image: x}]}}",
				keys.KueueQueue, keys.GPUResources))
		Eventually(ctx, LivePods).WithArguments(client.MatchingLabels{}).Should(ConsistOf(RunWith("1", fleet.NVIDIAGPU, "h200")))
		Kubectl(ctx, "delete", "pod", "small")
		RunJob(ctx, "large", "gpuResources: {models: [h200], count: 8}")
		Eventually(ctx, DecisionsOf).WithArguments(policy).Should(HaveExactElements("h200>split:Succeeded", "h200>whole:Succeeded"))
	})
})
