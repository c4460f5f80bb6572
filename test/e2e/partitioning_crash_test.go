package e2e

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// crashStory is a plan for nodes that each run a bare Pod on a GPU, and how every run of it must end.
type crashStory struct {
	// stack starts a vendor's agents.
	stack func(context.Context) crashStack
	drain infra.Drain
	// leastSteps keeps a blind transport from passing for a safe controller.
	leastSteps int

	plan         infra.PlanPhase
	node         infra.NodePhase
	reason, text string
	flavor       string
	devices      int64
	runs         int
	podsLeft     int
}

var _ = Describe("A partitioning controller that crashes", func() {
	split := crashStory{
		stack: dcmStack, drain: infra.Drain{Force: true}, leastSteps: 18,
		plan: infra.PlanCompleted, node: infra.NodeSucceeded, reason: "Partitioned", text: "64 amd.com/gpu",
		flavor: "mi300x-64x24gi-128c-1536gi", devices: 64, runs: 1,
	}
	// The deadline has passed before the wait is first saved, as after a long outage.
	timeOut := crashStory{
		stack: dcmStack, drain: infra.Drain{Timeout: "0s"}, leastSteps: 9,
		plan: infra.PlanDegraded, node: infra.NodeFailed, reason: "DrainBlocked", text: "has no controller",
		flavor: "mi300x-8x192gi-128c-1536gi", devices: 8, podsLeft: 1,
	}
	slice := crashStory{
		stack: migStack("all-disabled"), drain: infra.Drain{Force: true}, leastSteps: 14,
		plan: infra.PlanCompleted, node: infra.NodeSucceeded, reason: "Partitioned", text: "56 nvidia.com/gpu",
		flavor: "h100-56x10gi-128c-1536gi", devices: 56, runs: 1,
	}
	sliceAgain := slice
	sliceAgain.stack = migStack("all-1g.10gb")

	prepare := func(ctx context.Context, story crashStory) crashStack {
		stack := story.stack(ctx)
		Expect(box.StopOperator(ctx)).To(Succeed())
		DeferCleanup(inBackground(func(ctx context.Context) {
			runInProcess(ctx, box.Config, func(mgr ctrl.Manager) error { return flavors.Setup(ctx, mgr, settings.Default()) })
		}))
		return stack
	}

	DescribeTable("at one write, each in turn, ends as if it had not", func(ctx context.Context, story crashStory) {
		stack := prepare(ctx, story)
		undisturbed := &crasher{fatal: func(apiWrite) bool { return false }}
		story.play(ctx, stack, undisturbed, 1)
		var steps []string
		for _, write := range undisturbed.landed {
			// Whether a node is ever seen to wait is up to timing. The specs below crash there too.
			if !slices.Contains(steps, write.step) && write.step != "PUT NodePartitioning Pending" {
				steps = append(steps, write.step)
			}
		}
		Expect(len(steps)).To(BeNumerically(">=", story.leastSteps), "%q", steps)

		for _, step := range steps {
			for _, mode := range []crashMode{writeLost, writeUnheard} {
				By(fmt.Sprintf("%s %s", step, mode))
				once := &crasher{mode: mode}
				once.fatal = func(write apiWrite) bool { return write.step == step && len(once.crashes) == 0 }
				story.play(ctx, stack, once, 1)
				Expect(once.crashes).To(HaveLen(1))
			}
		}
	}, Entry("when it splits a node", split), Entry("when the drain times out", timeOut), Entry("when it slices an NVIDIA node", slice))

	DescribeTable("at every write takes two nodes one at a time", func(ctx context.Context, story crashStory, mode crashMode) {
		always := &crasher{mode: mode, fatal: func(apiWrite) bool { return true }}
		story.play(ctx, prepare(ctx, story), always, 2)
		Expect(len(always.crashes)).To(BeNumerically(">", story.leastSteps))
	},
		Entry("when it splits them and each write is lost", split, writeLost),
		Entry("when it splits them and each write lands unheard", split, writeUnheard),
		Entry("when their drains time out and each write is lost", timeOut, writeLost),
		Entry("when their drains time out and each write lands unheard", timeOut, writeUnheard),
		Entry("when NVIDIA's manager must restart and each write is lost", sliceAgain, writeLost),
		Entry("when NVIDIA's manager must restart and each write lands unheard", sliceAgain, writeUnheard),
	)
})

// play runs the story on new nodes, checks its end, and leaves the cluster as it found it.
func (s crashStory) play(ctx context.Context, stack crashStack, controllers *crasher, nodeCount int) {
	stop := controllers.start()
	defer stop()
	nodes := stack.addBusyNodes(ctx, nodeCount)
	mostOutOfService := watchOutOfService(ctx)
	plan := newPlan(nodes[0].Name, inlineRule(stack.profile, nodes...))
	plan.Spec.Drain = s.drain
	Expect(k8s.Create(ctx, plan)).To(Succeed())

	Eventually(ctx, func(g Gomega) {
		g.Expect(latest(ctx, plan)()).To(bePhase(s.plan))
		for _, node := range nodes {
			g.Expect(partitioningOf(ctx, plan, node)()).To(And(HaveField("Status.Phase", BeElementOf(infra.NodeSucceeded, infra.NodeFailed)), HaveField("Finalizers", BeEmpty())))
			g.Expect(latest(ctx, node)()).To(beInService())
		}
	}).Should(Succeed())
	stop()
	Expect(mostOutOfService()).To(Equal(1))
	for _, node := range nodes {
		s.checkEnd(ctx, plan, node, stack)
	}

	Expect(k8s.Delete(ctx, plan)).To(Succeed())
	for _, node := range nodes {
		Expect(k8s.Delete(ctx, node)).To(Succeed())
	}
	for _, name := range []string{namespace, amd.Namespace, nvidia.Namespace} {
		Expect(k8s.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(name), client.GracePeriodSeconds(0))).To(Succeed())
	}
	stack.restore(ctx)
}

func (s crashStory) checkEnd(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node, stack crashStack) {
	part, err := partitioningOf(ctx, plan, node)()
	Expect(part, err).To(bePhase(s.node, s.text))
	Expect(meta.FindStatusCondition(part.Status.Conditions, infra.ConditionReady)).To(HaveField("Reason", s.reason))
	Expect(meta.IsStatusConditionTrue(part.Status.Conditions, infra.ConditionNodeCordoned)).To(BeFalse())

	Expect(node).To(offer(stack.resource, s.devices))
	Expect(node.Labels).To(And(HaveKeyWithValue(keys.NodePool, s.flavor), Not(HaveKey(keys.Plan))))
	Expect(node.Annotations).NotTo(Or(HaveKey(keys.Hold), HaveKey(keys.Frozen), HaveKey(driver.Memo)))
	stack.checkRecord(node, s.runs)

	var pods corev1.PodList
	Expect(k8s.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": node.Name})).To(Succeed())
	Expect(pods.Items).To(HaveLen(s.podsLeft))
}

// watchOutOfService sees every version of every node. Its result ends the watch, and gives the most that were cordoned or tainted at once.
func watchOutOfService(ctx context.Context) (most func() int) {
	api, err := client.NewWithWatch(box.Config, client.Options{Scheme: k8s.Scheme(), Mapper: k8s.RESTMapper()})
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
