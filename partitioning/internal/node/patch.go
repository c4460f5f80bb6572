package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get;list;watch;patch

// failedTaint marks a node that stays out of service after a failure, unless its manager's taint does so already.
var failedTaint = corev1.Taint{Key: keys.TaintFailed, Effect: corev1.TaintEffectPreferNoSchedule}

// patchNode applies a change to a Node, and on success leaves node as the new version. It fails if the Node has changed since it was
// read. It writes nothing if the change makes no difference, because any write of ours can make a manager's own write conflict.
func (c *Controller) patchNode(ctx context.Context, node *corev1.Node, change func(*corev1.Node)) error {
	changed := node.DeepCopy()
	change(changed)
	if equality.Semantic.DeepEqual(node, changed) {
		return nil
	}
	if err := c.Client.Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("patching node %s: %w", node.Name, err)
	}
	*node = *changed
	return nil
}

// release removes the hold from a node, and all that came with it. An admin's own cordon stays.
func release(node *corev1.Node) {
	if h, _ := state.HoldOn(node); h.Cordoned {
		node.Spec.Unschedulable = false
	}
	removeTaints(node, append(managers.Taints(), failedTaint)...)
	delete(node.Labels, keys.Plan)
	delete(node.Annotations, keys.Hold)
	delete(node.Annotations, keys.Frozen)
	delete(node.Annotations, keys.Emptying)
	delete(node.Annotations, driver.Memo)
}

// addManagerTaint adds the taint that the target's manager needs, if it needs one.
func (p *pass) addManagerTaint(node *corev1.Node) {
	if taint := managers.Of(p.np.Status.Target).Taint; taint != nil {
		addTaint(node, *taint)
	}
}

func hasManagerTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(managers.Taints(), func(taint corev1.Taint) bool { return hasTaint(node, taint) })
}

func removeManagerTaints(node *corev1.Node) {
	removeTaints(node, managers.Taints()...)
}

func hasTaint(node *corev1.Node, taint corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

func addTaint(node *corev1.Node, taint corev1.Taint) {
	if !hasTaint(node, taint) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

func removeTaints(node *corev1.Node, taints ...corev1.Taint) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return slices.ContainsFunc(taints, func(unwanted corev1.Taint) bool { return t.MatchTaint(&unwanted) })
	})
}
