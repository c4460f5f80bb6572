package node_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/mig"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// These tests take NVIDIA nodes through rollouts, with the simulator of NVIDIA's agents.

var halves = NVIDIALayout("all-3g.40gb", "")

// addH100 adds a node whose MIG manager may reboot it, and which gets its faults once the agents have started.
func addH100(c *Cluster, faults ...agents.Fault) *corev1.Node {
	c.InstallNVIDIA(nvidia.Options{WithReboot: true})
	node := c.AddNVIDIANode(fleet.H100("gpu"))
	c.SetFaults(node, faults...)
	return node
}

func TestTheMIGManagerSucceeds(t *testing.T) {
	RunEach(t, map[string]string{
		"where the last config's success is still on the node": agents.AttemptDelayAnnotation,
		"where success comes long before the devices":          agents.PublishDelayAnnotation,
	}, func(c *Cluster, delay string) {
		node := addH100(c)
		c.Annotate(node, delay, "4s")
		c.Expect(c.Get(c.Apply(halves, node))).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, 16))
		c.Expect(c.NVIDIA.Record(node.Name)).To(BeSafelySelected())
	})
}

func TestALateSuccessOfTheLastConfigIsNotTakenForTheNewOnes(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := addH100(c, nvidia.StaleSuccess)
		c.Apply(halves, node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeApplying, "for its last run"))
		c.SetFaults(node)
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, 16))
	})
}

func TestTheMIGManagerFailsAndTheNodeStaysHeldUntilARetry(t *testing.T) {
	const applied, verified = infra.ConditionProfileApplied, infra.ConditionVerified
	type testCase struct {
		fault   agents.Fault
		profile infra.ProfileSpec
		// after is when it must fail: at once, or at a default timeout.
		after   time.Duration
		failure OmegaMatcher
		// devices are those after a retry without the fault, or 0 for no retry. reboots counts over both attempts.
		devices int64
		reboots int
	}
	RunEach(t, map[string]testCase{
		"when the GPUs are busy": {nvidia.Busy, halves, 0, HaveCondition(applied, "MIGConfigFailed", "could not apply all-3g.40gb"), 16, 0},
		"when pending lasts": {
			nvidia.PodsLinger, halves, 35 * time.Minute, HaveCondition(applied, "WaitingForManager", "Gave up", "state is pending"), 16, 0,
		},
		"when rebooting lasts": {
			nvidia.RebootNeverComes, halves, 35 * time.Minute, HaveCondition(applied, "WaitingForManager", "state is rebooting"), 0, 0,
		},
		"when a reboot does not help": {nvidia.RebootInVain, halves, 0, HaveCondition(applied, "MIGConfigFailed", "paused"), 16, 1},
		"when the plugin never returns": {
			nvidia.PluginNeverStarts, halves, 10 * time.Minute,
			HaveCondition(infra.ConditionOperatorReady, "AgentsNotReady", nvidia.Plugin), 16, 0,
		},
		"when a ready plugin offers nothing": {
			nvidia.NoDevices, halves, 5 * time.Minute, HaveCondition(verified, "GPUResourcesNotFound", "no allocatable GPUs"), 16, 0,
		},
		"when the sharing config is not taken": {
			nvidia.SharingIgnored, NVIDIALayout("", "time-sliced"), 5 * time.Minute,
			HaveCondition(verified, "AllocatableMismatch", "Expected 32 nvidia.com/gpu", "config-manager"), 32, 0,
		},
	}, func(c *Cluster, tc testCase) {
		node := addH100(c, tc.fault)
		c.Apply(tc.profile, node)
		expectFailureAfter(c, node, tc.after)
		c.Expect(c.NodePartitioning(node)).To(tc.failure)
		c.Expect(c.Get(node)).To(And(BeHeld(), HaveField("Spec.Taints", ContainElement(HaveField("Key", keys.TaintFailed)))))

		if tc.devices > 0 {
			c.SetFaults(node)
			c.Retry(node)
			c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, tc.devices))
		}
		c.Expect(c.NVIDIA.Record(node.Name)).To(And(BeSafelySelected(), HaveField("Reboots", tc.reboots)))
	})
}

func TestItFailsWhenSomeoneSelectsAnotherMIGConfig(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := addH100(c, nvidia.PodsLinger)
		c.Apply(halves, node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeApplying, "state is pending"))
		c.Label(node, nvidia.ConfigLabel, "all-2g.20gb")
		c.Settle()
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed, "is all-2g.20gb, not all-3g.40gb"))
	})
}

// labelModes are the two ways in which GPU Feature Discovery publishes its labels.
var labelModes = map[string]nvidia.Options{"where old labels stay": {}, "where labels go with their pod": {LabelsInFile: true}}

