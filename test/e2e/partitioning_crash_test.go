package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// crashStory is a plan for nodes that each run a bare Pod on a GPU, and how every run of it must end.
type crashStory struct {
	drain infra.Drain
	// leastSteps keeps a blind transport from passing for a safe controller.
	leastSteps int

	plan         infra.PlanPhase
	node         infra.NodePhase
	reason, text string
	flavor       string
	devices      int64
	dcmRuns      int
	podsLeft     int
}

var _ = Describe("A partitioning controller that crashes", func() {
	split := crashStory{
		drain: infra.Drain{Force: true}, leastSteps: 18,
		plan: infra.PlanCompleted, node: infra.NodeSucceeded, reason: "Partitioned", text: "64 amd.com/gpu",
		flavor: "mi300x-64x24gi-128c-1536gi", devices: 64, dcmRuns: 1,
	}
	// The deadline has passed before the wait is first saved, as after a long outage.
	timeOut := crashStory{
		drain: infra.Drain{Timeout: "0s"}, leastSteps: 9,
		plan: infra.PlanDegraded, node: infra.NodeFailed, reason: "DrainBlocked", text: "has no controller",
		flavor: "mi300x-8x192gi-128c-1536gi", devices: 8, podsLeft: 1,
	}
	var simulator *amd.Simulator

	BeforeEach(func(ctx context.Context) {
		// These keep both flavors in being, which spares each run the wait for Kueue.
		addNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XCPX("split").Node())
		simulator = startAMD(ctx, amd.Options{})
		Expect(box.StopOperator(ctx)).To(Succeed())
		DeferCleanup(inBackground(func(ctx context.Context) {
			runInProcess(ctx, box.Config, func(mgr ctrl.Manager) error { return flavors.Setup(ctx, mgr, settings.Default()) })
		}))
	})

	DescribeTable("at one write, each in turn, ends as if it had not", func(ctx context.Context, story crashStory) {
		undisturbed := &crasher{fatal: func(apiWrite) bool { return false }}
		story.play(ctx, simulator, undisturbed, 1)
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
				story.play(ctx, simulator, once, 1)
				Expect(once.crashes).To(HaveLen(1))
			}
		}
	}, Entry("when it splits a node", split), Entry("when the drain times out", timeOut))

	DescribeTable("at every write takes two nodes one at a time", func(ctx context.Context, story crashStory, mode crashMode) {
		always := &crasher{mode: mode, fatal: func(apiWrite) bool { return true }}
		story.play(ctx, simulator, always, 2)
		Expect(len(always.crashes)).To(BeNumerically(">", story.leastSteps))
	},
		Entry("when it splits them and each write is lost", split, writeLost),
		Entry("when it splits them and each write lands unheard", split, writeUnheard),
		Entry("when their drains time out and each write is lost", timeOut, writeLost),
		Entry("when their drains time out and each write lands unheard", timeOut, writeUnheard),
	)
})

// play runs the story on new nodes, checks its end, and leaves the cluster as it found it.
func (s crashStory) play(ctx context.Context, simulator *amd.Simulator, controllers *crasher, nodeCount int) {
	stop := controllers.start()
	defer stop()
	dcmConfig := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: amd.Namespace, Name: amd.ConfigMap}}
	Expect(latest(ctx, dcmConfig)()).Error().NotTo(HaveOccurred())
	shipped := dcmConfig.Data[amd.ConfigKey]

	nodes := addBusyNodes(ctx, nodeCount)
	mostOutOfService := watchOutOfService(ctx)
	plan := newPlan(nodes[0].Name, inlineRule(layout("CPX", "NPS4"), nodes...))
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
		s.checkEnd(ctx, plan, node, simulator.Record(node.Name))
	}
	Expect(latest(ctx, dcmConfig)()).To(HaveField("Data", HaveKeyWithValue(amd.ConfigKey, WithTransform(func(text string) int {
		return strings.Count(text, "kaiwo-cpx-nps4-8")
	}, Equal(1)))))

	Expect(k8s.Delete(ctx, plan)).To(Succeed())
	Expect(k8s.DeleteAllOf(ctx, &corev1.Node{}, client.HasLabels{amd.NodeLabel})).To(Succeed())
	for _, name := range []string{namespace, amd.Namespace} {
		Expect(k8s.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(name), client.GracePeriodSeconds(0))).To(Succeed())
	}
	edit(ctx, dcmConfig, func() { dcmConfig.Data[amd.ConfigKey] = shipped })
}

func (s crashStory) checkEnd(ctx context.Context, plan *infra.PartitioningPlan, node *corev1.Node, record amd.Record) {
	part, err := partitioningOf(ctx, plan, node)()
	Expect(part, err).To(bePhase(s.node, s.text))
	Expect(meta.FindStatusCondition(part.Status.Conditions, infra.ConditionReady)).To(HaveField("Reason", s.reason))
	Expect(meta.IsStatusConditionTrue(part.Status.Conditions, infra.ConditionNodeCordoned)).To(BeFalse())

	Expect(node).To(offer(fleet.GPU, s.devices))
	Expect(node.Labels).To(And(HaveKeyWithValue(keys.NodePool, s.flavor), Not(HaveKey(keys.Plan))))
	Expect(node.Annotations).NotTo(Or(HaveKey(keys.Hold), HaveKey(keys.Frozen)))
	Expect(record).To(And(HaveField("Runs", HaveLen(s.dcmRuns)), HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false)))

	var pods corev1.PodList
	Expect(k8s.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": node.Name})).To(Succeed())
	Expect(pods.Items).To(HaveLen(s.podsLeft))
}

var busyNodesMade int

// addBusyNodes adds nodes that have AMD's stack, a flavor, and a bare Pod on one GPU.
func addBusyNodes(ctx context.Context, count int) []*corev1.Node {
	var nodes []*corev1.Node
	for range count {
		busyNodesMade++
		node := amdNode(fleet.MI300X(fmt.Sprintf("busy-%03d", busyNodesMade)))
		Expect(k8s.Create(ctx, node)).To(Succeed())
		Expect(k8s.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: node.Name},
			Spec: corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{
				Name: "main", Image: "busybox", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{fleet.GPU: resource.MustParse("1")}},
			}}},
		})).To(Succeed())
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		Eventually(ctx, amdPods(ctx, node)).Should(And(HaveLen(3), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
		Eventually(ctx, latest(ctx, node)).Should(And(beInService(), HaveField("Labels", HaveKey(keys.NodePool))))
	}
	return nodes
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
