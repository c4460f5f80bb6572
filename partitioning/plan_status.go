package partitioning

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// tally counts a plan's nodes.
type tally struct {
	infra.Summary

	failedNodes, driftedNodes []string
	// firstFailure is the message of the first of the failed.
	firstFailure string
}

func (t *tally) count(part *infra.NodePartitioning) {
	switch part.Status.Phase {
	case infra.NodeDraining, infra.NodeApplying:
		t.Applying++
	case infra.NodeWaitingOperator, infra.NodeVerifying:
		t.Verifying++
	case infra.NodeSucceeded:
		t.Succeeded++
		if conditionOf(part, infra.ConditionDrifted).Status == metav1.ConditionTrue {
			t.driftedNodes = append(t.driftedNodes, part.Spec.NodeName)
		}
	case infra.NodeFailed:
		t.Failed++
		if t.failedNodes = append(t.failedNodes, part.Spec.NodeName); t.Failed == 1 {
			t.firstFailure = conditionOf(part, infra.ConditionReady).Message
		}
	case infra.NodeSkipped:
		t.Skipped++
	default:
		t.Pending++
	}
}

func (c *planController) saveStatus(ctx context.Context, w world, s selection, t tally) error {
	plan := s.plan
	before := plan.Status.DeepCopy()
	t.Skipped += int32(len(s.conflicts))
	t.TotalNodes = t.Pending + t.Applying + t.Verifying + t.Succeeded + t.Failed + t.Skipped

	var missing, conflicts []string
	for _, rule := range plan.Spec.Rules {
		if ref := rule.ProfileRef; ref != nil && w.profiles[ref.Name] == nil && !slices.Contains(missing, ref.Name) {
			missing = append(missing, ref.Name)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(s.conflicts)) {
		conflicts = append(conflicts, fmt.Sprintf("%s (%s)", node, s.conflicts[node]))
	}
	report := func(condition string, items []string, format string) string {
		if len(items) == 0 {
			setCondition(&plan.Status.Conditions, plan.Generation, condition, false, "None", "")
			return ""
		}
		message := fmt.Sprintf(format, listed(items))
		setCondition(&plan.Status.Conditions, plan.Generation, condition, true, condition, message)
		return message
	}
	notFound := report(infra.ConditionProfileNotFound, missing, "There is no PartitioningProfile %s. Create it, or correct profileRef.")
	drifted := report(infra.ConditionDrifted, t.driftedNodes, "These nodes have left their profile: %s.")
	conflict := report(infra.ConditionConflict, conflicts, "Older plans have these nodes: %s.")

	phase := infra.PlanDegraded
	var reason, message string
	progress := fmt.Sprintf("%d of %d nodes have their layout.", t.Succeeded, t.TotalNodes)
	if conflict != "" {
		progress += " " + conflict
	}
	switch {
	case s.invalid != "":
		reason, message = "InvalidSelector", s.invalid
	case notFound != "":
		reason, message = infra.ConditionProfileNotFound, notFound
	case t.Failed > 0:
		reason, message = "NodesFailed", fmt.Sprintf("Failed: %s. %s: %s", listed(t.failedNodes), t.failedNodes[0], t.firstFailure)
	case drifted != "":
		reason, message = infra.ConditionDrifted, drifted
	case t.TotalNodes == 0:
		phase, reason, message = infra.PlanPending, "NoNodes", "No node matches its rules."
	case t.Succeeded+t.Skipped == t.TotalNodes:
		phase, reason, message = infra.PlanCompleted, "Completed", progress
	case plan.Spec.Paused:
		phase, reason, message = infra.PlanPaused, reasonPaused, progress
	case plan.Spec.DryRun && t.Applying+t.Verifying == 0:
		phase, reason, message = infra.PlanPending, "DryRun", fmt.Sprintf("It would change %d of %d nodes; `kaiwo partition status %s` shows how.", t.Pending, t.TotalNodes, plan.Name)
	default:
		phase, reason, message = infra.PlanProgressing, "Progressing", progress
	}
	setCondition(&plan.Status.Conditions, plan.Generation, infra.ConditionReady, phase == infra.PlanCompleted, reason, message)
	plan.Status.Phase, plan.Status.Summary, plan.Status.ObservedGeneration = phase, t.Summary, plan.Generation

	if equality.Semantic.DeepEqual(*before, plan.Status) {
		return nil
	}
	if err := c.client.Status().Update(ctx, plan); err != nil {
		return fmt.Errorf("saving the status: %w", err)
	}
	if phase != before.Phase {
		typ := corev1.EventTypeNormal
		if phase == infra.PlanDegraded {
			typ = corev1.EventTypeWarning
		}
		c.recorder.Eventf(plan, nil, typ, reason, "Partition", "%.900s", message)
	}
	return nil
}
