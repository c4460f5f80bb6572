package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// preflightCase is a node that a profile must leave untouched, and how its NodePartitioning must say why.
type preflightCase struct {
	node    func(*Cluster) *corev1.Node
	profile infra.ProfileSpec
	outcome OmegaMatcher
}

func (tc preflightCase) run(c *Cluster) {
	node := tc.node(c)
	before := node.DeepCopy()
	c.Apply(tc.profile, node)
	c.Expect(c.NodePartitioning(node)).To(tc.outcome)
	c.Get(node)
	if c.NodePartitioning(node).Status.Phase == infra.NodeSucceeded {
		// It gets a record of its layout, and nothing else.
		c.Expect(node.Annotations).To(HaveKey(keys.Verified))
		before.Annotations[keys.Verified], before.ResourceVersion = node.Annotations[keys.Verified], node.ResourceVersion
	}
	c.Expect(node).To(BeComparableTo(before))
}

func ends(phase infra.NodePhase, reason string, texts ...string) OmegaMatcher {
	return And(BePhase(phase), HaveReason(reason, texts...))
}

func withoutAgents(builder fleet.Builder) func(*Cluster) *corev1.Node {
	return func(c *Cluster) *corev1.Node { return c.AddNode(builder) }
}

func TestPreflightLeavesAnAMDNodeUntouched(t *testing.T) {
	on := func(builder fleet.Builder, faults ...agents.Fault) func(*Cluster) *corev1.Node {
		return func(c *Cluster) *corev1.Node { return c.AddAMDNode(builder, faults...) }
	}
	invalid := func(texts ...string) OmegaMatcher { return ends(infra.NodeFailed, "InvalidProfile", texts...) }
	mi300x, onlyMI300X := fleet.MI300X("n"), Named("cpx_nps1_all")
	onlyMI300X.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu.amd.com/model": "MI300X"}}
	withDRA := func(c *Cluster) *corev1.Node {
		c.Create(new(fleet.PublishedMI300Xs("n", 8).ResourceSlice))
		return c.AddAMDNode(mi300x)
	}
	RunEach(t, map[string]preflightCase{
		"if DCM has no such profile": {
			on(mi300x), Named("cpx_typo"), ends(infra.NodeFailed, "DCMProfileNotFound", `no profile "cpx_typo"`, "cpx_nps4_all"),
		},
		"if the profile is for more cards":   {on(mi300x.GPUs(4)), Named("for-eight"), invalid("is for 8 GPUs, and the node has 4")},
		"if the profile pairs SPX with NPS4": {on(mi300x), Named("bad-pair"), invalid("SPX works only with NPS1")},
		"if the model cannot be split":       {on(fleet.MI210("n")), AMDLayout("CPX", "NPS1"), invalid("asks for CPX", "mi210")},
		"if the model lacks the mode":        {on(fleet.MI300A("n")), AMDLayout("QPX", "NPS1"), invalid("asks for QPX", "mi300a")},
		"if the plugin offers only one mode": {on(mi300x), Named("heterogeneous_example"), invalid("resource_naming_strategy")},
		"if it does not match the target selector": {
			on(fleet.MI325X("n")), onlyMI300X,
			And(BePhase(infra.NodeSkipped), HaveCondition(infra.ConditionProfileMismatch, "ProfileMismatch", "MI300X")),
		},
		"if it has no GPUs":            {withoutAgents(fleet.CPU("n")), split, ends(infra.NodeSkipped, "NoAMDGPUs", "no AMD GPUs")},
		"if a DRA driver has its GPUs": {withDRA, cpx, ends(infra.NodeSkipped, "UsesDRA", "DRA driver")},
		"if it has the layout already": {on(mi300x), AMDLayout("SPX", "NPS1"), ends(infra.NodeSucceeded, "AlreadyApplied")},
		"while it is not ready":        {on(mi300x.NotReady()), split, ends(infra.NodePending, "NodeNotReady")},
		"while DCM is not installed there": {
			withoutAgents(mi300x), split, ends(infra.NodePending, "ManagerNotReady", "No DaemonSet of AMD's Device Config Manager"),
		},
		"while DCM's pod is not ready": {
			on(mi300x, amd.DCMNeverStarts), split, ends(infra.NodePending, "ManagerNotReady", amd.DCM+" has no ready pod"),
		},
	}, func(c *Cluster, tc preflightCase) {
		c.InstallAMD(amd.Options{})
		c.AddDCMProfile("for-eight", "CPX", "NPS1", 8)
		c.AddDCMProfile("bad-pair", "SPX", "NPS4", 8)
		config := c.DCMConfig()
		tc.run(c)
		c.Expect(c.AMD.Record("n").Runs).To(BeEmpty())
		c.Expect(c.DCMConfig()).To(Equal(config))
	})
}

