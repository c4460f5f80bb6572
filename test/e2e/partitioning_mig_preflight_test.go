package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	. "github.com/kaiwo-scheduling/kaiwo/test/internal/harness"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var _ = Describe("NVIDIA partitioning preflight", func() {
	type trial struct {
		node    *corev1.Node
		profile infra.ProfileSpec
		outcome types.GomegaMatcher
	}
	ends := func(phase infra.NodePhase, reason string, texts ...string) types.GomegaMatcher {
		return And(BePhase(phase, texts...), HaveField("Status.Conditions", ContainElement(HaveField("Reason", reason))))
	}
	h100 := func(name string) *corev1.Node { return NVIDIANode(fleet.H100(name)) }
	sliced := NVIDIALayout("all-1g.10gb", "")

	// The nodes go side by side, as each takes a while to settle.
	expectUntouched := func(ctx context.Context, trials ...trial) {
		var nodes []*corev1.Node
		for _, t := range trials {
			nodes = append(nodes, t.node)
		}
		AddNodes(ctx, nodes...)
		for _, t := range trials {
			By(t.node.Name)
			if t.node.Labels[nvidia.DeployPlugin] != "" && t.node.Annotations[agents.FaultsAnnotation] == "" {
				AwaitNVIDIA(ctx, t.node)
			}
			Expect(Latest(ctx, t.node)()).Error().NotTo(HaveOccurred())
			before := t.node.DeepCopy()
			plan := StartPlanFor(ctx, t.node, t.profile, infra.Timeouts{})
			Eventually(ctx, PartitioningOf(ctx, plan, t.node)).Should(t.outcome)
			Expect(Latest(ctx, t.node)()).To(And(HaveField("Spec", before.Spec), HaveField("Annotations", before.Annotations)))
			for _, label := range []string{nvidia.ConfigLabel, nvidia.StateLabel, nvidia.SharingLabel, keys.Plan} {
				Expect(t.node.Labels[label]).To(Equal(before.Labels[label]), label)
			}
		}
	}

	It("refuses what a node cannot do, and leaves it untouched", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		guest := fleet.H100("guest").Labels("nvidia.com/", "vgpu.present=true vgpu.host-driver-version=550.54")
		expectUntouched(ctx,
			trial{NVIDIANode(fleet.L4("l4")), sliced, ends(infra.NodeFailed, "NotMIGCapable", "NVIDIA-L4 is not MIG-capable")},
			trial{NVIDIANode(guest), sliced, ends(infra.NodeFailed, "NotMIGCapable", "vGPU guest")},
			trial{
				h100("unknown"), NVIDIALayout("all-typo", ""),
				ends(infra.NodeFailed, "MIGConfigNotFound", `no config "all-typo"`, "all-3g.40gb"),
			},
			trial{
				h100("unknown-sharing"), NVIDIALayout("", "typo"),
				ends(infra.NodeFailed, "PluginConfigNotFound", `no config "typo"`, "time-sliced"),
			},
			trial{h100("other-card"), NVIDIALayout("all-1g.5gb", ""), ends(infra.NodeFailed, "InvalidProfile", "does not have")},
			trial{
				h100("balanced"), NVIDIALayout("all-balanced", ""),
				ends(infra.NodeFailed, "InvalidProfile", "mixes the profiles", "single strategy"),
			},
			trial{
				h100("partly"), NVIDIALayout("first-two-3g.40gb", ""), ends(infra.NodeFailed, "InvalidProfile", "leaves some GPUs whole"),
			},
			trial{h100("empty"), NVIDIALayout("all-enabled", ""), ends(infra.NodeFailed, "InvalidProfile", "makes no instances")},
			trial{h100("mps"), NVIDIALayout("all-1g.10gb", "mps"), ends(infra.NodeFailed, "InvalidProfile", "MPS does not work on MIG")},
			trial{fleet.GKEA100("gke").Node(), sliced, ends(infra.NodeFailed, "NoManager", "node pool")},
			trial{h100("amd-profile"), AMDLayout("CPX", "NPS4"), ends(infra.NodeSkipped, "NoAMDGPUs")},
			trial{fleet.MI300X("mi300x").Node(), sliced, ends(infra.NodeSkipped, "NoNVIDIAGPUs")},
			trial{fleet.CPU("cpu").Node(), infra.ProfileSpec{ProfileName: "all-disabled"}, ends(infra.NodeSkipped, "NoSuitableGPUs")},
			trial{h100("whole"), NVIDIALayout("all-disabled", "unshared"), ends(infra.NodeSucceeded, "AlreadyApplied")},
			trial{
				NVIDIANode(fleet.H100("no-manager").WithoutLabels(nvidia.ConfigLabel)), sliced,
				ends(infra.NodePending, "ManagerNotReady", "No DaemonSet of NVIDIA's MIG manager"),
			},
			trial{
				NVIDIANode(fleet.H100("manager-down"), nvidia.ManagerNeverStarts), sliced,
				ends(infra.NodePending, "ManagerNotReady", "has no ready pod"),
			},
			trial{
				fleet.H100("at-work").Label(nvidia.StateLabel, "pending").Node(),
				sliced, ends(infra.NodePending, "ManagerBusy", "state is pending"),
			},
		)
	})

	It("refuses MIG under the strategy none", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{Strategy: "none"})
		expectUntouched(ctx, trial{h100("gpu"), sliced, ends(infra.NodeFailed, "InvalidProfile", "strategy none")})
	})

	It("trusts only the namespaces of its settings", func(ctx context.Context) {
		StartNVIDIA(ctx, nvidia.Options{})
		Expect(Box.StartOperator(ctx, "nvidia: {namespaces: [elsewhere]}")).To(Succeed())
		expectUntouched(ctx, trial{h100("gpu"), sliced, ends(infra.NodePending, "PluginNotFound", "[elsewhere]", "nvidia.namespaces")})
	})
})
