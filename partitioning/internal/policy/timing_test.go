package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestDemandMustLastForDemandFor(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.policy.Spec.DemandFor = "2m"
		f.start()
		brief := f.submit("brief", 1, 1, true)
		f.Wait(time.Minute)
		f.Delete(brief)
		f.submit("lasting", 1, 1, true)
		f.expectDecisionAfter(2 * time.Minute)
	})
}

func TestANodeMustBeIdleForIdleFor(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.policy.Spec.IdleFor, f.policy.Spec.EmptyFor = "2m", "0s"
		pod := NewPod("work", f.nodes[0], "Job", fleet.GPU)
		f.Create(pod)
		f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.Get(f.policy)).To(HaveReason("WaitingForIdleNodes", "idle for 2m"))
		f.Edit(pod, func() { pod.Status.Phase = corev1.PodSucceeded })
		f.expectDecisionAfter(2 * time.Minute)
	})
}

func TestTheIdleTimeStartsAgain(t *testing.T) {
	RunEach(t, map[string]func(*fixture){
		"after work has been on the node": func(f *fixture) {
			pod := NewPod("work", f.nodes[0], "Job", "")
			f.Create(pod)
			f.Settle()
			f.Delete(pod)
		},
		"after the policy was invalid, and so did not watch the node": func(f *fixture) {
			split := NewProfile("split", Named("cpx_nps4_all"))
			f.Delete(split)
			f.Settle()
			f.Expect(f.Get(f.policy)).To(And(BePhase(infra.PolicyInvalid), HaveReason("ProfileNotFound")))
			f.Create(split)
		},
		"after a restart": func(f *fixture) { f.Restart() },
	}, func(c *Cluster, interrupt func(*fixture)) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"), c.AddAMDNode(fleet.MI300X("gpu")))
		f.policy.Spec.IdleFor, f.policy.Spec.EmptyFor = "2m", "0s"
		f.submit("small", 1, 1, true)
		f.start()
		f.Wait(time.Minute)
		interrupt(f)
		f.expectDecisionAfter(2 * time.Minute)
	})
}

func TestANodeIsNotChangedAgainWithinItsCooldown(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.policy.Spec.Cooldown = "10m"
		small := f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Succeeded"))
		f.Delete(small)
		f.submit("large", 1, 8, false)
		f.Wait(time.Minute)
		f.Expect(f.Get(f.policy)).To(HaveReason("WaitingForIdleNodes", "cooldown of 10m"))

		// The cooldown is stored, so neither a restart nor a moment outside the policy ends it.
		f.Restart()
		f.Edit(f.policy, func() { f.policy.Spec.Selector.MatchLabels = map[string]string{"no": "node"} })
		f.Settle()
		f.Edit(f.policy, func() { f.policy.Spec.Selector.MatchLabels = nil })
		f.expectDecisionAfter(f.NodePartitioning(f.nodes[0]).Status.CompletionTime.Add(10 * time.Minute).Sub(f.Now()))
	})
}

func TestWorkThatLandsJustAfterTheCordonWithdrawsTheChange(t *testing.T) {
	admitted := func(node *corev1.Node) client.Object {
		workload := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "late"}}
		host := kueue.TopologyAssignmentSliceLevelValues{Universal: &node.Name}
		workload.Status.Admission = &kueue.Admission{PodSetAssignments: []kueue.PodSetAssignment{{
			TopologyAssignment: &kueue.TopologyAssignment{
				Levels: []string{corev1.LabelHostname},
				Slices: []kueue.TopologyAssignmentSlice{{ValuesPerLevel: []kueue.TopologyAssignmentSliceLevelValues{host}}},
			},
		}}}
		return workload
	}
	RunEach(t, map[string]func(*corev1.Node) client.Object{
		"a pod":      func(node *corev1.Node) client.Object { return NewPod("late", node, "ReplicaSet", fleet.GPU) },
		"a Workload": admitted,
	}, func(c *Cluster, work func(*corev1.Node) client.Object) {
		first, second := c.AddAMDNode(fleet.MI300X("a")), c.AddAMDNode(fleet.MI300X("b"))
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"))
		f.start()
		f.submit("small", 1, 1, true)
		f.Eventually(func() client.Object { return f.Get(first) }).WithTimeout(time.Minute).Should(BeHeld())
		f.Wait(2500 * time.Millisecond)
		late := work(first)
		f.Create(late)
		f.Settle()
		f.Expect(f.decisions()).To(HaveExactElements("a>split:Withdrawn", "b>split:Succeeded"))
		f.Expect(f.Get(first)).To(Serve(fleet.GPU, 8))
		f.Expect(f.Get(second)).To(Serve(fleet.GPU, 64))
		f.Expect(f.Get(late).GetDeletionTimestamp()).To(BeNil())
	})
}

func TestASlowAPIServerDoesNotMakeThePolicyRest(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.DelayWrites(time.Second)
		f.Settle()
		f.Create(f.policy)
		f.Wait(3 * time.Second)
		f.submit("small", 1, 1, true)
		f.Wait(2500 * time.Millisecond)
		f.Expect(f.decisions()).To(HaveLen(1))
	})
}