func TestPreflightLeavesAnNVIDIANodeUntouched(t *testing.T) {
	on := func(builder fleet.Builder, faults ...agents.Fault) func(*Cluster) *corev1.Node {
		return func(c *Cluster) *corev1.Node { return c.AddNVIDIANode(builder, faults...) }
	}
	fails := func(reason string, texts ...string) OmegaMatcher { return ends(infra.NodeFailed, reason, texts...) }
	waits := func(reason string, texts ...string) OmegaMatcher { return ends(infra.NodePending, reason, texts...) }
	h100, sliced := fleet.H100("n"), NVIDIALayout("all-1g.10gb", "")
	guest := h100.Labels("nvidia.com/", "vgpu.present=true vgpu.host-driver-version=550.54")
	under := func(options nvidia.Options) func(*Cluster) *corev1.Node {
		return func(c *Cluster) *corev1.Node {
			c.InstallNVIDIA(options)
			return c.AddNVIDIANode(h100)
		}
	}
	otherNamespace := func(c *Cluster) *corev1.Node {
		c.ChangeSettings(func(s *settings.Settings) { s.NVIDIA.Namespaces = []string{"elsewhere"} })
		return c.AddNVIDIANode(h100)
	}
	RunEach(t, map[string]preflightCase{
		"a card without MIG": {on(fleet.L4("n")), sliced, fails("NotMIGCapable", "NVIDIA-L4 is not MIG-capable")},
		"a vGPU guest":       {on(guest), sliced, fails("NotMIGCapable", "vGPU guest")},
		"an unknown config": {
			on(h100), NVIDIALayout("all-typo", ""), fails("MIGConfigNotFound", `no config "all-typo"`, "all-3g.40gb"),
		},
		"unknown sharing":       {on(h100), NVIDIALayout("", "typo"), fails("PluginConfigNotFound", `no config "typo"`, "time-sliced")},
		"another card's slices": {on(h100), NVIDIALayout("all-1g.5gb", ""), fails("InvalidProfile", "does not have")},
		"several sizes": {
			on(h100), NVIDIALayout("all-balanced", ""), fails("InvalidProfile", "mixes the profiles", "single strategy"),
		},
		"some GPUs left whole":   {on(h100), NVIDIALayout("first-two-3g.40gb", ""), fails("InvalidProfile", "leaves some GPUs whole")},
		"no instances":           {on(h100), NVIDIALayout("all-enabled", ""), fails("InvalidProfile", "makes no instances")},
		"MPS on MIG":             {on(h100), NVIDIALayout("all-1g.10gb", "mps"), fails("InvalidProfile", "MPS does not work on MIG")},
		"the strategy none":      {under(nvidia.Options{Strategy: "none"}), sliced, fails("InvalidProfile", "strategy none")},
		"a node of GKE":          {withoutAgents(fleet.GKEA100("n")), sliced, fails("NoManager", "node pool")},
		"a profile for AMD":      {on(h100), split, ends(infra.NodeSkipped, "NoAMDGPUs")},
		"an AMD node":            {withoutAgents(fleet.MI300X("n")), sliced, ends(infra.NodeSkipped, "NoNVIDIAGPUs")},
		"a node without GPUs":    {withoutAgents(fleet.CPU("n")), Named("all-disabled"), ends(infra.NodeSkipped, "NoSuitableGPUs")},
		"the layout that it has": {on(h100), NVIDIALayout("all-disabled", "unshared"), ends(infra.NodeSucceeded, "AlreadyApplied")},
		"no manager": {
			on(h100.WithoutLabels(nvidia.ConfigLabel)), sliced, waits("ManagerNotReady", "No DaemonSet of NVIDIA's MIG"),
		},
		"MPS under the mixed strategy": {
			under(nvidia.Options{Strategy: "mixed"}), NVIDIALayout("", "mps"), fails("InvalidProfile", "even on whole GPUs"),
		},
		"MIG under the plugin's chart": {
			under(nvidia.Options{Chart: true}), sliced, waits("ManagerNotReady", "No DaemonSet of NVIDIA's MIG"),
		},
		"a manager that is down": {on(h100, nvidia.ManagerNeverStarts), sliced, waits("ManagerNotReady", "has no ready pod")},
		"a manager that is busy": {
			withoutAgents(h100.Label(nvidia.StateLabel, "pending")), sliced, waits("ManagerBusy", "state is pending"),
		},
		"an untrusted namespace": {otherNamespace, sliced, waits("PluginNotFound", "[elsewhere]", "nvidia.namespaces")},
	}, func(c *Cluster, tc preflightCase) { tc.run(c) })
}

func TestPreflightGivesUpOnATaintThatWouldKeepAMDsPodsFromComingBack(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Edit(node, func() {
			node.Spec.Taints = []corev1.Taint{{Key: "team", Value: "vision", Effect: corev1.TaintEffectNoSchedule}}
		})
		c.Apply(split, node)
		expectFailureAfter(c, node, 10*time.Minute)
		c.Expect(c.NodePartitioning(node)).To(HaveReason("TaintNotTolerated", "does not tolerate the taint team=vision:NoSchedule"))
		c.Expect(c.MostOutOfService()).To(BeZero())
	})
}

func TestPreflightWarnsOfADaemonSetThatTheTaintEvicts(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Create(NewPod("cni", node, "DaemonSet", ""))
		plan := c.Apply(cpx, node)
		c.Expect(c.NodePartitioning(node)).To(And(
			BePhase(infra.NodeSucceeded), HaveField("Status.Warnings", ContainElement(ContainSubstring(Namespace+"/cni"))),
		))
		c.Expect(c.Events(plan)).To(ContainElement(And(HavePrefix("PartitioningWarning"), ContainSubstring("/cni"))))
	})
}
