package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// tally counts a plan's nodes by phase, and remembers those that its status names.
type tally struct {
	infra.Summary

	failedNodes, driftedNodes []string
	// firstFailure is the message of the first of failedNodes.
	firstFailure string
	// refusals are the writes that the API server refused in this pass.
	refusals []error
	// outdated is set if a NodePartitioning that has not started may still have the spec of an earlier generation of the plan.
	outdated bool
}

func (t *tally) count(np *infra.NodePartitioning) {
	switch np.Status.Phase {
	case infra.NodeDraining, infra.NodeApplying:
		t.Applying++
	case infra.NodeWaitingOperator, infra.NodeVerifying:
		t.Verifying++
	case infra.NodeSucceeded:
		switch {
		case state.Condition(np, infra.ConditionDrifted).Status == metav1.ConditionTrue:
			t.Succeeded++
			t.Drifted++
			t.driftedNodes = append(t.driftedNodes, np.Spec.NodeName)
		case state.Condition(np, infra.ConditionVerified).Reason == state.ReasonInDoubt:
			t.Verifying++
		default:
			t.Succeeded++
		}
	case infra.NodeFailed:
		if t.Failed == 0 {
			t.firstFailure = state.Condition(np, infra.ConditionReady).Message
		}
		t.Failed++
		t.failedNodes = append(t.failedNodes, np.Spec.NodeName)
	case infra.NodeSkipped:
		t.Skipped++
	default:
		t.Pending++
	}
}

// saveStatus works out the plan's status, and writes it if it has changed. A new phase is also announced in an event.
func (c *Controller) saveStatus(ctx context.Context, in inputs, s selection.Selection, t tally) error {
	plan := s.Plan
	before := plan.Status.DeepCopy()
	t.Skipped += int32(len(s.Conflicts))
	t.TotalNodes = t.Pending + t.Applying + t.Verifying + t.Succeeded + t.Failed + t.Skipped

	var conflicts []string
	for _, node := range slices.Sorted(maps.Keys(s.Conflicts)) {
		conflicts = append(conflicts, fmt.Sprintf("%s (%s)", node, s.Conflicts[node]))
	}
	notFound := c.setProblem(plan, infra.ConditionProfileNotFound, in.missingProfiles(plan),
		"There is no PartitioningProfile %s. Create it, or correct profileRef.")
	drifted := c.setProblem(plan, infra.ConditionDrifted, t.driftedNodes, "These nodes have left their profile: %s.")
	conflict := c.setProblem(plan, infra.ConditionConflict, conflicts, "Older plans have these nodes: %s.")

	phase := infra.PlanDegraded
	var reason, message string
	progress := strings.TrimSpace(fmt.Sprintf("%d of %d nodes have their layout. %s", t.Succeeded, t.TotalNodes, conflict))
	switch {
	case s.Invalid != "":
		reason, message = "InvalidSelector", s.Invalid
	case len(t.refusals) > 0:
		reason, message = "WriteRefused", fmt.Sprintf("Not every NodePartitioning could be written: %v", t.refusals[0])
	case notFound != "":
		reason, message = infra.ConditionProfileNotFound, notFound
	case t.Failed > 0:
		reason, message = "NodesFailed", fmt.Sprintf("Failed: %s. %s: %s", report.List(t.failedNodes), t.failedNodes[0], t.firstFailure)
	case drifted != "":
		reason, message = infra.ConditionDrifted, drifted
	case t.TotalNodes == 0:
		phase, reason, message = infra.PlanPending, "NoNodes", "No node matches its rules."
	case t.Succeeded+t.Skipped == t.TotalNodes:
		phase, reason, message = infra.PlanCompleted, "Completed", progress
	case plan.Spec.Paused:
		phase, reason, message = infra.PlanPaused, state.ReasonPaused, progress
	case plan.Spec.DryRun && t.Applying+t.Verifying == 0:
		phase, reason = infra.PlanPending, "DryRun"
		message = fmt.Sprintf("It would change %d of %d nodes; `kaiwo partition status %s` shows how.", t.Pending, t.TotalNodes, plan.Name)
	default:
		phase, reason, message = infra.PlanProgressing, "Progressing", progress
	}
	c.Reporter.SetCondition(&plan.Status.Conditions, plan.Generation, infra.ConditionReady, phase == infra.PlanCompleted, reason, message)
	plan.Status.Phase, plan.Status.Summary = phase, t.Summary
	// No node starts until the status shows the plan's generation, so none starts with an outdated spec.
	if !t.outdated {
		plan.Status.ObservedGeneration = plan.Generation
	}

	if equality.Semantic.DeepEqual(*before, plan.Status) {
		return nil
	}
	if phase == before.Phase {
		return c.Reporter.SaveStatus(ctx, plan)
	}
	return c.Reporter.SaveStatus(ctx, plan, report.Event{
		Regarding: plan, Warning: phase == infra.PlanDegraded, Reason: reason, Action: "Partition", Message: message,
	})
}

// setProblem sets a condition that is true while there are any items, which its message then lists. It returns that message.
func (c *Controller) setProblem(plan *infra.PartitioningPlan, conditionType string, items []string, format string) string {
	reason, message := "None", ""
	if len(items) > 0 {
		reason, message = conditionType, fmt.Sprintf(format, report.List(items))
	}
	c.Reporter.SetCondition(&plan.Status.Conditions, plan.Generation, conditionType, len(items) > 0, reason, message)
	return message
}

// missingProfiles names the profiles that the plan's rules refer to and that do not exist.
func (in inputs) missingProfiles(plan *infra.PartitioningPlan) []string {
	var missing []string
	for _, rule := range plan.Spec.Rules {
		if ref := rule.ProfileRef; ref != nil && in.profiles[ref.Name] == nil && !slices.Contains(missing, ref.Name) {
			missing = append(missing, ref.Name)
		}
	}
	return missing
}
