package node_test

import (
	"cmp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/dcm"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// These tests take AMD nodes through rollouts, with the simulator of AMD's agents.

var (
	cpx   = Named("cpx_nps4_all")
	split = AMDLayout("CPX", "NPS4")
	// counted is cpx with its number of GPUs stated, as older generations of DCM demand.
	counted = Named("counted")
)

// dcmTrouble is a node on which something goes wrong.
type dcmTrouble struct {
	fault      agents.Fault
	generation amd.Generation
	// before is a profile that DCM has applied already.
	before       string
	attemptDelay string
}

func (d dcmTrouble) addNode(c *Cluster) *corev1.Node {
	builder := fleet.MI300X("gpu")
	if d.before == "cpx_nps1_all" {
		builder = fleet.MI300XCPX("gpu")
	}
	node := c.AddAMDNode(builder)
	c.AddDCMProfile("counted", "CPX", "NPS4", 8)
	c.AddDCMProfile("whole", "SPX", "NPS1", 8)
	c.Annotate(node, amd.GenerationAnnotation, string(d.generation))
	if d.before != "" {
		c.Label(node, amd.ProfileLabel, d.before)
		c.Wait(time.Second)
		c.Expect(c.Get(node)).To(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "success")))
	}
	c.SetFaults(node, d.fault)
	c.Annotate(node, agents.AttemptDelayAnnotation, cmp.Or(d.attemptDelay, "0s"))
	return node
}

func TestDCMSucceeds(t *testing.T) {
	type testCase struct {
		dcmTrouble
		profile infra.ProfileSpec
		devices int64
	}
	RunEach(t, map[string]testCase{
		"where the last profile's success is still there":   {dcmTrouble{"", amd.GenerationA, "whole", "3s"}, counted, 64},
		"where that success is written during the new run":  {dcmTrouble{amd.StaleSuccess, amd.GenerationB, "whole", "5s"}, counted, 64},
		"where the last profile's event comes late too":     {dcmTrouble{amd.LateResult, amd.GenerationC, "default", "5s"}, cpx, 64},
		"where its write of the state is lost":              {dcmTrouble{fault: amd.LostStateWrite}, cpx, 64},
		"where only the memory mode changes":                {dcmTrouble{before: "cpx_nps1_all"}, cpx, 64},
		"with 63 devices, if the profile expects no number": {dcmTrouble{fault: amd.OneDeviceShort}, cpx, 63},
	}, func(c *Cluster, tc testCase) {
		node := tc.addNode(c)
		c.Expect(c.Get(c.Apply(tc.profile, node))).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, tc.devices))
		c.Expect(c.AMD.Record(node.Name)).To(HaveField("Modes", HaveEach("CPX/NPS4")))
	})
}

func TestDCMFailsAndTheNodeStaysHeld(t *testing.T) {
	const applied, verified = infra.ConditionProfileApplied, infra.ConditionVerified
	type testCase struct {
		dcmTrouble
		profile infra.ProfileSpec
		// after is when it must fail: at a default timeout, at once, or when DCM gives up.
		after             time.Duration
		condition, reason string
		texts             []string
		// retried says to mend the fault and try again. One case for each phase does.
		retried bool
	}
	RunEach(t, map[string]testCase{
		"when DCM gives up on a busy GPU": {
			dcmTrouble{fault: amd.Busy}, cpx, 29 * time.Minute, applied, "PartitionFailure", []string{"busy"}, true,
		},
		"when DCM never answers": {
			dcmTrouble{attemptDelay: "1h"}, cpx, 35 * time.Minute, applied, "WaitingForManager",
			[]string{"Gave up after 35m", "no result for cpx_nps4_all"}, false,
		},
		"when DCM refuses a mode that the hardware lacks": {
			dcmTrouble{fault: amd.UnsupportedMode}, cpx, 0, applied, "InvalidProfileInfo", []string{"does not support"}, false,
		},
		"when an old DCM keeps trying such a mode": {
			dcmTrouble{fault: amd.UnsupportedMode, generation: amd.GenerationA, attemptDelay: "1m"}, counted, 35 * time.Minute,
			applied, "PartitionRetrying", []string{"does not support", "Gave up after 35m"}, false,
		},
		"when an old DCM refuses a profile without a count": {
			dcmTrouble{generation: amd.GenerationB}, cpx, 0, applied, "InvalidProfileInfo", []string{"do not add up"}, false,
		},
		"when the plugin never returns": {
			dcmTrouble{fault: amd.PluginNeverStarts}, cpx, 10 * time.Minute, infra.ConditionOperatorReady, "AgentsNotReady",
			[]string{amd.Plugin}, true,
		},
		"with 63 devices where 64 are expected": {
			dcmTrouble{fault: amd.OneDeviceShort}, Expecting(cpx, fleet.GPU, 64), 5 * time.Minute, verified, "AllocatableMismatch",
			[]string{"Expected 64 amd.com/gpu; the node offers 63", "BMC"}, false,
		},
		"with 8 devices for 64": {
			dcmTrouble{fault: amd.PartitionsUnseen}, cpx, 5 * time.Minute, verified, "AllocatableMismatch",
			[]string{"Expected 64 devices", "offers 8 amd.com/gpu", "1.31.0.9"}, true,
		},
		"when a ready plugin offers nothing": {
			dcmTrouble{fault: amd.NoDevices}, cpx, 5 * time.Minute, verified, "GPUResourcesNotFound",
			[]string{"no allocatable GPUs"}, false,
		},
	}, func(c *Cluster, tc testCase) {
		node := tc.addNode(c)
		plan := c.Apply(tc.profile, node)
		expectFailureAfter(c, node, tc.after)
		c.Expect(c.NodePartitioning(node)).To(And(BePhase(infra.NodeFailed, tc.texts...), HaveCondition(tc.condition, tc.reason)))
		c.Expect(c.Get(node)).To(BeHeld())
		c.Expect(node.Spec.Taints).To(ContainElement(HaveField("Key", BeElementOf(amd.Taint, keys.TaintFailed))))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded, tc.texts...))
		c.Expect(c.Events(node)).To(ContainElement(And(HavePrefix("PartitioningFailed"), ContainSubstring(tc.texts[0]))))

		if tc.retried {
			c.SetFaults(node)
			c.Retry(node)
			c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
			c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		}
	})
}

