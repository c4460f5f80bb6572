package partitioning

import (
	"k8s.io/apimachinery/pkg/api/meta"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

const reasonRollingBack = "RollingBack"

// byRollback indexes the NodePartitionings that have turned back, by the label of their plan.
const byRollback = "rollback"

func rollingBack(part *infra.NodePartitioning) bool {
	return conditionOf(part, infra.ConditionRolledBack).Reason == reasonRollingBack
}

func turnedBack(part *infra.NodePartitioning) bool {
	return conditionOf(part, infra.ConditionRolledBack).Type != ""
}

// profile is the one that this run is working towards.
func (r *run) profile() infra.ProfileSpec {
	if rollingBack(r.part) {
		return *r.part.Status.Previous
	}
	return r.part.Spec.Profile
}

// notePrevious keeps what a rollback would need, while the node can still be asked.
func (r *run) notePrevious(present *infra.ProfileSpec) {
	if status := &r.part.Status; r.part.Spec.OnFailure == infra.Rollback && !rollingBack(r.part) {
		if status.Previous = present; present == nil {
			status.Warnings = append(status.Warnings, "Nothing says which profile the node has now, so it could not be rolled back.")
		}
	}
}

// turnBack starts again from preflight, as a retry would, but towards the previous layout. It says whether it did.
func (r *run) turnBack() bool {
	status, failure := &r.part.Status, r.condition(infra.ConditionReady)
	if rollingBack(r.part) {
		cause := r.condition(infra.ConditionRolledBack).Message
		r.setCondition(infra.ConditionRolledBack, false, "RollbackFailed", failure.Message)
		r.setCondition(infra.ConditionReady, false, "RollbackFailed", cause+" The rollback failed too. "+failure.Message)
		return false
	}
	// Whoever overrules us has plans of their own for the node.
	if h, held := r.hold(); !held || !h.Touched || status.Previous == nil || !status.Phase.Active() || failure.Reason == reasonOverruled {
		return false
	}
	for _, step := range []string{infra.ConditionDrainCompleted, infra.ConditionProfileApplied, infra.ConditionOperatorReady, infra.ConditionVerified} {
		meta.RemoveStatusCondition(&status.Conditions, step)
	}
	r.setCondition(infra.ConditionRolledBack, false, reasonRollingBack, failure.Reason+": "+failure.Message)
	r.setCondition(infra.ConditionReady, false, reasonRollingBack, "The node is getting its previous layout back. "+failure.Message)
	status.Phase, status.Since = infra.NodePending, nil
	return true
}

// endRollback leaves the phase Failed, since the node did not get what was asked for.
func (r *run) endRollback() {
	const restored = "The node has its previous layout again, and was given back."
	cause := r.condition(infra.ConditionRolledBack).Message
	r.part.Status.Phase = infra.NodeFailed
	r.setCondition(infra.ConditionRolledBack, true, infra.ConditionRolledBack, restored)
	r.setCondition(infra.ConditionReady, false, infra.ConditionRolledBack, cause+" "+restored)
}
