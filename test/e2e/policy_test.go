package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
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
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

const (
	smallJob = "gpuResources: {totalVram: 20Gi, partitioned: true}"
	largeJob = "gpuResources: {count: 8}"
)

// startPolicy chooses between the profiles whole and split, with hardly any delays.
func startPolicy(ctx context.Context, whole, split infra.ProfileSpec, change func(*infra.PolicySpec)) *infra.PartitioningPolicy {
	GinkgoHelper()
	policy := &infra.PartitioningPolicy{ObjectMeta: metav1.ObjectMeta{Name: "follow"}, Spec: infra.PolicySpec{DemandFor: "1s", IdleFor: "1s", Cooldown: "1s"}}
	for _, profile := range []*infra.PartitioningProfile{newProfile("whole", whole), newProfile("split", split)} {
		Expect(k8s.Create(ctx, profile)).To(Succeed())
		policy.Spec.Profiles = append(policy.Spec.Profiles, infra.PolicyProfile{ProfileRef: infra.Reference{Name: profile.Name}})
	}
	change(&policy.Spec)
	Expect(k8s.Create(ctx, policy)).To(Succeed())
	Eventually(ctx, latest(ctx, policy)).Should(HaveField("Status.Prospects", ConsistOf(HaveField("Layouts", HaveLen(2)))))
	return policy
}

// startAMDPolicy also adds idle, whole MI300X nodes, called gpu-0 and so on.
func startAMDPolicy(ctx context.Context, count int, change func(*infra.PolicySpec)) (*infra.PartitioningPolicy, []*corev1.Node) {
	GinkgoHelper()
	startAMD(ctx, amd.Options{})
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = amdNode(fleet.MI300X(fmt.Sprint("gpu-", i)))
	}
	addAMDNodes(ctx, nodes...)
	return startPolicy(ctx, dcmProfile("default"), dcmProfile("cpx_nps4_all"), change), nodes
}

func asIs(*infra.PolicySpec) {}

// decisionsOf gives each decision as node>profile:outcome.
func decisionsOf(ctx context.Context, policy *infra.PartitioningPolicy) (decisions []string, err error) {
	fresh := &infra.PartitioningPolicy{}
	err = k8s.Get(ctx, client.ObjectKeyFromObject(policy), fresh)
	for _, d := range fresh.Status.Decisions {
		decisions = append(decisions, fmt.Sprintf("%s>%s:%s", d.Node, d.To, d.Outcome))
	}
	return decisions, err
}

func submitMany(ctx context.Context, count int, spec string) {
	GinkgoHelper()
	manifests := make([]string, count)
	for i := range manifests {
		manifests[i] = kaiwoManifest("KaiwoJob", fmt.Sprint("job-", i), spec)
	}
	applyYAML(ctx, strings.Join(manifests, "---\n"))
}

func runningPods(ctx context.Context) int {
	return len(slices.DeleteFunc(livePods(ctx, nil), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning }))
}

