package node_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

// agentsFirst is the worst order after a reboot: the agents see whole GPUs, which DCM then splits.
const agentsFirst = amd.Plugin + "," + amd.Labeller + "," + amd.DCM

func reboot(c *Cluster, node *corev1.Node, order string) {
	c.Edit(node, func() {
		node.Annotations[agents.StartOrderAnnotation], node.Annotations[amd.RebootAnnotation] = order, ""
	})
}

// splitNode returns a node that a plan has split.
func splitNode(c *Cluster, onDrift infra.OnDrift) (*corev1.Node, *infra.PartitioningPlan) {
	node := c.AddAMDNode(fleet.MI300X("gpu"))
	plan := NewPlan("split", split)
	plan.Spec.OnDrift = onDrift
	c.Start(plan)
	c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	return node, plan
}

// soldAsWhole says whether a node that has been given to DCM takes work as one of whole GPUs.
func soldAsWhole(node *corev1.Node) bool {
	return node.Labels[amd.ProfileLabel] != "" && !node.Spec.Unschedulable && strings.Contains(node.Labels[keys.NodePool], "8x192gi")
}

func eachOrder() map[string]string {
	orders := map[string]string{}
	for _, order := range amd.StartOrders() {
		orders[order] = order
	}
	return orders
}

func TestARebootedNodeTakesNoWorkUntilItIsVerified(t *testing.T) {
	RunEach(t, eachOrder(), func(c *Cluster, order string) {
		node, plan := splitNode(c, infra.Verify)
		c.Create(NewPod("web", node, "ReplicaSet", ""))
		reboot(c, node, order)
		c.Settle()
		c.Expect(c.Get(node)).To(HaveField("Spec.Unschedulable", true))
		c.Expect(c.NodePartitioning(node)).To(HaveCondition(infra.ConditionVerified, "InDoubt", "has rebooted"))
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanProgressing), HaveSummary(infra.Summary{TotalNodes: 1, Verifying: 1})))

		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.MostNodes(soldAsWhole)).To(BeZero())
		c.Expect(c.Pods()).To(ConsistOf("web"))
	})
}

func TestARebootDuringARolloutIsSurvived(t *testing.T) {
	type moment struct {
		phase infra.NodePhase
		order string
	}
	moments := map[string]moment{}
	for _, phase := range []infra.NodePhase{infra.NodeDraining, infra.NodeApplying, infra.NodeWaitingOperator, infra.NodeVerifying} {
		for _, order := range amd.StartOrders() {
			moments[string(phase)+" "+order] = moment{phase, order}
		}
	}
	RunEach(t, moments, func(c *Cluster, at moment) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		c.Annotate(node, agents.AttemptDelayAnnotation, "1s")
		c.Annotate(node, agents.PublishDelayAnnotation, "1s")
		plan := NewPlan("split", split)
		c.Create(plan)
		c.Eventually(c.NodePartitionings).WithPolling(10 * time.Millisecond).WithTimeout(time.Minute).
			Should(ConsistOf(HaveField("Status.Phase", at.phase)))
		reboot(c, node, at.order)
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach(HavePrefix("CPX")))
		c.Expect(c.MostNodes(soldAsWhole)).To(BeZero())
	})
}

func TestANodeIsVerifiedWhateverHasBecomeOfItsPlan(t *testing.T) {
	RunEach(t, map[string]func(*Cluster, *corev1.Node, *infra.PartitioningPlan){
		"deleted": func(c *Cluster, _ *corev1.Node, plan *infra.PartitioningPlan) { c.Delete(plan) },
		"edited and paused": func(c *Cluster, _ *corev1.Node, plan *infra.PartitioningPlan) {
			c.Edit(plan, func() { plan.Spec.Paused = true })
			c.Reapply(plan, AMDLayout("SPX", "NPS1"))
		},
		"completed by the first release": func(c *Cluster, node *corev1.Node, _ *infra.PartitioningPlan) {
			c.Stop(func() { c.Edit(node, func() { delete(node.Annotations, keys.Verified) }) })
		},
	}, func(c *Cluster, change func(*Cluster, *corev1.Node, *infra.PartitioningPlan)) {
		node, plan := splitNode(c, infra.Verify)
		change(c, node, plan)
		c.Settle()
		reboot(c, node, agentsFirst)
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.MostNodes(soldAsWhole)).To(BeZero())
	})
}

