package node

import (
	"k8s.io/apimachinery/pkg/api/meta"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// With onFailure: Rollback, a failed NodePartitioning goes through the same steps a second time, towards the node's previous profile.

// wantedProfile returns the profile that the steps are working towards.
func (p *pass) wantedProfile() infra.ProfileSpec {
	if state.RollingBack(p.np) {
		return *p.np.Status.Previous
	}
	return p.np.Spec.Profile
}

// rememberPrevious stores the profile that a rollback would need. Only preflight can learn it, since a failure may wipe out the labels.
func (p *pass) rememberPrevious(present *infra.ProfileSpec) {
	if p.np.Spec.OnFailure != infra.Rollback || state.RollingBack(p.np) {
		return
	}
	status := &p.np.Status
	status.Previous = present
	if present == nil {
		status.Warnings = append(status.Warnings, "Nothing says which profile the node has now, so it could not be rolled back.")
	}
}

// canRollBack says whether the failure that is now in the Ready condition calls for a rollback.
// One that someone caused by overruling us does not, since they have their own intentions for the node.
func (p *pass) canRollBack() bool {
	h, held := p.ownHold()
	overruled := p.condition(infra.ConditionReady).Reason == reasonOverruled
	return held && h.Touched && p.np.Status.Previous != nil && p.np.Status.Phase.Active() && !overruled
}

// startRollback goes back to preflight, and keeps the failure in the condition RolledBack.
func (p *pass) startRollback() {
	status, failure := &p.np.Status, p.condition(infra.ConditionReady)
	for _, conditionType := range []string{
		infra.ConditionDrainCompleted, infra.ConditionProfileApplied, infra.ConditionOperatorReady, infra.ConditionVerified,
	} {
		meta.RemoveStatusCondition(&status.Conditions, conditionType)
	}
	p.setCondition(infra.ConditionRolledBack, false, state.ReasonRollingBack, failure.Reason+": "+failure.Message)
	p.setCondition(infra.ConditionReady, false, state.ReasonRollingBack, "The node is getting its previous layout back. "+failure.Message)
	status.Phase, status.Since = infra.NodePending, nil
}

// reportRollbackFailed puts both failures into the Ready condition: the first one, and that of the rollback.
func (p *pass) reportRollbackFailed() {
	first, second := p.condition(infra.ConditionRolledBack).Message, p.condition(infra.ConditionReady).Message
	p.setCondition(infra.ConditionRolledBack, false, "RollbackFailed", second)
	p.setCondition(infra.ConditionReady, false, "RollbackFailed", first+" The rollback failed too. "+second)
}

// finishRollback ends a successful rollback in the phase Failed, since the node did not get the layout that was asked for.
func (p *pass) finishRollback() {
	const restored = "The node has its previous layout again, and was given back."
	cause := p.condition(infra.ConditionRolledBack).Message
	p.np.Status.Phase = infra.NodeFailed
	p.setCondition(infra.ConditionRolledBack, true, infra.ConditionRolledBack, restored)
	p.setCondition(infra.ConditionReady, false, infra.ConditionRolledBack, cause+" "+restored)
}
