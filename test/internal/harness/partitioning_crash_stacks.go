package harness

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// CrashStack is the part of a CrashStory that is one vendor's.
type CrashStack struct {
	profile  infra.ProfileSpec
	resource corev1.ResourceName
	// addBusyNodes adds nodes that have the stack, a flavor, and a bare Pod on one GPU.
	addBusyNodes func(ctx context.Context, count int) []*corev1.Node
	// checkRecord is given the number of runs that the plan must have caused.
	checkRecord func(node *corev1.Node, runs int)
	// restore checks and undoes what a play has added to the stack.
	restore func(context.Context)
}

// DCMStack starts AMD's agents for a CrashStory. Like MIGStack, it adds two idle nodes that keep both flavors in being, which spares
// each play the wait for Kueue.
func DCMStack(ctx context.Context) CrashStack {
	AddNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XCPX("split").Node())
	simulator, config := StartAMD(ctx, amd.Options{}), DCMConfigMap(amd.ConfigMap)
	Expect(Latest(ctx, config)()).Error().NotTo(HaveOccurred())
	shipped := config.Data[amd.ConfigKey]
	return CrashStack{
		profile: AMDLayout("CPX", "NPS4"), resource: fleet.GPU, addBusyNodes: AddBusyNodes,
		checkRecord: func(node *corev1.Node, runs int) {
			Expect(simulator.Record(node.Name)).
				To(And(HaveField("Runs", HaveLen(runs)), HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false)))
		},
		restore: func(ctx context.Context) {
			Expect(Latest(ctx, config)()).Error().NotTo(HaveOccurred())
			Expect(strings.Count(config.Data[amd.ConfigKey], "kaiwo-cpx-nps4-8")).To(Equal(1))
			Edit(ctx, config, func() { config.Data[amd.ConfigKey] = shipped })
		},
	}
}

// MIGStack has whole GPUs. If their label names the wanted config already, the manager has failed to apply it.
func MIGStack(labelled string) func(context.Context) CrashStack {
	return func(ctx context.Context) CrashStack {
		AddNodes(ctx, fleet.H100("whole").Node(), fleet.NVIDIA("split", "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", 9984, 56).Node())
		simulator := StartNVIDIA(ctx, nvidia.Options{})
		return CrashStack{
			profile: NVIDIALayout("all-1g.10gb", ""), resource: fleet.NVIDIAGPU, restore: func(context.Context) {},
			addBusyNodes: func(ctx context.Context, count int) (nodes []*corev1.Node) {
				for range count {
					node := NVIDIANode(fleet.H100(nameBusyNode()).Label(nvidia.ConfigLabel, labelled), nvidia.Busy)
					Expect(K8s.Create(ctx, node)).To(Succeed())
					RunBarePod(ctx, node.Name, node, fleet.NVIDIAGPU)
					nodes = append(nodes, node)
				}
				for _, node := range nodes {
					Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), Offer(fleet.NVIDIAGPU, 8), HaveField("Labels", And(
						HaveKey(keys.NodePool), HaveKeyWithValue(nvidia.StateLabel, BeElementOf("success", "failed")),
					))))
					SetFaults(ctx, node)
				}
				return nodes
			},
			checkRecord: func(node *corev1.Node, runs int) {
				// One more is the manager's own, at its first start.
				Expect(simulator.Record(node.Name)).
					To(And(BeSafelyTriggered(), HaveField("Runs", HaveLen(1+runs)), HaveField("Changes", runs)))
			},
		}
	}
}

var busyNodesMade int

func nameBusyNode() string {
	busyNodesMade++
	return fmt.Sprintf("busy-%03d", busyNodesMade)
}

// AddBusyNodes adds nodes that have AMD's stack, a flavor, and a bare Pod on one GPU.
func AddBusyNodes(ctx context.Context, count int) []*corev1.Node {
	var nodes []*corev1.Node
	for range count {
		node := AMDNode(fleet.MI300X(nameBusyNode()))
		Expect(K8s.Create(ctx, node)).To(Succeed())
		RunBarePod(ctx, node.Name, node, fleet.GPU)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		Eventually(ctx, AMDPods(ctx, node)).Should(And(HaveLen(3), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
		Eventually(ctx, Latest(ctx, node)).Should(And(BeInService(), HaveField("Labels", HaveKey(keys.NodePool))))
	}
	return nodes
}