func TestANodeKeepsItsFlavorWhileTheRolloutsControllerIsDown(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, _ := splitNode(c, infra.Verify)
		c.Stop(func() {
			reboot(c, node, agentsFirst)
			c.Settle()
			c.Expect(c.Get(node)).To(And(Offer(fleet.GPU, 8),
				HaveField("Labels", HaveKeyWithValue(keys.NodePool, ContainSubstring("64x24gi")))))
		})
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}

func TestANodeThatStaysWholeIsOfferedAsThatAndReported(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, plan := splitNode(c, infra.Verify)
		c.SetFaults(node, amd.Busy)
		reboot(c, node, agentsFirst)
		c.Wait(4 * time.Minute)
		c.Expect(c.Get(node)).To(HaveField("Spec.Unschedulable", true))
		c.Wait(3 * time.Minute)
		c.Expect(c.Get(node)).To(And(Serve(fleet.GPU, 8),
			HaveField("Labels", HaveKeyWithValue(keys.NodePool, ContainSubstring("8x192gi")))))
		c.Expect(c.Get(plan)).To(And(
			BePhase(infra.PlanDegraded, "left their profile", node.Name),
			HaveSummary(infra.Summary{TotalNodes: 1, Succeeded: 1, Drifted: 1})))
		c.Expect(c.NodePartitioning(node)).To(HaveCondition(infra.ConditionDrifted, "Drifted", "8 amd.com/gpu of 192Gi", "removed"))

		// DCM would have gone on retrying, and split the GPUs under work that takes them for whole.
		c.SetFaults(node)
		c.Wait(time.Hour)
		c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
		c.Expect(c.MostNodes(soldAsWhole)).To(BeZero())

		c.Retry(node)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}

func TestRepairSplitsNodesAgainWithinTheLimits(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes := []*corev1.Node{c.AddAMDNode(fleet.MI300X("a")), c.AddAMDNode(fleet.MI300X("b"))}
		plan := NewPlan("split", split)
		plan.Spec.OnDrift = infra.Repair
		c.Start(plan)
		for _, node := range nodes {
			// Without its label DCM leaves the GPUs whole.
			c.Edit(node, func() { delete(node.Labels, amd.ProfileLabel) })
			reboot(c, node, agentsFirst)
		}
		c.Wait(time.Second)
		for range 120 {
			for _, node := range nodes {
				c.Expect(c.Get(node)).NotTo(Serve(fleet.GPU, 8), "work would land only to be evicted")
			}
			c.Wait(time.Second)
		}
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		for _, node := range nodes {
			c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		}
		c.Expect(c.MostNodes(func(node *corev1.Node) bool { return node.Labels[keys.Plan] != "" })).To(Equal(1))
	})
}

func TestADriftedNodeServesWhileItsRepairHasToWait(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, plan := splitNode(c, infra.Repair)
		c.Edit(plan, func() { plan.Spec.Paused = true })
		c.Edit(node, func() { delete(node.Labels, amd.ProfileLabel) })
		reboot(c, node, agentsFirst)
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 8))
		c.Edit(plan, func() { plan.Spec.Paused = false })
		c.Settle()
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}

