package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

func kueuePod(name string, node *corev1.Node) *corev1.Pod {
	pod := NewPod(name, node, "ReplicaSet", "")
	pod.Labels["app.kubernetes.io/name"] = "kueue"
	return pod
}

func TestANodeWaitsWhileKueueHasNoOtherNode(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.AddNode(fleet.CPU("reserved").Taint("team", "a", corev1.TaintEffectNoSchedule))
		c.Create(kueuePod("kueue", node))
		c.Apply(split, node)
		c.Expect(c.NodePartitioning(node)).To(ends(infra.NodePending, "KueueHasNoOtherNode", "team/kueue"))
		c.Expect(c.MostOutOfService()).To(BeZero())

		c.AddNode(fleet.CPU("cpu"))
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}

func TestANodeFailsIfKueueNeverGetsAnotherNode(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Create(kueuePod("kueue", node))
		c.Apply(split, node)
		expectFailureAfter(c, node, 10*time.Minute)
		c.Expect(c.NodePartitioning(node)).To(HaveReason("KueueHasNoOtherNode"))
		c.Expect(c.MostOutOfService()).To(BeZero())
	})
}

func TestARolloutNeverTakesKueuesLastNode(t *testing.T) {
	RunEach(t, map[string]int{"with Kueue on the first node": 0, "with Kueue on the second": 1}, func(c *Cluster, home int) {
		// The GPUs are busy, so whichever node starts first stays out of service for a while.
		nodes := []*corev1.Node{c.AddAMDNode(fleet.MI300X("a"), amd.Busy), c.AddAMDNode(fleet.MI300X("b"), amd.Busy)}
		pod := kueuePod("kueue", nodes[home])
		pod.Finalizers = []string{"example.com/slow-exit"}
		c.Create(pod)
		plan := NewPlan("split", cpx)
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 2, MaxUnavailable: 2}
		c.Start(plan)
		c.Expect(c.MostOutOfService()).To(Equal(1))

		if c.Get(pod).GetDeletionTimestamp() != nil {
			// Its ReplicaSet replaces it, and the scheduler finds the other node.
			c.Create(kueuePod("replacement", nodes[1-home]))
		}
		c.Edit(pod, func() { pod.Finalizers = nil })
		// The second node outwaits its own timeout, since it waits for the first and not for an admin.
		c.Wait(15 * time.Minute)
		c.Expect(c.NodePartitionings()).To(ConsistOf(BePhase(infra.NodeApplying), ends(infra.NodePending, "KueueHasNoOtherNode")))
		c.SetFaults(nodes[0])
		c.SetFaults(nodes[1])
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.MostOutOfService()).To(Equal(1))
	})
}

func TestTheLastNodeIsKeptForAKueuePodThatHasYetToBeScheduled(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, pod := c.AddAMDNode(fleet.MI300X("gpu")), kueuePod("kueue", &corev1.Node{})
		c.Create(pod)
		c.Apply(split, node)
		c.Expect(c.NodePartitioning(node)).To(ends(infra.NodePending, "KueueHasNoOtherNode"))

		c.AddNode(fleet.CPU("cpu"))
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}
