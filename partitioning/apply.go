package partitioning

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;delete

// apply triggers the manager once, and waits for its result.
func (r *run) apply(ctx context.Context) error {
	target := *r.part.Status.Target
	h, _ := r.hold()
	for h.Attempt == nil {
		// Much may have happened since the drain, if there was a crash in between.
		if err := r.yieldToRival(ctx); err != nil {
			return err
		}
		o, err := r.occupants(ctx)
		if err != nil {
			return err
		}
		if len(o.leaving())+len(o.blockers) > 0 {
			r.enter(infra.NodeDraining, "Pods have come to the node since it was drained.")
			return nil
		}
		if err := r.trigger(ctx, &h); err != nil {
			return err
		}
	}
	applied := r.node.DeepCopy()
	if err := r.driver().Result(ctx, applied, target, *h.Attempt); err != nil {
		// The deadline runs on, as the rival may be waiting for the manager's taint to go.
		if obstacle, stopped := errors.AsType[*driver.Obstacle](err); stopped {
			obstacle.Message = strings.TrimSpace(obstacle.Message + " " + rivalOn(r.node))
		}
		return err
	}
	if err := patchNode(ctx, r.client, r.node, func(node *corev1.Node) { *node = *applied }); err != nil {
		return err
	}

	pods, err := r.agentPods(ctx)
	if err != nil {
		return err
	}
	r.part.Status.Survivors = nil
	for _, pod := range pods {
		r.part.Status.Survivors = append(r.part.Status.Survivors, pod.UID)
	}
	r.setCondition(infra.ConditionProfileApplied, true, "Applied", nameProfile(target)+" is applied.")
	r.enter(infra.NodeWaitingOperator, "The device plugin and the vendor's labeller are starting.")
	return nil
}

func nameProfile(target infra.Target) string {
	return strings.TrimSpace("The profile " + target.Profile)
}

func (r *run) trigger(ctx context.Context, h *hold) error {
	triggered := r.node.DeepCopy()
	cursor, err := r.driver().Trigger(ctx, triggered, *r.part.Status.Target)
	if err != nil {
		return err
	}
	if h.Touched = true; cursor != "" {
		h.Attempt = &driver.Attempt{At: time.Now().UTC(), Cursor: cursor}
	}
	h.writeTo(triggered)
	r.addManagersTaint(triggered)
	return patchNode(ctx, r.client, r.node, func(node *corev1.Node) { *node = *triggered })
}

// restartAgents lifts the taint and waits for new pods, because the old ones may never look at the GPUs again.
func (r *run) restartAgents(ctx context.Context) error {
	if err := patchNode(ctx, r.client, r.node, removeManagersTaints); err != nil {
		return err
	}
	if err := r.yieldToRival(ctx); err != nil {
		return err
	}
	pods, err := r.agentPods(ctx)
	if err != nil {
		return err
	}
	var fresh []corev1.Pod
	for _, pod := range pods {
		if !slices.Contains(r.part.Status.Survivors, pod.UID) {
			fresh = append(fresh, pod)
		} else if pod.DeletionTimestamp == nil {
			if err := r.client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("restarting %s: %w", nameOf(&pod), err)
			}
		}
	}
	missing := slices.DeleteFunc(slices.Clone(r.part.Status.Target.Agents), func(agent string) bool { return driver.Serves(agent, fresh) })
	if len(missing) > 0 {
		return driver.Wait.Because("AgentsNotReady", "The node has no new, ready pod of DaemonSet %s.", listed(missing))
	}
	r.setCondition(infra.ConditionOperatorReady, true, "Restarted", "The device plugin and the vendor's labeller have started afresh.")
	r.enter(infra.NodeVerifying, "The node's devices are being checked.")
	return nil
}

func (r *run) agentPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := driver.PodsOn(ctx, r.live, r.node.Name)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !slices.Contains(r.part.Status.Target.Agents, driver.DaemonSetOf(&pod))
	}), err
}
