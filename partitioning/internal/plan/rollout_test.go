package plan_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/nvidia"
)

var split = AMDLayout("CPX", "NPS4")

// addNodes adds whole MI300X nodes, called gpu-0 and so on.
func addNodes(c *Cluster, count int, faults ...agents.Fault) []*corev1.Node {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = c.AddAMDNode(fleet.MI300X(fmt.Sprint("gpu-", i)), faults...)
	}
	return nodes
}

func TestTwoNodesAreOutOfServiceAndNeverThreeAlsoAcrossARestart(t *testing.T) {
	Run(t, func(c *Cluster) {
		for _, node := range addNodes(c, 8) {
			c.Annotate(node, agents.AttemptDelayAnnotation, "6s")
		}
		plan := NewPlan("split", split)
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 2, MaxUnavailable: 2}
		c.Expect(c.Get(c.Start(plan))).To(And(
			BePhase(infra.PlanProgressing), HaveSummary(infra.Summary{TotalNodes: 8, Succeeded: 2, Applying: 2, Pending: 4}),
		))
		c.Restart()
		c.Wait(time.Minute)
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanCompleted), HaveSummary(infra.Summary{TotalNodes: 8, Succeeded: 8})))
		c.Expect(c.MostOutOfService()).To(Equal(2))
	})
}

func TestFailedNodesUseUpMaxUnavailableUntilTheyAreRetried(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes, plan := addNodes(c, 3, amd.UnsupportedMode), NewPlan("split", split)
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 1, MaxUnavailable: 2}
		c.Start(plan)
		c.Wait(15 * time.Minute)
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanDegraded), HaveSummary(infra.Summary{TotalNodes: 3, Failed: 2, Pending: 1})))
		c.Expect(c.NodePartitionings()).To(ContainElement(BePhase(infra.NodePending, "Failed nodes use up maxUnavailable: 2")))

		for _, node := range nodes {
			c.SetFaults(node)
		}
		c.Retry(nodes...)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.MostOutOfService()).To(Equal(2))
	})
}

func TestAFailedNodeLeavesFewerSlotsForTheRest(t *testing.T) {
	Run(t, func(c *Cluster) {
		failing := c.AddNVIDIANode(fleet.H100("a"), nvidia.Busy)
		plan := NewPlan("limits", NVIDIALayout("all-2g.20gb", ""))
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 4, MaxUnavailable: 2}
		c.Expect(c.Get(c.Start(plan))).To(BePhase(infra.PlanDegraded, failing.Name))
		c.Edit(plan, func() { plan.Spec.Paused = true })
		for _, name := range []string{"b", "c", "d"} {
			c.AddNVIDIANode(fleet.H100(name))
		}
		c.Edit(plan, func() { plan.Spec.Paused = false })
		c.Settle()
		c.Expect(c.Get(plan)).To(HaveSummary(infra.Summary{TotalNodes: 4, Succeeded: 3, Failed: 1}))
		c.Expect(c.MostOutOfService()).To(Equal(2))
	})
}

func TestAStartedNodeFinishesWhenItsPlanIsPausedOrDeleted(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes := addNodes(c, 2, amd.Busy)
		plan := c.Start(NewPlan("split", split, nodes[0]))
		c.Edit(plan, func() { plan.Spec.Paused, plan.Spec.Rules[0].Selector = true, metav1.LabelSelector{} })
		c.SetFaults(nodes[0])
		c.Wait(2 * time.Minute)
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanPaused), HaveSummary(infra.Summary{TotalNodes: 2, Succeeded: 1, Pending: 1})))
		c.Expect(c.Get(nodes[1])).To(BeInService())

		c.Edit(plan, func() { plan.Spec.Paused = false })
		c.Settle()
		c.Delete(plan)
		c.Settle()
		c.Expect(c.NodePartitioning(nodes[1])).To(And(BePhase(infra.NodeApplying), HaveField("DeletionTimestamp", Not(BeNil()))))
		c.SetFaults(nodes[1])
		c.Wait(time.Minute)
		c.Expect(c.Get(nodes[1])).To(Serve(fleet.GPU, 64))
		c.Expect(c.NodePartitionings()).To(BeEmpty())
	})
}

func TestTheControlPlaneIsLeftOutUnlessAskedForAndNodesThatJoinAreTakenIn(t *testing.T) {
	Run(t, func(c *Cluster) {
		control := c.AddAMDNode(fleet.MI300X("control").Label("node-role.kubernetes.io/control-plane", ""))
		plan := c.Start(NewPlan("split", split))
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanPending, "No node matches"))

		c.AddAMDNode(fleet.MI300X("late"))
		c.Settle()
		c.Expect(c.Get(plan)).To(HaveSummary(infra.Summary{TotalNodes: 1, Succeeded: 1}))
		c.Expect(c.Get(control)).To(Offer(fleet.GPU, 8))

		c.Edit(plan, func() { plan.Spec.Rollout.ExcludeControlPlane = new(false) })
		c.Settle()
		c.Expect(c.Get(plan)).To(HaveSummary(infra.Summary{TotalNodes: 2, Succeeded: 2}))
		c.Expect(c.Events(plan)).To(ContainElements(
			HavePrefix("PartitioningDraining: Node late"), HavePrefix("PartitioningSucceeded: Node control"), HavePrefix("Completed"),
		))
		c.Expect(c.Events(control)).To(ContainElement(HavePrefix("PartitioningSucceeded: Plan split")))
	})
}

