package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// These tests have Skyhook or a driver upgrade take a node that a plan wants too.

const skyhookCordon, upgradeLabel = "nodewright.nvidia.com/cordon_tuning", "nvidia.com/gpu-driver-upgrade-state"

// vendorCase is a node of one vendor, and a profile that changes it.
type vendorCase struct {
	addNode func(*Cluster) *corev1.Node
	profile infra.ProfileSpec
	device  corev1.ResourceName
}

var (
	amdCase    = vendorCase{func(c *Cluster) *corev1.Node { return c.AddAMDNode(fleet.MI300X("gpu")) }, cpx, fleet.GPU}
	nvidiaCase = vendorCase{func(c *Cluster) *corev1.Node { return c.AddNVIDIANode(fleet.H100("gpu")) }, halves, fleet.NVIDIAGPU}
)

func skyhookTakes(c *Cluster, node *corev1.Node) {
	c.Edit(node, func() { node.Annotations[skyhookCordon], node.Spec.Unschedulable = "true", true })
	c.Settle()
}

// skyhookFinishes lifts the cordon, whoever set it.
func skyhookFinishes(c *Cluster, node *corev1.Node) {
	c.Edit(node, func() {
		delete(node.Annotations, skyhookCordon)
		node.Spec.Unschedulable = false
	})
	c.Settle()
}

func TestANodeDoesNotStartUnderAnotherHolder(t *testing.T) {
	type testCase struct {
		vendorCase
		label, busy, done, holder string
	}
	RunEach(t, map[string]testCase{
		"Skyhook on an AMD node":        {amdCase, "skyhook.nvidia.com/status_tuning", "in_progress", "complete", "Skyhook"},
		"an upgrade of NVIDIA's driver": {nvidiaCase, upgradeLabel, "drain-required", "upgrade-done", "driver upgrade"},
	}, func(c *Cluster, tc testCase) {
		node := tc.addNode(c)
		c.Label(node, tc.label, tc.busy)
		plan := c.Apply(tc.profile, node)
		c.Wait(11 * time.Minute)
		c.Expect(c.NodePartitioning(node)).To(ends(infra.NodePending, "NodeBusy", tc.holder, tc.label+"="+tc.busy))
		c.Expect(c.MostOutOfService()).To(BeZero())
		c.Label(node, tc.label, tc.done)
		c.Settle()
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
	})
}

func TestNothingIsTriggeredUnderAHolderThatComesDuringTheDrain(t *testing.T) {
	RunEach(t, map[string]vendorCase{"AMD": amdCase, "NVIDIA": nvidiaCase}, func(c *Cluster, tc vendorCase) {
		node := tc.addNode(c)
		pod := NewPod("notebook", node, "", tc.device)
		c.Create(pod)
		plan := c.Apply(tc.profile, node)
		skyhookTakes(c, node)
		c.Delete(pod)
		c.Settle()
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeDraining, "Skyhook", skyhookCordon))
		c.Expect(c.Get(node)).To(And(Offer(tc.device, 8), HaveField("Spec.Taints", BeEmpty())))
		skyhookFinishes(c, node)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(node)).To(BeInService())
	})
}

func TestACordonThatAnUpgradeLiftsIsPutBackAndKeptPastTheDeadline(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := nvidiaCase.addNode(c)
		c.Annotate(node, agents.AttemptDelayAnnotation, "1m")
		c.Apply(halves, node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeApplying, "state is pending"))
		c.Edit(node, func() { node.Labels[upgradeLabel], node.Spec.Unschedulable = "uncordon-required", false })
		c.Wait(15 * time.Minute)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeWaitingOperator, "driver upgrade"))
		c.Expect(c.Get(node)).To(BeHeld())
		c.Label(node, upgradeLabel, "upgrade-done")
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, 16))
	})
}

func TestTheNodeOfADeletedPlanIsReleasedOnlyAfterSkyhook(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := nvidiaCase.addNode(c)
		c.Create(NewPod("notebook", node, "", fleet.NVIDIAGPU))
		plan := c.Apply(halves, node)
		skyhookTakes(c, node)
		c.Delete(plan)
		c.Settle()
		c.Expect(c.NodePartitionings()).To(BeEmpty())
		c.Expect(c.Get(node)).To(BeHeld())
		c.Edit(node, func() { delete(node.Annotations, skyhookCordon) })
		c.Settle()
		c.Expect(c.Get(node)).To(BeInService())
	})
}

func TestSkyhooksUncordonOfAFailedNodeIsNotTakenForAnAdmins(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := addH100(c, nvidia.Busy)
		c.Apply(halves, node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed))
		skyhookTakes(c, node)
		skyhookFinishes(c, node)
		c.Expect(c.Get(node)).To(BeHeld())

		c.Edit(node, func() { node.Spec.Unschedulable = false })
		c.Settle()
		c.Expect(c.Get(node)).To(BeInService())
	})
}
