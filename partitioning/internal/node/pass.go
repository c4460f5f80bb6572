package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// reasonOverruled is the reason of a failure that someone else caused by changing the node under us.
const reasonOverruled = "Overruled"

// pass is one reconcile of one NodePartitioning.
type pass struct {
	*Controller

	// np is the NodePartitioning as this pass changes it, and saved is the version that the API server has.
	np, saved *infra.NodePartitioning
	// siblings are all NodePartitionings of the node, np among them.
	siblings []infra.NodePartitioning
	// node is nil if it is gone, or has been replaced by another of the same name.
	node *corev1.Node
	// recheckWaitsFor is what holds up the recheck of the node, if one is under way.
	recheckWaitsFor *driver.Obstacle
	// requeueAfter is when to look again even if nothing changes. Zero means never.
	requeueAfter time.Duration
}

// step is the work of one phase.
type step struct {
	// run enters the next phase, or returns a *driver.Obstacle. It is safe to repeat.
	run func(*pass, context.Context) error
	// condition is set to false while the step waits, and if it fails.
	condition string
	// timeout is how long the step may wait.
	timeout time.Duration
}

// currentStep returns the step of the present phase, and false if the NodePartitioning has ended.
func (p *pass) currentStep() (step, bool) {
	drain, timeouts := p.np.Spec.Drain, p.np.Spec.Timeouts
	switch p.np.Status.Phase {
	case infra.NodePending:
		return step{(*pass).preflight, infra.ConditionReady, timeouts.Operator.Value()}, true
	case infra.NodeDraining:
		return step{(*pass).drain, infra.ConditionDrainCompleted, drain.WaitForCompletion.Value() + drain.Timeout.Value()}, true
	case infra.NodeApplying:
		return step{(*pass).apply, infra.ConditionProfileApplied, timeouts.Apply.Value()}, true
	case infra.NodeWaitingOperator:
		return step{(*pass).restartAgents, infra.ConditionOperatorReady, timeouts.Operator.Value()}, true
	case infra.NodeVerifying:
		return step{(*pass).verify, infra.ConditionVerified, timeouts.Verify.Value()}, true
	default:
		return step{}, false
	}
}

// advance takes the node through as many steps as will finish now, and saves the status after each.
func (p *pass) advance(ctx context.Context) error {
	status := &p.np.Status
	if p.np.DeletionTimestamp != nil && !p.mustFinish() {
		return p.abandon(ctx)
	}
	if state.NotStarted(p.np) {
		status.Phase = infra.NodePending
	}
	for {
		before := status.Phase
		if current, unfinished := p.currentStep(); unfinished {
			if err := p.runStep(ctx, current); err != nil {
				return err
			}
		} else if err := p.reportDrift(ctx); err != nil {
			return err
		}
		if err := p.saveStatus(ctx); err != nil {
			return err
		}
		backInPreflight := before.Active() && status.Phase == infra.NodePending
		if !status.Phase.Active() && !backInPreflight {
			// Only a rollback that waits in preflight keeps the finalizer, since it must finish even if its plan is deleted.
			return p.setFinalizer(ctx, p.mustFinish() && slices.Contains(p.np.Finalizers, finalizer))
		}
		if status.Phase == before {
			return nil
		}
	}
}

// runStep runs a step. If that meets an obstacle, it records the obstacle in the status, and waits, skips or fails accordingly.
func (p *pass) runStep(ctx context.Context, s step) error {
	status := &p.np.Status
	if status.Since == nil && status.Phase.Active() {
		// The deadline was suspended by a Yield, and now starts again in full.
		status.Since = p.now()
	}
	err := p.checkStillHeld(ctx)
	if err == nil {
		err = s.run(p, ctx)
	}
	obstacle, stopped := errors.AsType[*driver.Obstacle](err)
	if !stopped {
		return err
	}

	failed := false
	switch p.responseTo(obstacle) {
	case driver.Skip:
		status.Phase, status.Since = infra.NodeSkipped, nil
		if p.np.Spec.PolicyRef == nil {
			p.setCondition(infra.ConditionProfileMismatch, true, obstacle.Reason, obstacle.Message)
		}
	case driver.Yield:
		status.Since = nil
	case driver.Wait:
		if status.Since == nil {
			status.Since = p.now()
		}
		if left := s.timeout - p.timeInPhase(); left > 0 || p.np.Spec.DryRun {
			p.requeueAfter = sooner(max(left, 0), obstacle.Recheck)
		} else {
			obstacle.Message, failed = fmt.Sprintf("Gave up after %s. %s", s.timeout, obstacle.Message), true
		}
	case driver.Fail:
		failed = true
	}
	p.setCondition(s.condition, false, obstacle.Reason, obstacle.Message)
	p.setCondition(infra.ConditionReady, false, obstacle.Reason, obstacle.Message)
	if !failed {
		return nil
	}
	if state.RollingBack(p.np) {
		p.reportRollbackFailed()
	} else if p.canRollBack() {
		p.startRollback()
		return nil
	}
	return p.fail(ctx)
}

