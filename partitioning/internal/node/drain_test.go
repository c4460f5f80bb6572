package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// drainFixture is an AMD node, and a plan to split it that has not been created yet.
type drainFixture struct {
	*Cluster

	node *corev1.Node
	plan *infra.PartitioningPlan
}

func runDrain(t *testing.T, test func(drainFixture)) {
	t.Helper()
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		test(drainFixture{c, node, NewPlan("split", split, node)})
		c.Expect(c.AMD.Record(node.Name)).To(BeSafelyTriggered())
	})
}

// addKaiwoJobPod adds batch work that Kaiwo would run again after an eviction.
func (f drainFixture) addKaiwoJobPod() *corev1.Pod {
	pod := NewPod("train", f.node, "Job", fleet.GPU)
	pod.Labels[keys.RunID] = "run"
	f.Create(pod)
	return pod
}

// addGuardedService adds a service's pod, and a budget that allows no eviction of it.
func (f drainFixture) addGuardedService() *policyv1.PodDisruptionBudget {
	pod := NewPod("serve", f.node, "ReplicaSet", fleet.GPU)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "keep-serving"}}
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: pod.Labels}
	f.Create(pod, budget)
	return budget
}

func (f drainFixture) expectUntouched() {
	f.Expect(f.Get(f.node)).To(Serve(fleet.GPU, 8))
	f.Expect(f.AMD.Record(f.node.Name).Runs).To(BeEmpty())
}

func (f drainFixture) expectSplit() {
	f.Settle()
	f.Expect(f.Get(f.plan)).To(BePhase(infra.PlanCompleted))
	f.Expect(f.Get(f.node)).To(Serve(fleet.GPU, 64))
}

func TestADrainThatABudgetBlocksSparesBatchWorkAndTimesOut(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		f.addGuardedService()
		f.addKaiwoJobPod()
		f.Start(f.plan)
		expectFailureAfter(f.Cluster, f.node, 15*time.Minute)
		f.Expect(f.NodePartitioning(f.node)).To(HaveReason("EvictionRefused", "team/serve", "PodDisruptionBudget keep-serving"))
		f.Expect(f.Pods()).To(ConsistOf("serve", "train"))
		f.expectUntouched()
	})
}

func TestADrainGoesOnAsSoonAsTheBudgetAllows(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		budget := f.addGuardedService()
		f.Start(f.plan)
		f.Expect(f.NodePartitioning(f.node)).To(BePhase(infra.NodeDraining, "keep-serving"))
		f.Edit(budget, func() { budget.Status.DisruptionsAllowed = 1 })
		f.expectSplit()
	})
}

func TestTheManagerIsNotTriggeredWhileAGPUPodTerminates(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		pod := f.addKaiwoJobPod()
		f.Edit(pod, func() { pod.Finalizers = []string{"example.com/slow-exit"} })
		f.Start(f.plan)
		f.Wait(10 * time.Minute)
		f.Expect(f.NodePartitioning(f.node)).To(BePhase(infra.NodeDraining, "yet to end", pod.Name))
		f.Expect(f.Get(f.node)).To(HaveField("Labels", Not(HaveKey(amd.ProfileLabel))))
		f.Edit(pod, func() { pod.Finalizers = nil })
		f.expectSplit()
	})
}

func TestBatchWorkThatFinishesInItsTimeIsNotEvicted(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		pod := f.addKaiwoJobPod()
		f.plan.Spec.Drain.WaitForCompletion = "1h"
		f.Start(f.plan)
		f.Wait(30 * time.Minute)
		f.Expect(f.NodePartitioning(f.node)).To(BePhase(infra.NodeDraining, "to finish", "train"))
		f.Edit(pod, func() { pod.Status.Phase = corev1.PodSucceeded })
		f.Settle()
		f.Expect(f.Get(f.node)).To(Serve(fleet.GPU, 64))
	})
}

