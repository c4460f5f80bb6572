package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

func TestThreeFailuresInARowStopAPolicyUntilAnAdminSaysToGoOn(t *testing.T) {
	run(t, 4, func(f *fixture) {
		spec := &f.policy.Spec
		spec.OnFailure, spec.Cooldown, spec.Timeouts.Verify = infra.Rollback, "1h", "10s"
		for _, node := range f.nodes {
			f.SetFaults(node, amd.PartitionsUnseen)
		}
		f.submit("small", 1, 1, true)
		f.start()
		f.Wait(90 * time.Second)
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Failed", "gpu-1>split:Failed", "gpu-2>split:Failed"))
		f.Expect(f.policy).To(And(BePhase(infra.PolicyStopped), HaveReason("RepeatedFailures", "3 failures")))
		for _, node := range f.nodes {
			f.Expect(f.Get(node)).To(Serve(fleet.GPU, 8))
			f.SetFaults(node)
		}

		f.Retry(f.nodes[0])
		f.Expect(f.decisions()).To(And(HaveLen(4), ContainElements("gpu-0>split:Dismissed", HaveSuffix(">split:Succeeded"))))
	})
}

func TestANodeThatFailedIsTriedLast(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.policy.Spec.OnFailure, f.policy.Spec.Timeouts.Verify = infra.Rollback, "10s"
		f.SetFaults(f.nodes[0], amd.PartitionsUnseen)
		small := f.submit("small", 1, 1, true)
		f.start()
		// The demand pauses until the failed node is past its cooldown, so that both nodes could be chosen.
		f.Delete(small)
		f.Wait(30 * time.Second)
		f.Create(small)
		f.Settle()
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Failed", "gpu-1>split:Succeeded"))
	})
}

func TestAFailedNodeIsHeldUntilItsNodePartitioningIsDeleted(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.SetFaults(f.nodes[0], amd.UnsupportedMode)
		f.submit("small", 1, 1, true)
		f.start()
		f.SetFaults(f.nodes[0])
		f.Wait(time.Minute)
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Failed"))
		f.Expect(f.Get(f.nodes[0])).To(BeHeld())

		f.Retry(f.nodes[0])
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Dismissed", "gpu-0>split:Succeeded"))
		f.Expect(f.Get(f.nodes[0])).To(Serve(fleet.GPU, 64))
	})
}

func TestANewPolicyGivesAFailedNodeOfItsNamesakeThePreviousProfile(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.SetFaults(f.nodes[0], amd.UnsupportedMode)
		namesake, small := f.policy.DeepCopy(), f.submit("small", 1, 1, true)
		f.start()
		f.Delete(small, f.policy)
		f.Settle()
		f.policy = namesake
		f.start()
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>whole:Succeeded"))
		f.Expect(f.Get(f.nodes[0])).To(Serve(fleet.GPU, 8))
	})
}

func TestAChangeOfADeletedNamesakeIsNotTakenForAFailure(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.SetFaults(f.nodes[0], amd.Busy)
		namesake := f.policy.DeepCopy()
		f.submit("small", 1, 1, true)
		f.start()
		f.Delete(f.policy)
		f.policy = namesake
		f.start()
		f.Expect(f.NodePartitioning(f.nodes[0])).To(BePhase(infra.NodeApplying))
		f.Expect(f.decisions()).To(BeEmpty())
	})
}

func TestANodeThatAPlanLeftFailedIsNamedAndLeftAlone(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.SetFaults(f.nodes[0], amd.UnsupportedMode)
		f.Delete(f.Apply(Named("cpx_nps1_all"), f.nodes[0]))
		f.policy.Spec.Profiles[1].MinNodes = 1
		f.start()
		f.Expect(f.decisions()).To(ConsistOf("gpu-1>split:Succeeded"))
		f.Expect(f.policy).To(BePhase(infra.PolicyActive, "Node gpu-0 is still held"))
	})
}

func TestARollbackOutlastsTheSelectionOfItsNode(t *testing.T) {
	run(t, 1, func(f *fixture) {
		node := f.nodes[0]
		f.policy.Spec.OnFailure, f.policy.Spec.Timeouts.Verify = infra.Rollback, "30s"
		f.SetFaults(node, amd.PartitionsUnseen)
		f.submit("small", 1, 1, true)
		f.start()
		// A node that is not ready keeps the rollback waiting in preflight.
		f.Edit(node, func() { node.Status.Conditions = nil })
		f.Wait(30 * time.Second)
		f.Edit(f.policy, func() { f.policy.Spec.Selector.MatchLabels = map[string]string{"no": "node"} })
		f.Settle()
		f.Expect(f.Get(f.policy)).To(HaveReason("NoNodes"))
		f.Expect(f.NodePartitioning(node)).To(And(
			BePhase(infra.NodePending), HaveCondition(infra.ConditionRolledBack, "RollingBack"), HaveField("DeletionTimestamp", BeNil()),
		))
	})
}

func TestADriftedNodeIsRepairedOnlyIfThePolicyAsks(t *testing.T) {
	RunEach(t, map[string]infra.OnDrift{"Verify": infra.Verify, "Repair": infra.Repair}, func(c *Cluster, onDrift infra.OnDrift) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"), node)
		f.policy.Spec.OnDrift, f.policy.Spec.Profiles[1].MinNodes = onDrift, 1
		f.start()
		f.Edit(f.policy, func() { f.policy.Spec.Profiles[1].MinNodes = 0 })
		f.Expect(f.Get(node)).To(Serve(fleet.GPU, 64))

		f.Edit(node, func() {
			delete(node.Labels, amd.ProfileLabel)
			node.Annotations[amd.RebootAnnotation] = ""
		})
		f.Wait(2 * time.Minute)
		f.Expect(f.Get(node)).To(Serve(fleet.GPU, map[infra.OnDrift]int64{infra.Verify: 8, infra.Repair: 64}[onDrift]))
	})
}

func TestAPolicyStopsAtThreeHeldNodesAlthoughOthersSucceed(t *testing.T) {
	run(t, 8, func(f *fixture) {
		for i := 0; i < len(f.nodes); i += 2 {
			f.SetFaults(f.nodes[i], amd.UnsupportedMode)
		}
		f.policy.Spec.Profiles[1].MinNodes = 8
		f.start()
		f.Wait(2 * time.Minute)
		f.Expect(f.decisions()).To(HaveExactElements(
			"gpu-0>split:Failed", "gpu-1>split:Succeeded", "gpu-2>split:Failed", "gpu-3>split:Succeeded", "gpu-4>split:Failed"))
		f.Expect(f.policy).To(And(BePhase(infra.PolicyStopped), HaveReason("RepeatedFailures", "3 nodes are held")))

		f.SetFaults(f.nodes[0])
		f.Retry(f.nodes[0])
		f.Expect(f.decisions()).To(ContainElement("gpu-0>split:Succeeded"))
	})
}
