package rollout

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

func plan(phase infra.PlanPhase, message string, summary infra.Summary) infra.PartitioningPlan {
	return infra.PartitioningPlan{
		ObjectMeta: metav1.ObjectMeta{Name: "split", UID: "plan", Generation: 1},
		Spec:       infra.PlanSpec{Rollout: infra.Rollout{MaxUnavailable: 1}},
		Status: infra.PlanStatus{
			Phase: phase, Summary: summary, ObservedGeneration: 1,
			Conditions: []metav1.Condition{{Type: infra.ConditionReady, Message: message}},
		},
	}
}

func partitioning(node string, phase infra.NodePhase, reason, message string) infra.NodePartitioning {
	return infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{
			Name: "split-" + node, OwnerReferences: []metav1.OwnerReference{{UID: "plan", Controller: new(true)}},
		},
		Spec: infra.NodeSpec{NodeName: node, ProfileRef: &infra.Reference{Name: "cpx"}},
		Status: infra.NodeStatus{
			Phase: phase, Conditions: []metav1.Condition{{Type: infra.ConditionReady, Reason: reason, Message: message}},
		},
	}
}

func having(condition, message string, partitioning infra.NodePartitioning) infra.NodePartitioning {
	partitioning.Status.Conditions = append(partitioning.Status.Conditions,
		metav1.Condition{Type: condition, Status: metav1.ConditionTrue, Message: message})
	return partitioning
}

func reportOf(plan infra.PartitioningPlan, partitionings ...infra.NodePartitioning) Report {
	return newReport([]infra.PartitioningPlan{plan}, nil, partitionings)
}

func TestTextSaysWhatIsInTheWay(t *testing.T) {
	blocked := partitioning("b", infra.NodeDraining, "DrainBlocked", "Pod x/bare blocks.")
	blocked.Status.Blockers, blocked.Status.Evictions = []string{"Pod x/bare blocks."}, []string{"x/web"}
	blocked.Status.Warnings = []string{"The taint evicts x/cni."}
	done := partitioning("a", infra.NodeSucceeded, "Partitioned", "The node offers 64.")
	done.Status.Warnings = blocked.Status.Warnings
	inline := partitioning("e", infra.NodeApplying, "Applying", "It is being applied.")
	inline.Spec.ProfileRef, inline.Spec.Profile.AMD = nil, &infra.AMDLayout{Compute: "DPX", Memory: "NPS2"}
	ofEarlierPlan := partitioning("f", infra.NodeFailed, "", "")
	ofEarlierPlan.OwnerReferences[0].UID = "earlier"

	NewWithT(t).Expect(reportOf(plan(infra.PlanDegraded, "Failed: c.", infra.Summary{TotalNodes: 5, Succeeded: 2}),
		inline, blocked, done, ofEarlierPlan,
		having(infra.ConditionNodeCordoned, "", partitioning("c", infra.NodeFailed, "AllocatableMismatch", "Expected 64.")),
		having(infra.ConditionDrifted, "It shows 8.", partitioning("d", infra.NodeSucceeded, "Partitioned", "The node offers 64.")),
	).String()).To(Equal(`Plan split is Degraded. 2 of 5 nodes have their layout. Failed: c.

NODE  PROFILE   PHASE      DETAIL
a     cpx       Succeeded  The node offers 64.
b     cpx       Draining   DrainBlocked: Pod x/bare blocks. Yet to be evicted: x/web.
c     cpx       Failed     AllocatableMismatch: Expected 64. The node stays cordoned. To retry:
                           kubectl delete nodepartition split-c
d     cpx       Succeeded  Drifted: It shows 8.
e     DPX/NPS2  Applying   It is being applied.

Warning for a, b:
  The taint evicts x/cni.
`))
}

func TestPlansWithoutStatus(t *testing.T) {
	g := NewWithT(t)
	g.Expect(newReport(nil, nil, nil).String()).To(Equal("The cluster has no PartitioningPlans or PartitioningPolicies.\n"))
	fresh := plan("", "", infra.Summary{})
	fresh.Status, fresh.Spec.DryRun = infra.PlanStatus{}, true
	g.Expect(reportOf(fresh).String()).To(Equal("Plan split is Pending (dry run). The operator has yet to see its latest version.\n"))
	for _, report := range []Report{newReport(nil, nil, nil), reportOf(fresh), reportOf(fresh, partitioning("a", "", "", ""))} {
		g.Expect(json.Marshal(report)).NotTo(ContainSubstring("null"))
	}
}

