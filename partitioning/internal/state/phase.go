package state

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// These are the condition reasons that more than one controller uses.
const (
	ReasonRollingBack = "RollingBack"
	ReasonNodeDeleted = "NodeDeleted"
	ReasonPaused      = "Paused"
	ReasonInDoubt     = "InDoubt"
	ReasonEmptying    = "Emptying"
)

// Condition returns a condition of a NodePartitioning, or the zero value if it has none of that type.
func Condition(np *infra.NodePartitioning, conditionType string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(np.Status.Conditions, conditionType), metav1.Condition{})
}

// NotStarted says whether a NodePartitioning has yet to get past preflight.
// Until then its plan may still edit it, and each pass checks it from the beginning.
func NotStarted(np *infra.NodePartitioning) bool {
	switch np.Status.Phase {
	case "", infra.NodePending:
		return true
	case infra.NodeSkipped:
		// A plan's node is tried again when it changes. A policy makes a new decision instead.
		return np.Spec.PolicyRef == nil
	case infra.NodeSucceeded, infra.NodeFailed:
		// The result of a dry run is not final. Its generation changes when the plan turns it into a real one.
		return np.Spec.DryRun || np.Status.ObservedGeneration != np.Generation
	default:
		return false
	}
}

// EmptiesFirst says whether a NodePartitioning is a policy's, and waits for the work on its node to end.
func EmptiesFirst(np *infra.NodePartitioning) bool {
	return np.Spec.PolicyRef != nil && np.Spec.Drain.WaitForCompletion.Value() > 0 && !RollbackStarted(np)
}

// Emptying says whether such a one is still waiting, so that its node can be given back as it is.
func Emptying(np *infra.NodePartitioning) bool {
	waits := np.Status.Phase == infra.NodeDraining && Condition(np, infra.ConditionDrainCompleted).Reason == ReasonEmptying
	return EmptiesFirst(np) && (NotStarted(np) || waits)
}

// RollingBack says whether a NodePartitioning has failed, and is now giving its node the previous layout back.
func RollingBack(np *infra.NodePartitioning) bool {
	return Condition(np, infra.ConditionRolledBack).Reason == ReasonRollingBack
}

// RollbackStarted says whether a rollback has ever started, whatever has become of it.
func RollbackStarted(np *infra.NodePartitioning) bool {
	return Condition(np, infra.ConditionRolledBack).Type != ""
}