func TestAPlanCompletesAlthoughItSelectsByALabelThatItChanges(t *testing.T) {
	Run(t, func(c *Cluster) {
		addNodes(c, 1)
		plan := NewPlan("split", split)
		plan.Spec.Rules[0].Selector.MatchLabels = map[string]string{keys.NodePartitioned: "false", "gpu.amd.com/model": "MI300X"}
		c.Expect(c.Get(c.Start(plan))).To(And(BePhase(infra.PlanCompleted), HaveSummary(infra.Summary{TotalNodes: 1, Succeeded: 1})))
	})
}

func TestANodeGoesToTheOlderOfTwoPlansAndToTheOtherWhenThatIsGone(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes := addNodes(c, 2)
		dryRun, older := NewPlan("a-dry-run", split), NewPlan("b-older", split, nodes[0])
		newer := NewPlan("c-newer", AMDLayout("DPX", "NPS1"))
		dryRun.Spec.DryRun = true
		c.Create(dryRun, older)
		c.Expect(c.Get(c.Start(newer))).To(And(
			BePhase(infra.PlanCompleted), HaveCondition(infra.ConditionConflict, "Conflict", "gpu-0 (b-older)"),
			HaveSummary(infra.Summary{TotalNodes: 2, Succeeded: 1, Skipped: 1}),
		))
		c.Expect(c.Get(nodes[0])).To(Serve(fleet.GPU, 64))
		c.Expect(c.Get(nodes[1])).To(Serve(fleet.GPU, 16))

		c.Delete(older)
		c.Settle()
		c.Expect(c.Get(nodes[0])).To(Serve(fleet.GPU, 16))
	})
}

func TestAPlanThatIsAppliedAgainAdoptsWhatAnOrphaningDeleteLeft(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes := addNodes(c, 2)
		c.SetFaults(nodes[1], amd.UnsupportedMode)
		plan := NewPlan("split", split)
		plan.Spec.Rollout = infra.Rollout{MaxParallel: 1, MaxUnavailable: 2}
		c.Start(plan)
		c.Stop(func() {
			for _, np := range c.NodePartitionings() {
				c.Edit(&np, func() { np.OwnerReferences = nil })
			}
			c.Delete(plan)
		})

		plan = c.Start(NewPlan("split", split))
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanDegraded), HaveSummary(infra.Summary{TotalNodes: 2, Succeeded: 1, Failed: 1})))
		c.Expect(c.NodePartitionings()).To(HaveEach(HaveField("OwnerReferences", ConsistOf(HaveField("UID", plan.UID)))))
		c.Expect(c.AMD.Record(nodes[1].Name).Runs).To(HaveLen(1))
	})
}

func TestAPlanLeavesAloneANodePartitioningOfItsNameThatItDidNotMake(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := addNodes(c, 1)[0]
		byHand := &infra.NodePartitioning{
			ObjectMeta: metav1.ObjectMeta{Name: "split-gpu-0"},
			Spec:       infra.NodeSpec{PlanRef: infra.Reference{Name: "split"}, NodeName: node.Name, Profile: Named("dpx_nps2_all")},
		}
		c.Create(byHand)
		c.Expect(c.Get(c.Start(NewPlan("split", split)))).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 64))
		c.Expect(c.Get(byHand)).To(And(HaveField("OwnerReferences", BeEmpty()), HaveReason("PlanNotFound")))
	})
}

// refuse has the API server refuse one method on the NodePartitioning of gpu-0, as an admission webhook might.
func refuse(c *Cluster, method string) {
	c.Intercept(func(r Request, write func() error) error {
		if r.Method == method && r.Resource == "nodepartitionings" && r.Subresource == "" && bytes.Contains(r.Body, []byte("gpu-0")) {
			return apierrors.NewForbidden(schema.GroupResource{Resource: r.Resource}, r.Name, errors.New("a webhook says no"))
		}
		return write()
	})
}

func TestARefusedNodePartitioningIsReportedAndHoldsUpNoOtherNode(t *testing.T) {
	Run(t, func(c *Cluster) {
		nodes := addNodes(c, 2)
		refuse(c, http.MethodPost)
		plan := c.Start(NewPlan("split", split))
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanDegraded), HaveReason("WriteRefused", "gpu-0", "a webhook says no")))
		c.Expect(c.Get(nodes[1])).To(Serve(fleet.GPU, 64))

		c.Intercept(nil)
		c.Wait(time.Minute)
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
	})
}

func TestARefusedEditIsReportedAndNoNodeStartsWithTheOldSpec(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, plan := addNodes(c, 1)[0], NewPlan("split", split)
		plan.Spec.Paused = true
		c.Start(plan)
		refuse(c, http.MethodPut)
		c.Edit(plan, func() { plan.Spec.Paused, plan.Spec.Rules[0].Profile = false, new(Named("dpx_nps2_all")) })
		c.Settle()
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanDegraded), HaveReason("WriteRefused", "gpu-0")))
		c.Expect(c.MostOutOfService()).To(BeZero())

		c.Intercept(nil)
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 16))
	})
}