// responseTo says what to do about an obstacle. That is what the obstacle asks for, except in a rollback and for a policy.
func (p *pass) responseTo(obstacle *driver.Obstacle) driver.Verdict {
	h, _ := state.HoldOn(p.node)
	switch forPolicy, rollingBack := p.np.Spec.PolicyRef != nil, state.RollingBack(p.np); {
	case obstacle.Verdict == driver.Skip && (rollingBack || forPolicy && h.Touched):
		// The phase Skipped would tell users that the node is as it was, which it is not.
		return driver.Fail
	case obstacle.Verdict == driver.Yield && forPolicy && !h.Touched && !rollingBack:
		// Work is waiting for these devices, and the policy may get them sooner from another node.
		return driver.Skip
	}
	return obstacle.Verdict
}

// checkStillHeld returns an obstacle if the node is gone, or has lost our hold midway. It restores a cordon that someone has lifted.
func (p *pass) checkStillHeld(ctx context.Context) error {
	phase := p.np.Status.Phase
	h, held := p.ownHold()
	switch {
	case p.node == nil && (phase.Active() || state.RollingBack(p.np)):
		return driver.Fail.Because(state.ReasonNodeDeleted, "Node %s was deleted during the phase %s.", p.np.Spec.NodeName, phase)
	case p.node == nil:
		return driver.Yield.Because(state.ReasonNodeDeleted, "Node %s does not exist.", p.np.Spec.NodeName)
	case !phase.Active():
		return nil
	case held:
		return p.patchNode(ctx, p.node, h.Cordon)
	}
	// We release a node before we save its last phase, so the missing hold may be our own work from before a crash.
	switch drained := p.condition(infra.ConditionDrainCompleted); {
	case p.condition(infra.ConditionVerified).Status == metav1.ConditionTrue:
		return nil
	case phase == infra.NodeDraining && drained.Status == metav1.ConditionFalse:
		return driver.Fail.Because(drained.Reason, "The node was given back. %s", drained.Message)
	}
	return driver.Fail.Because(reasonOverruled, "Someone removed the node's annotation %s.", keys.Hold)
}

// yieldToOtherHolder returns an obstacle while another operator has the node.
// If the hardware is untouched it also lifts the manager's taint, which would keep that operator's pods off the node.
func (p *pass) yieldToOtherHolder(ctx context.Context) error {
	holder := managers.OtherHolder(p.node)
	if holder == "" {
		return nil
	}
	if h, held := p.ownHold(); held && !h.Touched {
		if err := p.patchNode(ctx, p.node, removeManagerTaints); err != nil {
			return err
		}
	}
	return driver.Yield.Because("NodeBusy", "%s", holder)
}

// ownHold returns the node's hold, and whether it belongs to this NodePartitioning.
func (p *pass) ownHold() (state.Hold, bool) {
	h, held := state.HoldOn(p.node)
	return h, held && h.UID == p.np.UID
}

// driver returns the driver for the target, which preflight must have set.
func (p *pass) driver() driver.Driver {
	return p.Resolver.DriverOf(p.np.Status.Target)
}

func (p *pass) now() *metav1.MicroTime {
	return new(metav1.NewMicroTime(p.Clock.Now()))
}

func (p *pass) timeInPhase() time.Duration {
	return p.Clock.Since(p.np.Status.Since.Time)
}
