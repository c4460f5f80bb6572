package e2e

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

// crashStack is the part of a crashStory that is one vendor's.
type crashStack struct {
	profile  infra.ProfileSpec
	resource corev1.ResourceName
	// addBusyNodes adds nodes that have the stack, a flavor, and a bare Pod on one GPU.
	addBusyNodes func(ctx context.Context, count int) []*corev1.Node
	// checkRecord is given the number of runs that the plan must have caused.
	checkRecord func(node *corev1.Node, runs int)
	// restore checks and undoes what a play has added to the stack.
	restore func(context.Context)
}

// Each stack has two idle nodes that keep both flavors in being, which spares each play the wait for Kueue.

func dcmStack(ctx context.Context) crashStack {
	addNodes(ctx, fleet.MI300X("whole").Node(), fleet.MI300XCPX("split").Node())
	simulator, config := startAMD(ctx, amd.Options{}), dcmConfigMap(amd.ConfigMap)
	Expect(latest(ctx, config)()).Error().NotTo(HaveOccurred())
	shipped := config.Data[amd.ConfigKey]
	return crashStack{
		profile: layout("CPX", "NPS4"), resource: fleet.GPU, addBusyNodes: addBusyNodes,
		checkRecord: func(node *corev1.Node, runs int) {
			Expect(simulator.Record(node.Name)).To(And(HaveField("Runs", HaveLen(runs)), HaveField("TriggeredBeside", BeEmpty()), HaveField("TriggeredUntainted", false)))
		},
		restore: func(ctx context.Context) {
			Expect(latest(ctx, config)()).Error().NotTo(HaveOccurred())
			Expect(strings.Count(config.Data[amd.ConfigKey], "kaiwo-cpx-nps4-8")).To(Equal(1))
			edit(ctx, config, func() { config.Data[amd.ConfigKey] = shipped })
		},
	}
}

// migStack has whole GPUs. If their label names the wanted config already, the manager has failed to apply it.
func migStack(labelled string) func(context.Context) crashStack {
	return func(ctx context.Context) crashStack {
		addNodes(ctx, fleet.H100("whole").Node(), fleet.NVIDIA("split", "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", 9984, 56).Node())
		simulator := startNVIDIA(ctx, nvidia.Options{})
		return crashStack{
			profile: nvidiaLayout("all-1g.10gb", ""), resource: fleet.NVIDIAGPU, restore: func(context.Context) {},
			addBusyNodes: func(ctx context.Context, count int) (nodes []*corev1.Node) {
				for range count {
					node := nvidiaNode(fleet.H100(nameBusyNode()).Label(nvidia.ConfigLabel, labelled), nvidia.Busy)
					Expect(k8s.Create(ctx, node)).To(Succeed())
					runBarePod(ctx, node.Name, node, fleet.NVIDIAGPU)
					nodes = append(nodes, node)
				}
				for _, node := range nodes {
					Eventually(ctx, latest(ctx, node)).Should(And(beInService(), offer(fleet.NVIDIAGPU, 8), HaveField("Labels", And(
						HaveKey(keys.NodePool), HaveKeyWithValue(nvidia.StateLabel, BeElementOf("success", "failed")),
					))))
					setFaults(ctx, node)
				}
				return nodes
			},
			checkRecord: func(node *corev1.Node, runs int) {
				// One more is the manager's own, at its first start.
				Expect(simulator.Record(node.Name)).To(And(beSafelyTriggered(), HaveField("Runs", HaveLen(1+runs)), HaveField("Changes", runs)))
			},
		}
	}
}

var busyNodesMade int

func nameBusyNode() string {
	busyNodesMade++
	return fmt.Sprintf("busy-%03d", busyNodesMade)
}

// addBusyNodes adds nodes that have AMD's stack, a flavor, and a bare Pod on one GPU.
func addBusyNodes(ctx context.Context, count int) []*corev1.Node {
	var nodes []*corev1.Node
	for range count {
		node := amdNode(fleet.MI300X(nameBusyNode()))
		Expect(k8s.Create(ctx, node)).To(Succeed())
		runBarePod(ctx, node.Name, node, fleet.GPU)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		Eventually(ctx, amdPods(ctx, node)).Should(And(HaveLen(3), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
		Eventually(ctx, latest(ctx, node)).Should(And(beInService(), HaveField("Labels", HaveKey(keys.NodePool))))
	}
	return nodes
}