func TestAPluginThatAFailureLeftPausedComesBackEvenIfNothingIsToChange(t *testing.T) {
	RunEach(t, labelModes, func(c *Cluster, options nvidia.Options) {
		c.InstallNVIDIA(options)
		node := c.AddNVIDIANode(fleet.H100("gpu"))
		plan := c.Apply(halves, node)
		c.SetFaults(node, nvidia.Busy)
		c.Reapply(plan, NVIDIALayout("all-2g.20gb", ""))
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeFailed, "left NVIDIA's pods paused"))
		c.Expect(c.Get(node)).To(And(BeHeld(), Offer(fleet.NVIDIAGPU, 0)))
		c.Expect(metav1.HasLabel(node.ObjectMeta, "nvidia.com/gpu.product")).To(Equal(!options.LabelsInFile))

		c.Reapply(plan, halves)
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, 16))
		c.Expect(c.NVIDIA.Record(node.Name)).To(And(BeSafelySelected(), HaveField("Changes", 1)))
	})
}

func TestTheSingleStrategyGoesThroughALayoutWhoseLabelsHideTheNumberOfGPUs(t *testing.T) {
	RunEach(t, labelModes, func(c *Cluster, options nvidia.Options) {
		c.InstallNVIDIA(options)
		node := c.AddNVIDIANode(fleet.H100("gpu"))
		whole := node.Labels[keys.NodePool]
		expectChange(c, mig.Manager, node, Named("all-1g.10gb"), offers{fleet.NVIDIAGPU: 56})
		expectChange(c, mig.Manager, node, NVIDIALayout("two-1g.10gb", ""), offers{fleet.NVIDIAGPU: 16})
		expectChange(c, mig.Manager, node, NVIDIALayout("all-disabled", ""), offers{fleet.NVIDIAGPU: 8})
		c.Expect(node.Labels).To(HaveKeyWithValue(keys.NodePool, whole))
	})
}

func TestTheMixedStrategyGivesANodeSeveralTypesOfDevice(t *testing.T) {
	const small, medium, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-3g.40gb"
	Run(t, func(c *Cluster) {
		c.InstallNVIDIA(nvidia.Options{Strategy: "mixed"})
		node := c.AddNVIDIANode(fleet.H100("gpu"))
		expectChange(c, mig.Manager, node, NVIDIALayout("all-balanced", ""), offers{small: 16, medium: 8, large: 8})
		expectChange(c, mig.Manager, node, NVIDIALayout("", "time-sliced-slices"), offers{small + ".shared": 32, medium: 8, large: 8})
		expectChange(c, mig.Manager, node, NVIDIALayout("first-two-3g.40gb", "time-sliced"), offers{fleet.NVIDIAGPU: 24, large: 4})
		expectChange(c, mig.Manager, node, NVIDIALayout("all-1g.10gb.me", "unshared"), offers{small + ".me": 8})
		expectChange(c, mig.Manager, node, NVIDIALayout("all-disabled", ""), offers{fleet.NVIDIAGPU: 8})
		c.Expect(c.NVIDIA.Record(node.Name)).To(BeSafelySelected())
	})
}

func TestTimeSlicingAndMPSGoOnAndOffOnANodeWithoutMIG(t *testing.T) {
	RunEach(t, map[string]nvidia.Options{
		"under the GPU Operator":         {},
		"where labels go with their pod": {LabelsInFile: true},
		"under the plugin's chart":       {Chart: true, Strategy: "none"},
	}, func(c *Cluster, options nvidia.Options) {
		c.InstallNVIDIA(options)
		node := c.AddNVIDIANode(fleet.L40S("gpu"))
		c.Create(NewPod("service", node, "ReplicaSet", fleet.NVIDIAGPU))
		expectChange(c, mig.Manager, node, Named("time-sliced"), offers{fleet.NVIDIAGPU: 8})
		c.Expect(node.Labels).To(HaveKeyWithValue(keys.NodeShared, "true"))
		expectChange(c, mig.Manager, node, NVIDIALayout("all-disabled", "mps"), offers{fleet.NVIDIAGPU + ".shared": 8})
		c.Expect(node.Labels).To(HaveKeyWithValue(keys.NodeVRAM, "12Gi"))
		expectChange(c, mig.Manager, node, NVIDIALayout("", "unshared"), offers{fleet.NVIDIAGPU: 2})
		c.Expect(node.Labels).NotTo(HaveKey(nvidia.ConfigLabel))
		c.Expect(c.NVIDIA.Record(node.Name)).To(BeSafelySelected())
	})
}

func TestEveryPodIsDrainedIfTheManagerMayRebootAndThoseWithClaimsAlways(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := addH100(c, nvidia.NeedsReboot)
		c.Create(NewPod("no-gpus", node, "", ""))
		plan := c.Apply(halves, node)
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeDraining, "no-gpus"))
		c.Edit(plan, func() { plan.Spec.Drain.Force = true })
		c.Settle()
		c.Expect(c.Pods()).To(BeEmpty())

		// Other slices leave the MIG mode as it is, so there will be no reboot.
		withClaim := NewPod("with-claim", node, "", "")
		withClaim.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}}
		c.Create(withClaim, NewPod("no-gpus", node, "", ""))
		c.Reapply(plan, NVIDIALayout("all-2g.20gb", ""))
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, 24))
		c.Expect(c.Pods()).To(ConsistOf("no-gpus"))
		c.Expect(c.NVIDIA.Record(node.Name)).To(And(BeSafelySelected(), HaveField("Reboots", 1)))
	})
}