func TestAPlanBelievesNoStaleLabelsAndDoesNotWaitForItself(t *testing.T) {
	RunEach(t, map[string]bool{"with DCM's label": false, "after an admin has removed it": true}, func(c *Cluster, removed bool) {
		// Someone else has split these, and the first shows whole GPUs since a reboot.
		nodes := []*corev1.Node{c.AddAMDNode(fleet.MI300X("a")), c.AddAMDNode(fleet.MI300X("b"))}
		for _, node := range nodes {
			c.Label(node, amd.ProfileLabel, "cpx_nps4_all")
		}
		c.Settle()
		reboot(c, nodes[0], agentsFirst)
		reboot(c, nodes[1], amd.DCM+","+amd.Plugin+","+amd.Labeller)
		c.Settle()
		c.Expect(c.Get(nodes[0])).To(Serve(fleet.GPU, 8))
		c.Expect(c.AMD.Record("a").Modes).To(HaveEach("CPX/NPS4"))
		if removed {
			c.Edit(nodes[0], func() { delete(nodes[0].Labels, amd.ProfileLabel) })
		}

		plan := c.Start(NewPlan("whole", AMDLayout("SPX", "NPS1")))
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		for _, node := range nodes {
			c.Expect(c.Get(node)).To(Serve(fleet.GPU, 8))
			c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
		}
	})
}

func TestAChangeThatOnlyDCMKnowsOfIsFound(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		plan := c.Apply(AMDLayout("SPX", "NPS1"), node)
		c.Label(node, amd.ProfileLabel, "cpx_nps4_all")
		c.Wait(time.Second)
		c.Expect(c.Get(node)).To(HaveField("Spec.Unschedulable", true))
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(And(Serve(fleet.GPU, 64), HaveField("Labels", HaveKey(amd.ProfileLabel))))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded, "left their profile"))
	})
}

func TestAnotherMIGConfigIsOfferedOrRepaired(t *testing.T) {
	RunEach(t, map[string]infra.OnDrift{"Verify": infra.Verify, "Repair": infra.Repair}, func(c *Cluster, onDrift infra.OnDrift) {
		node := c.AddNVIDIANode(fleet.H100("gpu").Label(nvidia.ConfigLabel, "all-disabled"))
		plan := NewPlan("slices", NVIDIALayout("all-3g.40gb", ""))
		plan.Spec.OnDrift = onDrift
		c.Start(plan)
		c.Label(node, nvidia.ConfigLabel, "all-1g.10gb")
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.NVIDIAGPU, map[infra.OnDrift]int64{infra.Verify: 56, infra.Repair: 16}[onDrift]))
	})
}

func TestABrokenConfigMapTakesNoNodeOutOfService(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, _ := splitNode(c, infra.Repair)
		before, config := c.NodePartitioning(node), c.DCMConfig()
		c.Edit(config, func() { config.Data[amd.ConfigKey] += "," })
		for range 10 {
			c.Wait(time.Minute)
			c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		}
		c.Expect(c.NodePartitioning(node)).To(And(
			HaveField("UID", before.UID), HaveCondition(infra.ConditionDrifted, "Drifted", "DCM reports a failure")))
	})
}

func TestAnAdminsCordonOutlastsTheVerification(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, plan := splitNode(c, infra.Verify)
		c.Edit(node, func() { node.Spec.Unschedulable = true })
		reboot(c, node, agentsFirst)
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(And(Offer(fleet.GPU, 64), HaveField("Spec.Unschedulable", true)))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
	})
}

func TestANodeWhosePluginStaysAwayIsReportedAndCanBeGivenBack(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, plan := splitNode(c, infra.Verify)
		c.SetFaults(node, amd.PluginNeverStarts)
		reboot(c, node, agentsFirst)
		c.Settle()
		c.Edit(node, func() { node.Spec.Unschedulable = false })
		c.Wait(6 * time.Minute)
		c.Expect(c.Get(node)).To(HaveField("Spec.Unschedulable", true))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded))
		c.Expect(c.NodePartitioning(node)).To(HaveCondition(infra.ConditionDrifted, "Unverified", amd.Plugin, "uncordon"))

		c.Edit(node, func() { node.Spec.Unschedulable = false })
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(BeInService())
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded), "it offers no GPUs yet")
	})
}

