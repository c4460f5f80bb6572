package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;delete

// apply is the step of the phase Applying. It triggers the manager once, and waits for its result.
func (p *pass) apply(ctx context.Context) error {
	target := *p.np.Status.Target
	h, _ := p.ownHold()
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
	if err := p.patchNode(ctx, p.node, func(node *corev1.Node) { *node = *applied }); err != nil {
		return err
	}

	// The agents' pods that exist now may have seen the old layout, so the next step replaces them.
	pods, err := p.agentPods(ctx)
	if err != nil {
		return err
	}
	p.np.Status.Survivors = nil
	for _, pod := range pods {
		p.np.Status.Survivors = append(p.np.Status.Survivors, pod.UID)
	}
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
	h.Touched = true
	if cursor != "" {
		h.Attempt = &driver.Attempt{At: p.Clock.Now().UTC(), Cursor: cursor}
	}
	h.Annotate(triggered)
	p.addManagerTaint(triggered)
	return p.patchNode(ctx, p.node, func(node *corev1.Node) { *node = *triggered })
}

// restartAgents is the step of the phase WaitingOperator. The agents are the vendor's device plugin and node labeller, which may look
// at the GPUs only when they start. So it lifts the manager's taint, deletes their old pods, and waits for new ones.
func (p *pass) restartAgents(ctx context.Context) error {
	if err := p.patchNode(ctx, p.node, removeManagerTaints); err != nil {
		return err
	}
	if err := p.yieldToOtherHolder(ctx); err != nil {
		return err
	}
	pods, err := p.agentPods(ctx)
	if err != nil {
		return err
	}
	var fresh []corev1.Pod
	for _, pod := range pods {
		if !slices.Contains(p.np.Status.Survivors, pod.UID) {
			fresh = append(fresh, pod)
		} else if pod.DeletionTimestamp == nil {
			if err := p.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("restarting %s: %w", driver.NameOf(&pod), err)
			}
		}
	}
	missing := slices.DeleteFunc(slices.Clone(p.np.Status.Target.Agents), func(agent string) bool { return driver.Serves(agent, fresh) })
	if len(missing) > 0 {
		return driver.Wait.Because("AgentsNotReady", "The node has no new, ready pod of DaemonSet %s.", report.List(missing))
	}
	p.setCondition(infra.ConditionOperatorReady, true, "Restarted", "The device plugin and the vendor's labeller have started afresh.")
	p.enter(infra.NodeVerifying, "The node's devices are being checked.")
	return nil
}

// agentPods reads the node's pods of the device plugin and the node labeller from the API server.
func (p *pass) agentPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := driver.PodsOn(ctx, p.Live, p.node.Name)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !slices.Contains(p.np.Status.Target.Agents, driver.DaemonSetOf(&pod))
	}), err
}

// describeProfile starts a sentence about the target's profile, which may have no name.
func describeProfile(target infra.Target) string {
	return strings.TrimSpace("The profile " + target.Profile)
}