func TestTheMIGConfigsAreReadFromWhereTheManagerReadsThem(t *testing.T) {
	type testCase struct {
		options nvidia.Options
		devices int64
	}
	RunEach(t, map[string]testCase{
		"the node's own before the static ones": {nvidia.Options{}, 8},
		"an admin's before both":                {nvidia.Options{OwnConfigs: "own-configs"}, 16},
	}, func(c *Cluster, tc testCase) {
		c.InstallNVIDIA(tc.options)
		for name, count := range map[string]int{"gpu-mig-config": 1, "own-configs": 2} {
			text := fmt.Sprintf(`{version: v1, mig-configs: {all-disabled: [{devices: all, mig-enabled: false}],
				all-2g.20gb: [{devices: all, mig-enabled: true, mig-devices: {2g.20gb: %d}}]}}`, count)
			c.Create(&corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: nvidia.Namespace, Name: name}, Data: map[string]string{nvidia.ConfigKey: text},
			})
		}
		node := c.AddNVIDIANode(fleet.H100("gpu"))
		expectChange(c, mig.Manager, node, NVIDIALayout("all-2g.20gb", ""), offers{fleet.NVIDIAGPU: tc.devices})
	})
}

func TestASlicesSizeIsPredictedByTheCatalogueUntilTheNodeShowsIt(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddNVIDIANode(fleet.H100("gpu").Labels("nvidia.com/gpu.", "product=NVIDIA-B200 memory=183359"))
		sevenths := NVIDIALayout("all-1g.23gb", "")
		c.Expect(c.Resolve(mig.Manager, node, sevenths).Devices).To(ConsistOf(HaveField("GiB", int64(21))))
		c.Apply(sevenths, node)
		c.Expect(c.Devices(node)).To(And(ConsistOf(HaveField("GiB", int64(22))), Equal(c.Resolve(mig.Manager, node, sevenths).Devices)))
	})
}

func TestAnH200NVLGetsItsOwnEntriesAndSlicesOfTheSizePredicted(t *testing.T) {
	const small, medium, large = "nvidia.com/mig-1g.18gb", "nvidia.com/mig-2g.35gb", "nvidia.com/mig-3g.71gb"
	Run(t, func(c *Cluster) {
		c.InstallNVIDIA(nvidia.Options{Strategy: "mixed"})
		node := c.AddNVIDIANode(fleet.H100("gpu").Labels("nvidia.com/gpu.", "product=NVIDIA-H200-NVL memory=143771"))
		expectChange(c, mig.Manager, node, NVIDIALayout("all-balanced", ""), offers{small: 16, medium: 8, large: 8})
		expectChange(c, mig.Manager, node, NVIDIALayout("all-1g.35gb", ""), offers{"nvidia.com/mig-1g.35gb": 32})
		c.Expect(c.NodePartitioning(node).Status.Warnings).To(BeEmpty())
	})
}

func TestOldLabelsDoNotConfirmALayoutWithAsManyDevices(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddNVIDIANode(fleet.H100("gpu"))
		plan := c.Apply(halves, node)
		c.Annotate(node, agents.PublishDelayAnnotation, "2m")
		c.Reapply(plan, NVIDIALayout("two-1g.10gb", ""))
		c.Expect(c.Get(node)).To(And(BeHeld(), HaveField("Labels", ContainElement(HaveSuffix("-MIG-3g.40gb")))))
		c.Wait(3 * time.Minute)
		c.Expect(c.Get(node)).To(And(Serve(fleet.NVIDIAGPU, 16), HaveField("Labels", HaveKeyWithValue(keys.NodeVRAM, "10Gi"))))
	})
}

func TestANodeWhoseKubeletTheManagerStopsIsWarnedOfAndComesBack(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddNVIDIANode(fleet.H100("gpu").Label("nvidia.com/gpu.deploy.driver", "pre-installed"))
		c.Annotate(node, agents.AttemptDelayAnnotation, "2m")
		c.Apply(halves, node)
		c.Expect(c.NodePartitioning(node)).
			To(And(BePhase(infra.NodeApplying), HaveField("Status.Warnings", ContainElement(ContainSubstring("stops the kubelet")))))
		ready := node.Status.Conditions
		c.Edit(node, func() { node.Status.Conditions = fleet.H100("gpu").NotReady().Node().Status.Conditions })
		c.Wait(time.Minute)
		c.Edit(node, func() { node.Status.Conditions = ready })
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, 16))
		c.Expect(c.NVIDIA.Record(node.Name)).To(HaveField("Changes", 1))
	})
}
