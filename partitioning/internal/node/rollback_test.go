package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// startWithRollback starts a plan whose nodes fail after a minute if they cannot be verified, and are then rolled back.
func startWithRollback(c *Cluster, spec infra.ProfileSpec) *infra.PartitioningPlan {
	plan := NewPlan("plan", spec)
	plan.Spec.OnFailure, plan.Spec.Timeouts.Verify = infra.Rollback, "1m"
	return c.Start(plan)
}

func beRolledBack(cause string) OmegaMatcher {
	return And(BePhase(infra.NodeFailed, cause, "previous layout again"), HaveCondition(infra.ConditionRolledBack, "RolledBack"))
}

func TestARollbackOutlastsARestartAndNoFurtherNodeStarts(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes := []*corev1.Node{
			c.AddAMDNode(fleet.MI300X("a"), amd.PartitionsUnseen), c.AddAMDNode(fleet.MI300X("b"), amd.PartitionsUnseen),
		}
		flavor := nodes[0].Labels[keys.NodePool]
		plan := startWithRollback(c, cpx)
		for _, node := range nodes {
			c.Annotate(node, agents.AttemptDelayAnnotation, "30s")
		}
		c.Wait(time.Minute)
		c.Expect(c.NodePartitionings()).To(ContainElement(HaveCondition(infra.ConditionRolledBack, "RollingBack")))
		c.Restart()
		c.Wait(2 * time.Minute)

		c.Expect(c.NodePartitionings()).To(ConsistOf(
			beRolledBack("AllocatableMismatch"), BePhase(infra.NodePending, "Failed nodes use up maxUnavailable"),
		))
		for _, node := range nodes {
			c.Expect(c.Get(node)).To(And(Serve(fleet.GPU, 8), HaveField("Labels", HaveKeyWithValue(keys.NodePool, flavor))))
		}
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded))
	})
}

func TestARollbackOnNVIDIA(t *testing.T) {
	miscounted := Expecting(NVIDIALayout("all-1g.10gb", ""), fleet.NVIDIAGPU, 99)
	type testCase struct {
		builder       fleet.Builder
		fault         agents.Fault
		profile       infra.ProfileSpec
		outcome, node OmegaMatcher
	}
	RunEach(t, map[string]testCase{
		"undoes a MIG config": {
			fleet.H100("n"), "", miscounted, beRolledBack("Expected 99"),
			And(Serve(fleet.NVIDIAGPU, 8), HaveField("Labels", HaveKeyWithValue(nvidia.ConfigLabel, "all-disabled"))),
		},
		"undoes a sharing config": {
			fleet.L4("n"), nvidia.SharingIgnored, NVIDIALayout("", "time-sliced"), beRolledBack("AllocatableMismatch"),
			And(BeInService(), HaveField("Labels", HaveKeyWithValue(nvidia.SharingLabel, "unshared"))),
		},
		"holds the node if it fails too": {
			fleet.H100("n"), nvidia.NoDevices, miscounted, BePhase(infra.NodeFailed, "The rollback failed too"), BeHeld(),
		},
	}, func(c *Cluster, tc testCase) {
		node := c.AddNVIDIANode(tc.builder)
		c.SetFaults(node, tc.fault)
		startWithRollback(c, tc.profile)
		c.Wait(3 * time.Minute)
		c.Expect(c.NodePartitioning(node)).To(tc.outcome)
		c.Expect(c.Get(node)).To(tc.node)
	})
}

func TestARollbackThatWaitsInPreflight(t *testing.T) {
	type testCase struct {
		then    func(*Cluster, *corev1.Node)
		outcome OmegaMatcher
	}
	failed := And(ends(infra.NodeFailed, "RollbackFailed"), HaveField("Finalizers", BeEmpty()))
	RunEach(t, map[string]testCase{
		"outlives its plan": {
			func(c *Cluster, _ *corev1.Node) { c.Delete(NewPlan("plan", cpx)) },
			And(ends(infra.NodePending, "NodeNotReady"), HaveField("Finalizers", HaveLen(1))),
		},
		"fails if the node is gone": {func(c *Cluster, node *corev1.Node) { c.Delete(node) }, failed},
		"is never skipped": {func(c *Cluster, node *corev1.Node) {
			np := c.NodePartitioning(node)
			c.Edit(np, func() {
				np.Status.Previous.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"no": "node"}}
			})
		}, failed},
	}, func(c *Cluster, tc testCase) {
		node := c.AddAMDNode(fleet.MI300X("n"), amd.PartitionsUnseen)
		startWithRollback(c, cpx)
		c.Edit(node, func() { node.Status.Conditions = nil })
		c.Wait(time.Minute)
		c.Expect(c.NodePartitioning(node)).To(And(BePhase(infra.NodePending), HaveCondition(infra.ConditionRolledBack, "RollingBack")))
		// With a malformed selector the plan keeps what it has, and so does not clear away the result for a deleted node.
		plan := NewPlan("plan", cpx)
		c.Edit(plan, func() { plan.Spec.Rules[0].Selector.MatchLabels = map[string]string{"malformed key": ""} })
		tc.then(c, node)
		c.Settle()
		c.Expect(c.NodePartitioning(node)).To(tc.outcome)
	})
}
