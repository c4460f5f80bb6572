package node

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// apply is the step of the phase Applying. It triggers the manager once, and waits for its result.
func (p *pass) apply(ctx context.Context) error {
	target := *p.np.Status.Target
	h, _ := p.ownHold()
	if rebootedSinceTrigger(p.node, h) && !target.MayReboot {
		// A result from before the reboot says nothing about the GPUs now. A manager that reboots nodes carries on by itself.
		h.Attempt = nil
	}
	for h.Attempt == nil {
		// After a crash the drain may lie far back, so its checks are repeated before the hardware is touched.
		if err := p.yieldToOtherHolder(ctx); err != nil {
			return err
		}
		o, err := p.occupants(ctx)
		if err != nil {
			return err
		}
		if drained := o.CheckGone() == nil; !drained {
			p.enter(infra.NodeDraining, "Pods have come to the node since it was drained.")
			return nil
		}
		if err := p.trigger(ctx, &h); err != nil {
			return err
		}
	}
	applied := p.node.DeepCopy()
	if err := p.driver().Result(ctx, applied, target, *h.Attempt); err != nil {
		// We name another holder but let the deadline run on, since that operator may be waiting for the manager's taint to go.
		if obstacle, stopped := errors.AsType[*driver.Obstacle](err); stopped {
			obstacle.Message = strings.TrimSpace(obstacle.Message + " " + managers.OtherHolder(p.node))
		}
		return err
	}
	h.BootID = new(state.BootID(applied))
	h.Annotate(applied)
	if err := p.patchNode(ctx, p.node, func(node *corev1.Node) { *node = *applied }); err != nil {
		return err
	}

	// The agents' pods that exist now may have seen the old layout, so the next step replaces them.
	pods, err := driver.PodsOn(ctx, p.Live, p.node.Name)
	if err != nil {
		return err
	}
	p.np.Status.Survivors = podsOf(pods, target.Agents...)
	p.setCondition(infra.ConditionProfileApplied, true, "Applied", describeProfile(target)+" is applied.")
	p.enter(infra.NodeWaitingOperator, "The device plugin and the vendor's labeller are starting.")
	return nil
}

// trigger has the driver start the manager, and records that in the hold with the same patch.
// It leaves h.Attempt nil if the driver needs a second call.
func (p *pass) trigger(ctx context.Context, h *state.Hold) error {
	triggered := p.node.DeepCopy()
	cursor, err := p.driver().Trigger(ctx, triggered, *p.np.Status.Target)
	if err != nil {
		return err
	}
	h.Touched, h.BootID = true, new(state.BootID(p.node))
	if cursor != "" {
		h.Attempt = &driver.Attempt{At: p.Clock.Now().UTC(), Cursor: cursor}
	}
	h.Annotate(triggered)
	p.addManagerTaint(triggered)
	metav1.SetMetaDataAnnotation(&triggered.ObjectMeta, keys.Frozen, "true")
	delete(triggered.Annotations, keys.Verified)
	return p.patchNode(ctx, p.node, func(node *corev1.Node) { *node = *triggered })
}

// restartAgents is the step of the phase WaitingOperator. It lifts the manager's taint, deletes the agents' old pods, and waits for
// new ones.
func (p *pass) restartAgents(ctx context.Context) error {
	if p.startOverAfterReboot() {
		return nil
	}
	if err := p.patchNode(ctx, p.node, removeManagerTaints); err != nil {
		return err
	}
	if err := p.yieldToOtherHolder(ctx); err != nil {
		return err
	}
	pods, err := driver.PodsOn(ctx, p.Live, p.node.Name)
	if err != nil {
		return err
	}
	missing, err := p.replacePods(ctx, pods, p.np.Status.Survivors, p.np.Status.Target.Agents)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return driver.Wait.Because(reasonAgentsNotReady, "The node has no new, ready pod of DaemonSet %s.", report.List(missing))
	}
	p.setCondition(infra.ConditionOperatorReady, true, "Restarted", "The device plugin and the vendor's labeller have started afresh.")
	p.enter(infra.NodeVerifying, "The node's devices are being checked.")
	return nil
}

// describeProfile starts a sentence about the target's profile, which may have no name.
func describeProfile(target infra.Target) string {
	return strings.TrimSpace("The profile " + target.Profile)
}
