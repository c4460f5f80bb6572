package harness

import (
	"context"
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// CrashStory is a plan for nodes that each run a bare Pod on a GPU, and how every run of it must end.
type CrashStory struct {
	// Stack starts a vendor's agents.
	Stack func(context.Context) CrashStack
	Drain infra.Drain
	// LeastSteps keeps a blind transport from passing for a safe controller.
	LeastSteps int

	Plan         infra.PlanPhase
	Node         infra.NodePhase
	Reason, Text string
	Flavor       string
	Devices      int64
	Runs         int
	PodsLeft     int
}

// Play runs the story on new nodes, checks its end, and leaves the cluster as it found it.
func (s CrashStory) Play(ctx context.Context, stack CrashStack, controllers *Crasher, nodeCount int) {
	stop := controllers.start()
	defer stop()
	nodes := stack.addBusyNodes(ctx, nodeCount)
	mostOutOfService := WatchOutOfService(ctx)
	plan := NewPlan(nodes[0].Name, InlineRule(stack.profile, nodes...))
	plan.Spec.Drain = s.Drain
	Expect(K8s.Create(ctx, plan)).To(Succeed())

	Eventually(ctx, func(g Gomega) {
		g.Expect(Latest(ctx, plan)()).To(BePhase(s.Plan))
		for _, node := range nodes {
			g.Expect(PartitioningOf(ctx, plan, node)()).
				To(And(HaveField("Status.Phase", BeElementOf(infra.NodeSucceeded, infra.NodeFailed)), HaveField("Finalizers", BeEmpty())))
			g.Expect(Latest(ctx, node)()).To(BeInService())
		}
	}).Should(Succeed())
	stop()
	Expect(mostOutOfService()).To(Equal(1))
	for _, node := range nodes {
		s.checkEnd(ctx, plan, node, stack)
	}

	Expect(K8s.Delete(ctx, plan)).To(Succeed())
	for _, node := range nodes {
		Expect(K8s.Delete(ctx, node)).To(Succeed())
	}
	for _, name := range []string{Namespace, amd.Namespace, nvidia.Namespace} {
		Expect(K8s.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(name), client.GracePeriodSeconds(0))).To(Succeed())
	}
	stack.restore(ctx)
}

func (s CrashStory) checkEnd(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node, stack CrashStack) {
	part, err := PartitioningOf(ctx, plan, node)()
	Expect(part, err).To(BePhase(s.Node, s.Text))
	Expect(meta.FindStatusCondition(part.Status.Conditions, infra.ConditionReady)).To(HaveField("Reason", s.Reason))
	Expect(meta.IsStatusConditionTrue(part.Status.Conditions, infra.ConditionNodeCordoned)).To(BeFalse())

	Expect(node).To(Offer(stack.resource, s.Devices))
	Expect(node.Labels).To(And(HaveKeyWithValue(keys.NodePool, s.Flavor), Not(HaveKey(keys.Plan))))
	Expect(node.Annotations).NotTo(Or(HaveKey(keys.Hold), HaveKey(keys.Frozen), HaveKey(driver.Memo)))
	stack.checkRecord(node, s.Runs)

	var pods corev1.PodList
	Expect(K8s.List(ctx, &pods, client.InNamespace(Namespace), client.MatchingFields{"spec.nodeName": node.Name})).To(Succeed())
	Expect(pods.Items).To(HaveLen(s.PodsLeft))
}

// WatchOutOfService sees every version of every node. Its result ends the watch, and gives the most that were cordoned or tainted at once.
func WatchOutOfService(ctx context.Context) (most func() int) {
	api, err := client.NewWithWatch(Box.Config, client.Options{Scheme: K8s.Scheme(), Mapper: K8s.RESTMapper()})
	Expect(err).NotTo(HaveOccurred())
	watcher, err := api.Watch(ctx, &corev1.NodeList{})
	Expect(err).NotTo(HaveOccurred())
	result := make(chan int, 1)
	go func() {
		out, peak := map[string]bool{}, 0
		for event := range watcher.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				delete(out, node.Name)
				tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == amd.Taint })
				if event.Type != watch.Deleted && (node.Spec.Unschedulable || tainted) {
					out[node.Name] = true
				}
				peak = max(peak, len(out))
			}
		}
		result <- peak
	}()
	return func() int {
		watcher.Stop()
		return <-result
	}
}