func TestEnded(t *testing.T) {
	completed, degraded := plan(infra.PlanCompleted, "", infra.Summary{Succeeded: 1}),
		plan(infra.PlanDegraded, "", infra.Summary{Failed: 1})
	edited := completed
	edited.Generation++
	done, queued := partitioning("a", infra.NodeSucceeded, "Partitioned", ""),
		partitioning("b", infra.NodePending, reasonWaitingForSlot, "")
	givenBack := partitioning("a", infra.NodeFailed, "DrainBlocked", "")
	held := having(infra.ConditionNodeCordoned, "", givenBack)
	timed := partitioning("b", infra.NodePending, "ManagerNotReady", "")
	timed.Status.Since = new(metav1.NowMicro())

	for name, tc := range map[string]struct {
		report Report
		want   bool
	}{
		"completed":                     {reportOf(completed, done), true},
		"completed before an edit":      {reportOf(edited, done), false},
		"completed before a retry":      {reportOf(completed), false},
		"paused":                        {reportOf(plan(infra.PlanPaused, "", infra.Summary{})), false},
		"a profile is missing":          {reportOf(plan(infra.PlanDegraded, "", infra.Summary{Pending: 1})), true},
		"failed":                        {reportOf(degraded, held), true},
		"failed before a retry":         {reportOf(degraded), false},
		"another is at work":            {reportOf(degraded, held, partitioning("b", infra.NodeVerifying, "Verifying", "")), false},
		"another is not yet judged":     {reportOf(degraded, held, partitioning("b", "", "", "")), false},
		"another waits with a deadline": {reportOf(degraded, held, timed), false},
		"another is about to start":     {reportOf(degraded, givenBack, queued), false},
		"the failure has the only slot": {reportOf(degraded, held, queued), true},
	} {
		if got := tc.report[0].ended(); got != tc.want {
			t.Errorf("%s: ended() = %t", name, got)
		}
	}
}

func TestChangeLogPrintsEachChangeOnce(t *testing.T) {
	g := NewWithT(t)
	var changes ChangeLog
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	progressing, a := plan(infra.PlanProgressing, "0 of 2.", infra.Summary{}),
		partitioning("a", infra.NodeDraining, "Draining", "Pods\nleave.")
	a.Status.Warnings = []string{"Mind the network."}
	first := reportOf(progressing, a, partitioning("b", "", "", ""))
	g.Expect(changes.Next(first, noon)).To(Equal(`12:00:00  split/a  Draining. Pods leave.
12:00:00  split/a  Warning: Mind the network.
12:00:00  split/b  Pending.
12:00:00  split  Progressing. 0 of 2.
`))
	g.Expect(changes.Next(first, noon)).To(BeEmpty())
	a.Status.Phase, a.Status.Conditions = infra.NodeApplying, nil
	g.Expect(changes.Next(reportOf(progressing, a), noon)).To(Equal("12:00:00  split/a  Applying.\n12:00:00  split/b  Deleted.\n"))
}

func TestScreenErasesExactlyWhatItDrew(t *testing.T) {
	g := NewWithT(t)
	var screen Screen
	progressing := plan(infra.PlanProgressing, "", infra.Summary{})
	first := reportOf(progressing, partitioning("a", infra.NodeDraining, "Draining", "Pods leave."))
	g.Expect(screen.Next(first, 100, 24)).To(Equal(first.String()))
	g.Expect(screen.Next(first, 100, 24)).To(BeEmpty())
	g.Expect(screen.Next(first, 30, 24)).To(HavePrefix("\x1b[4A\r\x1b[J"))
	g.Expect(screen.Next(reportOf(progressing), 100, 24)).To(Equal("\x1b[6A\r\x1b[JPlan split is Progressing.\n"))
}

func TestScreenKeepsBusyNodesInSight(t *testing.T) {
	g := NewWithT(t)
	partitionings := []infra.NodePartitioning{partitioning("last", infra.NodeDraining, "Draining", "")}
	for i := range 50 {
		partitionings = append(partitionings, partitioning(fmt.Sprint("done-", i), infra.NodeSucceeded, "Partitioned", ""))
	}
	report := reportOf(plan(infra.PlanProgressing, "", infra.Summary{}), partitionings...)
	g.Expect(new(Screen).Next(report, 100, 24)).
		To(And(ContainSubstring("last"), Not(ContainSubstring("done-")), HaveSuffix("More without --watch.\n")))
	for height := 2; height < 60; height++ {
		g.Expect(strings.Count(new(Screen).Next(report, 20, height), "\n")).To(BeNumerically("<", height))
	}
}
