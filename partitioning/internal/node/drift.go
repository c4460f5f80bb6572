package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// A reboot makes GPUs whole, and the manager splits them again while the device plugin and the labeller start. Those two look at the
// GPUs only once, so what the Node says afterwards may be untrue. This file decides when to doubt a node, and recheck.go finds out.

// recordVerified notes on a node that it has the target's layout.
func (p *pass) recordVerified(node *corev1.Node) {
	v := state.Verified{
		UID: p.np.UID, Target: *p.np.Status.Target, Timeout: p.np.Spec.Timeouts.Verify,
		BootID: state.BootID(node), Devices: p.devicesOf(node),
	}
	v.Annotate(node)
}

// devicesOf returns the devices that a node shows, or nil if it cannot be read or offers none of them.
func (c *Controller) devicesOf(node *corev1.Node) []infra.Devices {
	shape, err := c.Resolver.Inspector.Node(node)
	if err != nil || len(shape.Devices) == 0 || describeDevices(node) == "" {
		return nil
	}
	return inspect.ToAPI(shape.Devices)
}

// watchLayout starts or continues the recheck of a node that no rollout holds. It returns what the recheck waits for, if anything.
func (c *Controller) watchLayout(ctx context.Context, node *corev1.Node, nps []infra.NodePartitioning) (*driver.Obstacle, error) {
	v := state.VerifiedOn(node)
	if _, held := state.HoldOn(node); held || v == nil {
		return nil, nil
	}
	r := &recheck{Controller: c, node: node, record: v, nps: nps}
	if !v.Rechecking() {
		if len(nps) == 0 && (!v.Split() || v.Drift != "") {
			// The plan is gone, and has left nothing that a reboot could undo.
			return nil, c.patchNode(ctx, node, func(node *corev1.Node) { delete(node.Annotations, keys.Verified) })
		}
		cause, err := r.causeOfDoubt(ctx)
		if cause == "" {
			return nil, err
		}
		v.Recheck = &state.Recheck{Cause: cause}
	}
	return r.advance(ctx)
}

// causeOfDoubt says why the node's real layout may differ from the one that it shows, or returns "".
func (r *recheck) causeOfDoubt(ctx context.Context) (string, error) {
	if r.record.Split() && r.record.BootID != state.BootID(r.node) {
		return "the node has rebooted", nil
	}
	devices := r.devicesOf(r.node)
	if devices != nil && !slices.Equal(devices, r.record.Devices) {
		return "its devices have changed", nil
	}
	if r.record.Drift != "" && !r.canDisarm() {
		// The last recheck has outwaited the manager. If that does change the GPUs after all, it restarts the agents.
		return "", nil
	}
	return r.unsettled(ctx)
}

// doubtBeforeTrusting starts a recheck of a node whose manager has been told something other than what the node shows.
// The manager's label is removed at once, since the plan is about to replace it, and no other node's rollout should wait for it.
func (p *pass) doubtBeforeTrusting(ctx context.Context, cause string) error {
	v := state.VerifiedOn(p.node)
	if v == nil {
		v = &state.Verified{Target: *p.np.Status.Target, Timeout: p.np.Spec.Timeouts.Verify}
	}
	v.BootID, v.Recheck = state.BootID(p.node), &state.Recheck{Cause: cause}
	r := &recheck{Controller: p.Controller, node: p.node, record: v}
	if err := r.disarm(ctx, cause); err != nil {
		return err
	}
	return inDoubt(v)
}

// doubtWhileWaiting starts a recheck of a node that waits for a slot, if its manager may have changed the GPUs unseen. A node that has
// been verified before is watched for that anyway.
func (p *pass) doubtWhileWaiting(ctx context.Context) error {
	if _, held := state.HoldOn(p.node); held || p.np.Status.Target == nil || state.VerifiedOn(p.node) != nil {
		return nil
	}
	v := &state.Verified{Target: *p.np.Status.Target, Timeout: p.np.Spec.Timeouts.Verify, BootID: state.BootID(p.node)}
	r := &recheck{Controller: p.Controller, node: p.node, record: v}
	cause, err := r.unsettled(ctx)
	if cause == "" {
		return err
	}
	v.Recheck = &state.Recheck{Cause: cause}
	return r.save(ctx)
}

// inDoubt returns the obstacle of a NodePartitioning that waits for a recheck.
func inDoubt(v *state.Verified) *driver.Obstacle {
	return driver.Yield.Because(state.ReasonInDoubt,
		"The node takes no new work until its layout is verified, because %s.", v.Recheck.Cause)
}

// reportDrift shows, on a NodePartitioning that has succeeded, whether its node still has the layout.
func (p *pass) reportDrift(ctx context.Context) error {
	status := &p.np.Status
	if _, held := state.HoldOn(p.node); held || p.node == nil || status.Phase != infra.NodeSucceeded || status.Target == nil {
		return nil
	}
	v := state.VerifiedOn(p.node)
	if v == nil {
		// The first release made no record.
		return p.patchNode(ctx, p.node, p.recordVerified)
	}
	if v.UID != p.np.UID {
		return nil
	}
	if v.InDoubt() {
		message := inDoubt(v).Message
		if p.recheckWaitsFor != nil {
			message += " " + p.recheckWaitsFor.Message
		}
		p.setCondition(infra.ConditionVerified, false, state.ReasonInDoubt, message)
		if v.Overdue(p.Clock.Now()) && p.recheckWaitsFor != nil && p.recheckWaitsFor.Reason == reasonAgentsNotReady {
			p.setCondition(infra.ConditionDrifted, true, "Unverified", message+" Mend that, or uncordon the node to give it back as it is.")
		}
		return nil
	}
	if p.condition(infra.ConditionVerified).Reason == state.ReasonInDoubt {
		p.setCondition(infra.ConditionVerified, true, "Verified", "The node offers "+cmp.Or(describeDevices(p.node), "no GPUs")+".")
	}
	if drift := cmp.Or(v.Drift, p.driver().Drift(p.node, *status.Target)); drift != "" {
		p.setCondition(infra.ConditionDrifted, true, "Drifted",
			fmt.Sprintf("The node has left its profile: %s. Delete NodePartitioning %s to apply it again.", drift, p.np.Name))
	} else if p.condition(infra.ConditionDrifted).Type != "" {
		p.setCondition(infra.ConditionDrifted, false, "Restored", "The node has its layout again.")
	}
	return nil
}

// rebootedSinceTrigger says whether a reboot may have undone the manager's work.
func rebootedSinceTrigger(node *corev1.Node, h state.Hold) bool {
	return h.BootID != nil && *h.BootID != state.BootID(node)
}

// startOverAfterReboot sends a node back to the phase Applying if it has rebooted since its manager succeeded.
func (p *pass) startOverAfterReboot() (startedOver bool) {
	h, held := p.ownHold()
	if !held || !rebootedSinceTrigger(p.node, h) {
		return false
	}
	const message = "The node has rebooted, so its profile is applied again."
	for _, conditionType := range []string{infra.ConditionProfileApplied, infra.ConditionOperatorReady, infra.ConditionVerified} {
		p.setCondition(conditionType, false, "Rebooted", message)
	}
	p.enter(infra.NodeApplying, message)
	if h.Attempt == nil {
		// This retry found the layout in place, so it has no profile to apply yet.
		p.np.Status.Phase, p.np.Status.Since = infra.NodePending, nil
	}
	return true
}