func TestBatchWorkIsEvictedWhenItsTimeIsUp(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		f.addKaiwoJobPod()
		f.plan.Spec.Drain.WaitForCompletion = "1h"
		f.Start(f.plan)
		f.Wait(time.Hour - 15*time.Second)
		f.Expect(f.Pods()).To(ConsistOf("train"))
		f.expectSplit()
		f.Expect(f.Pods()).To(BeEmpty())
	})
}

func TestABarePodAndAnotherOwnersJobBlockADrainUntilItIsForced(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		f.Create(NewPod("notebook", f.node, "", fleet.GPU), NewPod("theirs", f.node, "Job", fleet.GPU))
		f.Start(f.plan)
		expectFailureAfter(f.Cluster, f.node, 15*time.Minute)
		f.Expect(f.NodePartitioning(f.node)).To(HaveReason("DrainBlocked", "notebook has no controller", "Job theirs", "drain.force"))
		f.expectUntouched()

		f.Edit(f.plan, func() { f.plan.Spec.Drain.Force = true })
		f.Retry(f.node)
		f.expectSplit()
	})
}

func TestABlockedDrainTakesForceAndLeavesAPodThatToleratesEverything(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		addon := NewPod("addon", f.node, "ReplicaSet", "")
		addon.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		f.Create(addon, NewPod("notebook", f.node, "", fleet.GPU))
		f.Start(f.plan)
		f.Expect(f.NodePartitioning(f.node)).To(BePhase(infra.NodeDraining, "drain.force"))
		f.Edit(f.plan, func() { f.plan.Spec.Drain.Force = true })
		f.expectSplit()
		f.Expect(f.Pods()).To(ConsistOf("addon"))
	})
}

func TestADrainingNodeIsReleasedWhenItsPlanIsDeleted(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		f.Create(NewPod("notebook", f.node, "", fleet.GPU))
		f.Start(f.plan)
		f.Expect(f.Get(f.node)).To(BeHeld())
		f.Delete(f.plan)
		f.Settle()
		f.Expect(f.NodePartitionings()).To(BeEmpty())
		f.expectUntouched()
	})
}

func TestAnAdminsCordonStays(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		f.Edit(f.node, func() { f.node.Spec.Unschedulable = true })
		f.Expect(f.Get(f.Start(f.plan))).To(BePhase(infra.PlanCompleted))
		f.Expect(f.Get(f.node)).To(And(Offer(fleet.GPU, 64), HaveField("Spec.Unschedulable", true), Not(BeHeld())))
	})
}

func TestADryRunShowsEvictionsAndBlockersAndTouchesNothing(t *testing.T) {
	runDrain(t, func(f drainFixture) {
		budget, notebook, config := f.addGuardedService(), NewPod("notebook", f.node, "", fleet.GPU), f.DCMConfig()
		f.addKaiwoJobPod()
		f.Create(notebook)
		f.plan.Spec.DryRun = true
		f.Start(f.plan)
		f.Wait(20 * time.Minute)
		f.Expect(f.NodePartitioning(f.node)).To(And(
			BePhase(infra.NodePending), HaveField("Status.Evictions", ConsistOf("team/serve", "team/train")),
			HaveField("Status.Blockers", ConsistOf(ContainSubstring("notebook"), ContainSubstring("keep-serving"))),
		))
		f.Expect(f.Pods()).To(HaveLen(3))
		f.Expect(f.DCMConfig()).To(Equal(config))
		f.expectUntouched()

		f.Delete(notebook, budget)
		f.Edit(f.plan, func() { f.plan.Spec.DryRun = false })
		f.expectSplit()
	})
}

func TestANodeThatAnAdminTakesOverLosesOurMarks(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"), amd.Busy)
		c.Apply(split, node)
		c.Edit(node, func() { delete(node.Annotations, keys.Hold) })
		c.Settle()
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed, "Someone removed"))

		// The admin follows the manual.
		c.Label(node, amd.ProfileLabel, "default")
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(HaveField("Labels", And(HaveKeyWithValue(amd.StateLabel, "success"), HaveKey(keys.Plan))))
		c.Edit(node, func() { node.Spec.Taints, node.Spec.Unschedulable = nil, false })
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 8))
	})
}