// expectFailureAfter is called when a rollout has just settled. It checks that the node fails neither much earlier nor much later.
func expectFailureAfter(c *Cluster, node *corev1.Node, after time.Duration) {
	if after > 0 {
		c.Wait(after - 20*time.Second)
		c.Expect(c.NodePartitioning(node).Status.Phase).NotTo(Equal(infra.NodeFailed))
		c.Wait(20 * time.Second)
	}
	c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed))
}

func TestAFailureOfDCMThatTurnsToSuccessIsWaitedOut(t *testing.T) {
	RunEach(t, map[string]agents.Fault{"with its state": "", "without its state": amd.LostStateWrite}, func(c *Cluster, next agents.Fault) {
		node := dcmTrouble{fault: amd.Busy, generation: amd.GenerationB}.addNode(c)
		c.Apply(counted, node)
		c.Expect(c.Get(node)).To(HaveField("Labels", HaveKeyWithValue(amd.StateLabel, "failure")))
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeApplying, "PartitionRetrying", "busy"))

		c.SetFaults(node, next)
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(node.Labels).NotTo(HaveKeyWithValue(amd.StateLabel, "failure"))
		c.Expect(c.AMD.Record(node.Name).Runs).To(HaveLen(1))
	})
}

func TestANodeThatIsDeletedMidwayFails(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"), amd.Busy)
		plan := c.Apply(cpx, node)
		c.Delete(node)
		c.Settle()
		c.Expect(c.NodePartitioning(node)).To(And(
			BePhase(infra.NodeFailed, "was deleted during the phase Applying"), HaveField("Finalizers", BeEmpty()),
		))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded, "was deleted"))
	})
}

// offers are allocatable devices by resource name.
type offers = map[corev1.ResourceName]int64

// expectChange gives a node a profile through its own plan. The node must then have the wanted devices, as the driver predicted,
// and its flavor must have quota for them.
func expectChange(c *Cluster, manager driver.Manager, node *corev1.Node, spec infra.ProfileSpec, want offers) {
	predicted := c.Resolve(manager, node, spec)
	if plan := NewPlan(node.Name, spec); len(c.NodePartitionings()) > 0 {
		c.Reapply(plan, spec)
	} else {
		c.Start(plan)
	}
	c.Expect(c.NodePartitioning(node)).To(And(BePhase(infra.NodeSucceeded), HaveField("Spec.Profile", spec)))
	c.Expect(c.Devices(node)).To(And(Equal(predicted.Devices), HaveLen(len(want))))
	for name, count := range want {
		c.Expect(node).To(Serve(name, count))
		c.Expect(c.Quota(node.Labels[keys.NodePool], name)).To(Equal(count))
	}
}

func TestEveryGenerationOfDCMGoesThereAndBack(t *testing.T) {
	type testCase struct {
		generation   amd.Generation
		options      amd.Options
		split, whole corev1.ResourceName
	}
	cases := map[string]testCase{}
	for _, generation := range []amd.Generation{amd.GenerationA, amd.GenerationB, amd.GenerationC} {
		cases[string(generation)+" with single naming"] = testCase{generation, amd.Options{}, fleet.GPU, fleet.GPU}
		cases[string(generation)+" with mixed naming"] = testCase{
			generation, amd.Options{MixedNaming: true, PartitionLabel: true}, "amd.com/cpx_nps4", "amd.com/spx_nps1",
		}
	}
	RunEach(t, cases, func(c *Cluster, tc testCase) {
		c.InstallAMD(tc.options)
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Annotate(node, amd.GenerationAnnotation, string(tc.generation))
		// With delays, a step that does not wait finds what the last layout left.
		c.Annotate(node, agents.AttemptDelayAnnotation, "1s")
		c.Annotate(node, agents.PublishDelayAnnotation, "1s")
		expectChange(c, dcm.Manager, node, split, offers{tc.split: 64})
		c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach("CPX/NPS4"))
		expectChange(c, dcm.Manager, node, AMDLayout("SPX", "NPS1"), offers{tc.whole: 8})
		c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
	})
}

func TestTwoModesOnOneNode(t *testing.T) {
	Run(t, func(c *Cluster) {
		c.InstallAMD(amd.Options{MixedNaming: true})
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		expectChange(c, dcm.Manager, node, Named("heterogeneous_example"), offers{"amd.com/cpx_nps1": 16, "amd.com/spx_nps1": 6})
	})
}

func TestADevicePluginThatToleratesTheTaintIsRestarted(t *testing.T) {
	Run(t, func(c *Cluster) {
		c.InstallAMD(amd.Options{PluginToleratesTaint: true, MixedNaming: true})
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Apply(split, node)
		c.Expect(c.Get(node)).To(And(Serve("amd.com/cpx_nps4", 64), Offer("amd.com/spx_nps1", 0)))
		c.Expect(c.NodePartitioning(node).Status.Warnings).To(ContainElement(ContainSubstring(amd.Plugin + " tolerates the taint")))
	})
}
