package e2e

import (
	"context"
	"fmt"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// mostOutOfService sees every change to every node from now on, and keeps the most that were out of service at once.
func mostOutOfService(ctx context.Context) func() int32 {
	GinkgoHelper()
	nodes := kubernetes.NewForConfigOrDie(box.Config).CoreV1().Nodes()
	now, err := nodes.List(ctx, metav1.ListOptions{Limit: 1})
	Expect(err).NotTo(HaveOccurred())
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	Expect(err).NotTo(HaveOccurred())
	var most atomic.Int32
	go func() {
		out := sets.New[string]()
		for event := range watcher.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				if out.Delete(node.Name); event.Type != watch.Deleted && node.Spec.Unschedulable {
					out.Insert(node.Name)
				}
				most.Store(max(most.Load(), int32(out.Len())))
			}
		}
	}()
	return most.Load
}

var _ = Describe("A partitioning rollout", func() {
	cpx := layout("CPX", "NPS4")

	BeforeEach(func(ctx context.Context) { startAMD(ctx, amd.Options{}) })

	numbered := func(ctx context.Context, count int, faults map[int]agents.Fault) []*corev1.Node {
		GinkgoHelper()
		nodes := make([]*corev1.Node, count)
		for i := range nodes {
			if nodes[i] = amdNode(fleet.MI300X(fmt.Sprintf("gpu-%02d", i))); faults[i] != "" {
				agents.SetFaults(nodes[i], faults[i])
			}
		}
		addAMDNodes(ctx, nodes...)
		return nodes
	}
	summary := func(want infra.Summary) OmegaMatcher { return HaveField("Status.Summary", want) }

	It("has two of 20 nodes out of service and never three, also across a restart", func(ctx context.Context) {
		numbered(ctx, 20, nil)
		most := mostOutOfService(ctx)
		plan := newPlan("split", inlineRule(cpx))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 2, MaxUnavailable: 2}
		Expect(k8s.Create(ctx, plan)).To(Succeed())

		Eventually(ctx, latest(ctx, plan)).Should(HaveField("Status.Summary.Succeeded", BeNumerically(">=", 4)))
		Expect(box.StopOperator(ctx)).To(Succeed())
		Expect(box.StartOperator(ctx, "")).To(Succeed())
		awaitCompleted(ctx, plan)
		Expect(plan).To(summary(infra.Summary{TotalNodes: 20, Succeeded: 20}))
		Expect(most()).To(BeEquivalentTo(2))
	})

	It("counts a failed node as unavailable, and goes on when it is retried", func(ctx context.Context) {
		nodes := numbered(ctx, 3, map[int]agents.Fault{0: amd.UnsupportedMode, 1: amd.UnsupportedMode, 2: amd.UnsupportedMode})
		most := mostOutOfService(ctx)
		plan := newPlan("split", inlineRule(cpx))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 1, MaxUnavailable: 2}
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		stopped := And(bePhase(infra.PlanDegraded), summary(infra.Summary{TotalNodes: 3, Failed: 2, Pending: 1}))
		Eventually(ctx, latest(ctx, plan)).Should(stopped)
		Consistently(ctx, latest(ctx, plan)).Should(stopped)
		Expect(kubectl(ctx, "get", "nodepartition", "-o", "wide")).To(ContainSubstring("Failed nodes use up maxUnavailable: 2"))

		for _, node := range nodes {
			setFaults(ctx, node)
		}
		kubectl(ctx, "delete", "nodepartition", "--all")
		awaitCompleted(ctx, plan)
		Expect(most()).To(BeEquivalentTo(2))
	})

	It("lets a started node finish when it is paused or deleted", func(ctx context.Context) {
		nodes := numbered(ctx, 2, map[int]agents.Fault{0: amd.Busy, 1: amd.Busy})
		plan := newPlan("split", inlineRule(cpx, nodes[0]))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, nodes[0])).Should(bePhase(infra.NodeApplying, "tries again"))

		edit(ctx, plan, func() { plan.Spec.Paused, plan.Spec.Rules[0] = true, inlineRule(cpx) })
		setFaults(ctx, nodes[0])
		paused := And(bePhase(infra.PlanPaused), summary(infra.Summary{TotalNodes: 2, Succeeded: 1, Pending: 1}))
		Eventually(ctx, latest(ctx, plan)).Should(paused)
		Consistently(ctx, latest(ctx, nodes[1])).Should(beInService())

		edit(ctx, plan, func() { plan.Spec.Paused = false })
		Eventually(ctx, partitioningOf(ctx, plan, nodes[1])).Should(bePhase(infra.NodeApplying, "tries again"))
		Expect(k8s.Delete(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, nodes[1])).Should(HaveField("DeletionTimestamp", Not(BeNil())))
		setFaults(ctx, nodes[1])
		Eventually(ctx, latest(ctx, nodes[1])).Should(And(beInService(), offer(fleet.GPU, 64)))
		Eventually(func() string { return kubectl(ctx, "get", "nodepartition", "-o", "name") }).Should(BeEmpty())
	})

	It("leaves the control plane out unless told otherwise, and takes in nodes that join", func(ctx context.Context) {
		control := amdNode(fleet.MI300X("control").Label("node-role.kubernetes.io/control-plane", ""))
		addAMDNodes(ctx, control)
		plan := newPlan("split", inlineRule(cpx))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, latest(ctx, plan)).Should(bePhase(infra.PlanPending, "No node matches"))

		Expect(k8s.Create(ctx, amdNode(fleet.MI300X("late")))).To(Succeed())
		Eventually(ctx, latest(ctx, plan)).Should(summary(infra.Summary{TotalNodes: 1, Succeeded: 1}))
		Expect(latest(ctx, control)()).To(offer(fleet.GPU, 8))

		edit(ctx, plan, func() { plan.Spec.Rollout.ExcludeControlPlane = new(false) })
		Eventually(ctx, latest(ctx, plan)).Should(summary(infra.Summary{TotalNodes: 2, Succeeded: 2}))
		Eventually(ctx, eventsOf(ctx, plan)).Should(ContainElements(HavePrefix("PartitioningDraining: Node late"), HavePrefix("PartitioningSucceeded: Node control")))
		Eventually(ctx, eventsOf(ctx, control)).Should(ContainElement(HavePrefix("PartitioningSucceeded: Plan split")))
	})

	It("completes although it selects by a label that it changes", func(ctx context.Context) {
		numbered(ctx, 1, nil)
		plan := newPlan("split", inlineRule(cpx))
		plan.Spec.Rules[0].Selector.MatchLabels = map[string]string{keys.NodePartitioned: "false", "gpu.amd.com/model": "MI300X"}
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		awaitCompleted(ctx, plan)
		Consistently(ctx, latest(ctx, plan)).Should(summary(infra.Summary{TotalNodes: 1, Succeeded: 1}))
	})

	It("clears its marks from a node that an admin has taken over", func(ctx context.Context) {
		node := numbered(ctx, 1, map[int]agents.Fault{0: amd.Busy})[0]
		plan := newPlan("split", inlineRule(cpx))
		Expect(k8s.Create(ctx, plan)).To(Succeed())
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeApplying, "tries again"))
		kubectl(ctx, "annotate", "node", node.Name, keys.Hold+"-")
		Eventually(ctx, partitioningOf(ctx, plan, node)).Should(bePhase(infra.NodeFailed, "Someone removed"))

		By("following the manual")
		kubectl(ctx, "label", "node", node.Name, "--overwrite", amd.ProfileLabel+"=default", amd.StateLabel+"-")
		kubectl(ctx, "wait", "node/"+node.Name, `--for=jsonpath={.metadata.labels.dcm\.amd\.com/gpu-config-profile-state}=success`)
		kubectl(ctx, "taint", "node", node.Name, "amd-dcm-")
		kubectl(ctx, "uncordon", node.Name)
		Eventually(ctx, latest(ctx, node)).Should(And(beInService(), HaveField("Labels", Not(HaveKey(keys.Plan))), HaveField("Annotations", Not(HaveKey(keys.Frozen)))))
	})

	It("gives a node to the older of two plans, and to the other when that is gone", func(ctx context.Context) {
		nodes := numbered(ctx, 2, nil)
		rehearsal, older, newer := newPlan("a-dry-run", inlineRule(cpx)), newPlan("b-older", inlineRule(cpx, nodes[0])), newPlan("c-newer", inlineRule(layout("DPX", "NPS1")))
		rehearsal.Spec.DryRun = true
		for _, plan := range []*infra.PartitioningPlan{rehearsal, older, newer} {
			Expect(k8s.Create(ctx, plan)).To(Succeed())
		}
		awaitCompleted(ctx, older)
		Eventually(ctx, latest(ctx, newer)).Should(And(bePhase(infra.PlanCompleted, "gpu-00 (b-older)"), summary(infra.Summary{TotalNodes: 2, Succeeded: 1, Skipped: 1})))
		kubectl(ctx, "wait", "--for=condition=Conflict", "gpuplan/c-newer")
		Expect(latest(ctx, nodes[0])()).To(offer(fleet.GPU, 64))
		Expect(latest(ctx, nodes[1])()).To(offer(fleet.GPU, 16))

		Expect(k8s.Delete(ctx, older)).To(Succeed())
		Eventually(ctx, latest(ctx, nodes[0])).Should(And(beInService(), offer(fleet.GPU, 16)))
	})
})
