package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/amd"
)

// referringTo builds a plan that gives a PartitioningProfile to all nodes.
func referringTo(name string) *infra.PartitioningPlan {
	return &infra.PartitioningPlan{
		ObjectMeta: metav1.ObjectMeta{Name: "plan"}, Spec: infra.PlanSpec{Rules: []infra.Rule{{ProfileRef: &infra.Reference{Name: name}}}},
	}
}

func TestASkippedNodeStartsOnceItHasTheLabelsAndMustOfferEachExpectedResource(t *testing.T) {
	Run(t, func(c *Cluster) {
		node, quad := c.AddAMDNode(fleet.MI300X("gpu").GPUs(1)), NewProfile("quad", Expecting(Named("qpx_nps1_all"), fleet.GPU, 3))
		quad.Spec.TargetSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"environment": "production"}}
		quad.Spec.ExpectedResources["amd.com/gpu-memory"] = resource.MustParse("128Gi")
		c.Create(quad)
		c.Start(referringTo("quad"))
		c.Expect(c.NodePartitioning(node)).To(BePhase(infra.NodeSkipped, "environment=production"))

		c.Label(node, "environment", "production")
		c.Wait(6 * time.Minute)
		c.Expect(c.NodePartitioning(node)).To(And(
			BePhase(infra.NodeFailed, "Expected 3 amd.com/gpu; the node offers 4", "Expected 128Gi amd.com/gpu-memory; the node offers 0"),
			HaveCondition(infra.ConditionVerified, "AllocatableMismatch"),
			HaveCondition(infra.ConditionNodeCordoned, "Held"), HaveCondition(infra.ConditionNodeTainted, "Held"),
		))

		c.Edit(quad, func() { quad.Spec = Expecting(quad.Spec, fleet.GPU, 4) })
		c.Retry(node)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 4))
	})
}

func TestAPlanIsDegradedWhileItsProfileIsMissingAndAStartedNodeFinishesWithItsCopy(t *testing.T) {
	Run(t, func(c *Cluster) {
		started := c.AddAMDNode(fleet.MI300X("started"), amd.Busy)
		missing := And(
			BePhase(infra.PlanDegraded, "no PartitioningProfile cpx"), HaveCondition(infra.ConditionProfileNotFound, "ProfileNotFound"),
		)
		plan := c.Start(referringTo("cpx"))
		c.Expect(c.Get(plan)).To(missing)

		cpx := NewProfile("cpx", Named("cpx_nps1_all"))
		c.Create(cpx)
		c.Settle()
		c.Expect(c.Get(plan)).To(And(BePhase(infra.PlanProgressing), HaveSummary(infra.Summary{TotalNodes: 1, Applying: 1})))
		c.Delete(cpx)
		c.SetFaults(started)
		later := c.AddAMDNode(fleet.MI300X("later"))
		c.Wait(time.Minute)
		c.Expect(c.Get(plan)).To(And(missing, HaveSummary(infra.Summary{TotalNodes: 2, Succeeded: 1, Pending: 1})))
		c.Expect(c.Get(started)).To(Serve(fleet.GPU, 64))
		c.Expect(c.Get(later)).To(Serve(fleet.GPU, 8))

		c.Create(cpx)
		c.Settle()
		c.Expect(c.Get(plan)).To(BePhase(infra.PlanCompleted))
		c.Expect(c.Get(later)).To(Serve(fleet.GPU, 64))
	})
}

func TestAnEditedProfileReachesNewNodesAndAFinishedOneOnlyOnRequest(t *testing.T) {
	Run(t, func(c *Cluster) {
		finished, edited := c.AddAMDNode(fleet.MI300X("finished")), NewProfile("parts", Named("cpx_nps1_all"))
		c.Create(edited)
		c.Start(referringTo("parts"))

		c.Edit(edited, func() { edited.Spec.ProfileName = "dpx_nps2_all" })
		joining := c.AddAMDNode(fleet.MI300X("joining"))
		c.Settle()
		c.Expect(c.Get(joining)).To(Serve(fleet.GPU, 16))
		c.Expect(c.AMD.Record(finished.Name).Runs).To(HaveExactElements("cpx_nps1_all"))

		c.Retry(finished)
		c.Expect(c.Get(finished)).To(Serve(fleet.GPU, 16))
	})
}

func TestANodeWhoseProfileReferenceChangesMidwayFinishesAndThenGetsTheNewProfile(t *testing.T) {
	Run(t, func(c *Cluster) {
		node := c.AddAMDNode(fleet.MI300X("gpu"), amd.Busy)
		c.Create(NewProfile("eighths", Named("cpx_nps1_all")), NewProfile("halves", Named("dpx_nps2_all")))
		plan := c.Start(referringTo("eighths"))
		c.Edit(plan, func() { plan.Spec.Rules[0].ProfileRef.Name = "halves" })
		c.SetFaults(node)
		c.Wait(time.Minute)
		c.Expect(c.Get(node)).To(Serve(fleet.GPU, 16))
		c.Expect(c.AMD.Record(node.Name)).To(And(
			HaveField("Runs", HaveExactElements("cpx_nps1_all", "dpx_nps2_all")),
			HaveField("Reasons", HaveExactElements("PartitionRetrying", "SuccessfullyPartitioned", "SuccessfullyPartitioned")),
		))
	})
}