func TestAgentsThatATaintWouldKeepAwayAreNotRestarted(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, plan := splitNode(c, infra.Verify)
		c.Edit(node, func() { node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}} })
		// A real reboot keeps the pods.
		c.Edit(node, func() { node.Status.NodeInfo.BootID = "another" })
		c.Wait(6 * time.Minute)
		c.Expect(c.Get(node)).To(And(Offer(fleet.GPU, 64), HaveField("Spec.Unschedulable", true)))
		c.Expect(c.NodePartitioning(node)).To(HaveCondition(infra.ConditionDrifted, "Unverified", "does not tolerate the taint dedicated"))

		c.Edit(node, func() { node.Spec.Taints = nil })
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
	})
}

func TestANodeThatWaitsForItsTurnIsDoubtedMeanwhile(t *testing.T) {
	RunEach(t, map[string]bool{"split before": true, "split while it waits": false}, func(c *Cluster, before bool) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		plan := NewPlan("split", split)
		plan.Spec.Paused = true
		if before {
			c.Label(node, amd.ProfileLabel, "cpx_nps4_all")
		}
		c.Start(plan)
		if !before {
			c.Label(node, amd.ProfileLabel, "cpx_nps4_all")
		}
		c.Wait(time.Second)
		c.Expect(c.Get(node)).To(HaveField("Spec.Unschedulable", true))
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
	})
}

func TestARebootedNodeIsLeftOpenForKueue(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, _ := splitNode(c, infra.Verify)
		pod := kueuePod("kueue", &corev1.Node{})
		c.Create(pod)
		reboot(c, node, agentsFirst)
		c.Wait(10 * time.Minute)
		c.Expect(c.Get(node)).To(HaveField("Spec.Unschedulable", false))
		c.Expect(c.NodePartitioning(node)).To(HaveCondition(infra.ConditionVerified, "InDoubt", "no other node"))

		c.Edit(pod, func() { pod.Spec.NodeName = node.Name })
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.MostNodes(soldAsWhole)).To(BeZero())
	})
}

func TestAWholeNodeIsNotVerifiedAfterARebootAndIsForgottenWithItsPlan(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		plan := c.Apply(AMDLayout("SPX", "NPS1"), node)
		reboot(c, node, agentsFirst)
		c.Settle()
		c.Expect(c.MostOutOfService()).To(BeZero())
		c.Expect(c.Get(node)).To(HaveField("Annotations", HaveKey(keys.Verified)))
		c.Delete(plan)
		c.Settle()
		c.Expect(c.Get(node)).To(HaveField("Annotations", Not(HaveKey(keys.Verified))))
	})
}

func TestAVerificationSurvivesACrashAtEveryWrite(t *testing.T) {
	RunEach(t, crashModes, func(c *Cluster, lands bool) {
		node, plan := splitNode(c, infra.Verify)
		c.SetFaults(node, amd.Busy)
		// Each write is fatal unless it is the first after a crash, so the controllers get ahead one write at a time.
		crashes, justCrashed := 0, false
		c.Intercept(func(_ Request, write func() error) error {
			if justCrashed = !justCrashed; !justCrashed {
				return write()
			}
			crashes++
			if lands {
				return errors.Join(write(), ErrCrash)
			}
			return ErrCrash
		})
		reboot(c, node, agentsFirst)
		c.Wait(10 * time.Minute)
		c.Intercept(nil)
		c.SetFaults(node)
		c.Wait(2 * time.Minute)
		c.Expect(crashes).To(BeNumerically(">", 10))
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 8))
		c.Expect(c.AMD.Record(node.Name).Modes).To(HaveEach("SPX/NPS1"))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanDegraded, "left their profile"))
	})
}
