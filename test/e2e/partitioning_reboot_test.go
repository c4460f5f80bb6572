package e2e

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// The tests of partitioning/internal/node have the deadlines, the crashes and onDrift: Verify.
var _ = It("Nodes that reboot, at each phase and with their agents in each order, end split and get no work for whole GPUs", Slow,
	func(ctx context.Context) {
		UseOwnSandbox(ctx, sandbox.Options{})
		simulator := StartAMD(ctx, amd.Options{})
		var nodes []*corev1.Node
		rebootAt := map[string]infra.NodePhase{}
		for _, phase := range []infra.NodePhase{
			infra.NodeDraining, infra.NodeApplying, infra.NodeWaitingOperator, infra.NodeVerifying, infra.NodeSucceeded,
		} {
			for i, order := range amd.StartOrders() {
				node := AMDNode(fleet.MI300X(fmt.Sprint(strings.ToLower(string(phase)), "-", i)))
				node.Annotations[agents.StartOrderAnnotation], node.Annotations[agents.PublishDelayAnnotation] = order, "1s"
				nodes, rebootAt[node.Name] = append(nodes, node), phase
			}
		}
		AddAMDNodes(ctx, nodes...)
		reboot := func(ctx context.Context, name, labels string) {
			patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: ""}, "labels": {%s}}}`, amd.RebootAnnotation, labels)
			Expect(K8s.Patch(ctx, fleet.MI300X(name).Node(), client.RawPatch(types.MergePatchType, []byte(patch)))).To(Succeed())
		}

		By("rebooting each node as it enters its phase")
		watching, err := client.NewWithWatch(Box.Config, client.Options{Scheme: K8s.Scheme()})
		Expect(err).NotTo(HaveOccurred())
		changes, err := watching.Watch(ctx, &infra.NodePartitioningList{})
		Expect(err).NotTo(HaveOccurred())
		defer changes.Stop()
		plan := NewPlan("split", InlineRule(DCMProfile("cpx_nps4_all")))
		plan.Spec.OnDrift, plan.Spec.Rollout = infra.Repair, infra.Rollout{MaxParallel: 30, MaxUnavailable: 30}
		Expect(K8s.Create(ctx, plan)).To(Succeed())
		started := map[string]bool{}
		for len(rebootAt) > 0 {
			var np *infra.NodePartitioning
			Eventually(ctx, changes.ResultChan()).Should(Receive(HaveField("Object", Satisfy(func(object client.Object) bool {
				np, _ = object.(*infra.NodePartitioning)
				return np != nil
			}))))
			name := np.Spec.NodeName
			if np.Status.Phase.Active() && !started[name] {
				if started[name] = true; len(started) == len(nodes) {
					// From now on no node really has whole GPUs to offer.
					SubmitJob(ctx, "whole", "gpuResources: {totalVram: 1500Gi}")
				}
			}
			if phase, due := rebootAt[name]; due && phase == np.Status.Phase {
				delete(rebootAt, name)
				reboot(ctx, name, "")
			}
		}
		expectAllSplit := func() {
			GinkgoHelper()
			for _, node := range nodes {
				Eventually(ctx, Latest(ctx, node)).WithTimeout(3*time.Minute).Should(And(
					BeInService(), Offer(fleet.GPU, 64), WithTransform(isVerifiedInThisBoot, BeTrue())), node.Name)
				Expect(simulator.Record(node.Name).Modes).To(HaveEach("CPX/NPS4"))
			}
			AwaitCompleted(ctx, plan)
		}
		expectAllSplit()

		By("repairing a node that DCM leaves whole")
		first, err := PartitioningOf(ctx, plan, nodes[0])()
		Expect(err).NotTo(HaveOccurred())
		reboot(ctx, nodes[0].Name, fmt.Sprintf("%q: null", amd.ProfileLabel))
		Eventually(ctx, PartitioningOf(ctx, plan, nodes[0])).ShouldNot(HaveField("UID", first.UID))
		expectAllSplit()

		RunJob(ctx, "small", "gpuResources: {count: 1, partitioned: true}")
		Eventually(ctx, PodsEverMade).Should(Equal(map[string]int{"small": 1}))
	})

// isVerifiedInThisBoot says whether a node has done a requested reboot, and has been verified since.
func isVerifiedInThisBoot(node *corev1.Node) bool {
	bootID := node.Status.NodeInfo.BootID
	return bootID != "" && !metav1.HasAnnotation(node.ObjectMeta, amd.RebootAnnotation) &&
		strings.Contains(node.Annotations[keys.Verified], bootID)
}

var _ = It("A rollout over the only two nodes, with both limits at 2, always leaves Kueue one", func(ctx context.Context) {
	StartAMD(ctx, amd.Options{})
	nodes := []*corev1.Node{AMDNode(fleet.MI300X("a")), AMDNode(fleet.MI300X("b"))}
	AddAMDNodes(ctx, nodes...)
	// The sandbox's Kueue is a process, so this stands for its pod.
	labels := map[string]string{"app.kubernetes.io/name": "kueue"}
	kueue := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "kueue"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "kueue", Image: "kueue"}}},
		},
	}}
	Expect(K8s.Create(ctx, kueue)).To(Succeed())
	Eventually(ctx, RunningPods).Should(Equal(1))

	mostOutOfService := MostOutOfService(ctx)
	plan := NewPlan("split", InlineRule(DCMProfile("cpx_nps4_all")))
	plan.Spec.Rollout = infra.Rollout{MaxParallel: 2, MaxUnavailable: 2}
	Expect(K8s.Create(ctx, plan)).To(Succeed())
	AwaitCompleted(ctx, plan)
	Expect(mostOutOfService()).To(BeEquivalentTo(1))
	Eventually(ctx, RunningPods).Should(Equal(1))
})