var _ = Describe("A PartitioningPolicy", func() {
	It("splits exactly two of four nodes for 100 small jobs, across a restart, and joins both for a gang", func(ctx context.Context) {
		policy, _ := startAMDPolicy(ctx, 4, asIs)
		submitMany(ctx, 100, smallJob)
		Eventually(ctx, decisionsOf).WithArguments(policy).ShouldNot(BeEmpty())
		Expect(box.StopOperator(ctx)).To(Succeed())
		Expect(box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, runningPods).WithPolling(time.Second).WithTimeout(3 * time.Minute).Should(Equal(100))
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(ConsistOf(HaveSuffix(">split:Succeeded"), HaveSuffix(">split:Succeeded")))
		Expect(latest(ctx, policy)()).To(HaveField("Status.Profiles", Equal([]infra.ProfileCount{{Name: "whole", Nodes: 2}, {Name: "split", Nodes: 2}})))

		gang := submitJob(ctx, "gang", largeJob+", job: {spec: {parallelism: 4}}")
		Eventually(ctx, latest(ctx, gang)).Should(beIn(kaiwo.StatePending, "WaitingForPartitioning", "waiting for partitioning", "follow"))
		Eventually(ctx, latest(ctx, policy)).Should(haveCondition(infra.ConditionReady, metav1.ConditionTrue, "WaitingForIdleNodes"))
		kubectl(ctx, "annotate", "pods", "--all", sandbox.ExitAnnotation+"=0")
		Eventually(ctx, latest(ctx, gang)).WithTimeout(3 * time.Minute).Should(beRunning())
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(And(HaveLen(4), HaveEach(HaveSuffix(":Succeeded"))))

		By("explaining each decision")
		Eventually(ctx, eventsOf(ctx, policy)).Should(ContainElement(MatchRegexp("ChangeStarted: Node gpu-. gets the profile whole. It lets %s/gang start", namespace)))
		Expect(box.Kaiwo(ctx, "partition", "status", "follow").Run()).To(HaveField("Stdout", MatchRegexp(`gpu-. +split → whole +Succeeded +It lets`)))
		Expect(fetch(ctx, box.OperatorURL("metrics"))).To(ContainSubstring(`kaiwo_policy_decisions_total{outcome="Succeeded",reason="Demand"}`))
	})

	It("acts once on a decision that was saved just before a crash", func(ctx context.Context) {
		policy, _ := startAMDPolicy(ctx, 3, func(spec *infra.PolicySpec) { spec.DemandFor, spec.MaxParallel = "1h", 3 })
		job := submitJob(ctx, "small", smallJob)
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "WaitingForPartitioning"))
		Expect(box.StopOperator(ctx)).To(Succeed())
		edit(ctx, policy, func() { policy.Spec.DemandFor = "0s" })
		policy.Status.Decisions = []infra.Decision{{ID: 1, Time: metav1.Now(), Change: infra.Change{Node: "gpu-2", From: "whole", To: "split", Reason: "Demand"}}}
		Expect(k8s.Status().Update(ctx, policy)).To(Succeed())
		Expect(box.StartOperator(ctx, "")).To(Succeed())
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(ConsistOf("gpu-2>split:Succeeded"))
	})

	It("does not flap under demand that alternates faster than the cooldown", func(ctx context.Context) {
		policy, _ := startAMDPolicy(ctx, 1, func(spec *infra.PolicySpec) { spec.Cooldown = "1h" })
		for round := range 2 {
			small := runJob(ctx, fmt.Sprint("small-", round), smallJob)
			endPods(ctx, small, "0")
			large := submitJob(ctx, "large", largeJob)
			Eventually(ctx, latest(ctx, policy)).Should(haveCondition(infra.ConditionReady, metav1.ConditionTrue, "WaitingForIdleNodes", "cooldown of 1h"))
			Consistently(ctx, decisionsOf).WithArguments(policy).WithTimeout(3 * time.Second).Should(ConsistOf("gpu-0>split:Succeeded"))
			kubectl(ctx, "delete", "kaiwojob", large.Name, "--cascade=foreground")
		}
	})

	It("keeps its bounds under seeded random demand", func(ctx context.Context) {
		policy, _ := startAMDPolicy(ctx, 4, func(spec *infra.PolicySpec) {
			spec.MaxParallel, spec.Profiles[1].MinNodes, spec.Profiles[1].MaxNodes = 4, 1, new(int32(2))
		})
		splitNodes := func() (int, error) {
			var nodes corev1.NodeList
			err := k8s.List(ctx, &nodes, client.MatchingLabels{keys.NodePartitioned: "true"})
			return len(nodes.Items), err
		}
		Eventually(ctx, splitNodes).Should(Equal(1))
		random := rand.New(rand.NewPCG(7, 7)) //nolint:gosec // It must repeat.
		for round := range 4 {
			// Each job takes a whole node, and there are more than the bounds allow.
			wanted := []string{"gpuResources: {count: 64, partitioned: true}", largeJob}[round%2]
			submitMany(ctx, 4+random.IntN(3), wanted)
			Eventually(ctx, func() int {
				Expect(splitNodes()).To(BeElementOf(1, 2))
				return runningPods(ctx)
			}).Should(Equal(2 + round%2))
			Eventually(ctx, latest(ctx, policy)).Should(haveCondition(infra.ConditionReady, metav1.ConditionTrue, "Settled"))
			kubectl(ctx, "delete", "kaiwojobs", "--all", "--cascade=foreground")
		}
		Expect(decisionsOf(ctx, policy)).To(HaveLen(5))
	})

	It("leaves alone a plan's node, a Ray head's, and one that work lands on, and does nothing for work without quota", func(ctx context.Context) {
		policy, nodes := startAMDPolicy(ctx, 4, asIs)
		awaitCompleted(ctx, startPlanFor(ctx, nodes[0], dcmProfile("default"), infra.Timeouts{}))
		applyYAML(ctx, "# YAML\n{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: ray}, spec: {headGroupSpec: {rayStartParams: {}, template: {spec: {nodeName: gpu-1, containers: [{name: head, image: x}]}}}}}")
		Eventually(ctx, livePods).WithArguments(client.MatchingLabels{"ray.io/node-type": "head"}).Should(ConsistOf(HaveField("Spec.NodeName", "gpu-1")))

		applyYAML(ctx, "# YAML\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team, annotations: {"+keys.QuotaShare+": 0%}}, spec: {namespaceSelector: {}}}")
		pod := "{restartPolicy: Never, containers: [{name: a, image: x}]}"
		annotated := func(name, queue, request string) string {
			return fmt.Sprintf("# YAML\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {%s: %s}, annotations: {%s: '{%s}'}}, spec: {template: {spec: %s}}}",
				name, keys.KueueQueue, queue, keys.GPUResources, request, pod)
		}
		applyYAML(ctx, annotated("held-back", "team", "partitioned: true"))
		Consistently(ctx, decisionsOf).WithArguments(policy).WithTimeout(4 * time.Second).Should(BeEmpty())

		Expect(applyYAML(ctx, annotated("admitted", defaultQueue, "totalVram: 20Gi, partitioned: true"))).To(ContainSubstring("waiting for partitioning"))
		var cordoned corev1.NodeList
		Eventually(ctx, func() ([]corev1.Node, error) {
			err := k8s.List(ctx, &cordoned, client.MatchingFields{"spec.unschedulable": "true"})
			return cordoned.Items, err
		}).WithPolling(20 * time.Millisecond).Should(HaveLen(1))
		taken := cordoned.Items[0].DeepCopy()
		late := runBarePod(ctx, "late", taken, fleet.GPU)
		other := map[string]string{"gpu-2": "gpu-3", "gpu-3": "gpu-2"}[taken.Name]
		Expect(awaitPlainPod(ctx, &batchv1.Job{ObjectMeta: named("admitted")}).Spec.NodeName).To(Equal(other))
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(ConsistOf(taken.Name+">split:Withdrawn", other+">split:Succeeded"))
		Expect(latest(ctx, taken)()).To(And(beInService(), offer(fleet.GPU, 8)))
		Expect(latest(ctx, late)()).To(HaveField("DeletionTimestamp", BeNil()))
	})

	It("only recommends when told to, and says what is wrong with its spec", func(ctx context.Context) {
		policy, _ := startAMDPolicy(ctx, 2, func(spec *infra.PolicySpec) { spec.RecommendOnly = true })
		job := submitJob(ctx, "small", smallJob)
		Eventually(ctx, latest(ctx, policy)).Should(HaveField("Status.Recommendations", ConsistOf(And(HaveField("To", "split"), HaveField("Message", ContainSubstring("/small"))))))
		Expect(latest(ctx, job)()).To(beIn(kaiwo.StatePending, "WaitingForPartitioning", "only recommends"))
		Expect(box.Kaiwo(ctx, "partition", "status").Run()).To(HaveField("Stdout", MatchRegexp("whole → split +Recommended")))
		Expect(kubectl(ctx, "get", "nodepartitionings", "-o", "name")).To(BeEmpty())

		edit(ctx, policy, func() { policy.Spec.Selector.MatchLabels = map[string]string{keys.NodePartitioned: "false"} })
		Eventually(ctx, latest(ctx, policy)).Should(haveCondition(infra.ConditionReady, metav1.ConditionFalse, "InvalidSelector", "changes with the layout"))
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StateError, "KindNotFound"))
	})

	It("slices and joins an NVIDIA node, also where a slice is smaller than its name", func(ctx context.Context) {
		startNVIDIA(ctx, nvidia.Options{})
		addNVIDIANodes(ctx, nvidiaNode(migCapable("h200", "NVIDIA-H200", 143771)))
		policy := startPolicy(ctx, nvidiaLayout("all-disabled", ""), nvidiaLayout("all-1g.18gb", ""), asIs)
		applyYAML(ctx, fmt.Sprintf("# YAML\n{apiVersion: v1, kind: Pod, metadata: {name: small, labels: {%s: kaiwo}, annotations: {%s: '{vendor: nvidia, totalVram: 10Gi, partitioned: true}'}}, spec: {containers: [{name: a, image: x}]}}",
			keys.KueueQueue, keys.GPUResources))
		Eventually(ctx, livePods).WithArguments(client.MatchingLabels{}).Should(ConsistOf(hold("1", fleet.NVIDIAGPU, "h200")))
		kubectl(ctx, "delete", "pod", "small")
		runJob(ctx, "large", "gpuResources: {models: [h200], count: 8}")
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(HaveExactElements("h200>split:Succeeded", "h200>whole:Succeeded"))
	})

	It("rolls failed nodes back, stops after three, and goes on when an admin says so", func(ctx context.Context) {
		policy, nodes := startAMDPolicy(ctx, 3, func(spec *infra.PolicySpec) {
			spec.OnFailure, spec.MaxParallel, spec.Cooldown, spec.Timeouts.Verify = infra.Rollback, 3, "1h", "4s"
		})
		for _, node := range nodes {
			setFaults(ctx, node, amd.PartitionsUnseen)
		}
		submitMany(ctx, 3, "gpuResources: {count: 64, partitioned: true}")
		Eventually(ctx, latest(ctx, policy)).WithTimeout(2 * time.Minute).Should(haveCondition(infra.ConditionReady, metav1.ConditionFalse, "RepeatedFailures", "3 failures"))
		job := &kaiwo.KaiwoJob{ObjectMeta: named("job-0")}
		Eventually(ctx, latest(ctx, job)).Should(beIn(kaiwo.StatePending, "WaitingForPartitioning", "has stopped"))
		for _, node := range nodes {
			Expect(latest(ctx, node)()).To(And(beInService(), offer(fleet.GPU, 8)))
			setFaults(ctx, node)
		}
		kubectl(ctx, "delete", "nodepartitionings", "--all")
		Eventually(ctx, runningPods).Should(Equal(3))
	})

	It("holds a failed node until its NodePartitioning is deleted", func(ctx context.Context) {
		policy, nodes := startAMDPolicy(ctx, 1, asIs)
		setFaults(ctx, nodes[0], amd.UnsupportedMode)
		job := submitJob(ctx, "small", smallJob)
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(ConsistOf("gpu-0>split:Failed"))
		Expect(latest(ctx, nodes[0])()).To(HaveField("Spec.Unschedulable", true))
		setFaults(ctx, nodes[0])
		kubectl(ctx, "delete", "nodepartitionings", "--all")
		Eventually(ctx, latest(ctx, job)).Should(beRunning())
		Eventually(ctx, decisionsOf).WithArguments(policy).Should(HaveExactElements("gpu-0>split:Dismissed", "gpu-0>split:Succeeded"))
	})
})
