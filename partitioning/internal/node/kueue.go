package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// Kueue's webhooks fail closed, so while Kueue is down no pod can start, not even the manager's or the device plugin's.
// A rollout that left Kueue without a node could therefore never finish.

// checkKueueKeepsANode returns an obstacle if taking a node out of service would leave Kueue nowhere to run.
// evicts says whether that would move a pod that is on the node. The answer holds only while the slot lock is held.
func (c *Controller) checkKueueKeepsANode(ctx context.Context, leaving *corev1.Node, evicts func(corev1.Pod) bool) error {
	pod, err := c.kueuePodInNeed(ctx, leaving, evicts)
	if pod == nil {
		return err
	}
	var nodes corev1.NodeList
	if err := c.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	response := driver.Wait
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if node.Name == leaving.Name || !driver.Selects(&pod.Spec, node) {
			continue
		}
		if canRunOn(pod, node) {
			// The cache may not yet show a hold that another worker has just taken.
			if node, err = getNode(ctx, c.Live, node.Name); err != nil || node != nil && canRunOn(pod, node) {
				return err
			}
		}
		if _, held := state.HoldOn(node); held || state.VerifiedOn(node).Rechecking() {
			// That node's rollout may take longer than our own timeout, and we can go on once it is back.
			response = driver.Yield
		}
	}
	return response.Because("KueueHasNoOtherNode",
		"Kueue's pod %s has no other node to run on, and no pod could start without it. Give it one.", driver.NameOf(pod))
}

// kueuePodInNeed returns a pod of Kueue that would need another node if this one went out of service, or nil. That is one that the
// drain would evict. It is also one that could move here and is losing its own node, unless Kueue has a further pod that stays.
func (c *Controller) kueuePodInNeed(ctx context.Context, leaving *corev1.Node, evicts func(corev1.Pod) bool) (*corev1.Pod, error) {
	// One list answers both questions. With two, a pod that is placed here in between would pass for one that stays.
	var pods corev1.PodList
	if err := c.Live.List(ctx, &pods, client.MatchingLabels{"app.kubernetes.io/name": "kueue"}); err != nil {
		return nil, fmt.Errorf("listing Kueue's pods: %w", err)
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == leaving.Name && evicts(pod) }); i >= 0 {
		return &pods.Items[i], nil
	}
	var inNeed *corev1.Pod
	for i := range pods.Items {
		pod := &pods.Items[i]
		if moving, err := c.isMoving(ctx, pod); err != nil || !moving {
			return nil, err
		}
		if canRunOn(pod, leaving) {
			inNeed = pod
		}
	}
	return inNeed, nil
}

// isMoving says whether a pod has no node, is terminating, or is on a node whose drain has yet to finish.
func (c *Controller) isMoving(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return true, nil
	}
	node, err := getNode(ctx, c.Live, pod.Spec.NodeName)
	h, held := state.HoldOn(node)
	return held && !h.Touched, err
}

// canRunOn says whether a node is in service, and the pod's selector, affinity and tolerations allow it.
func canRunOn(pod *corev1.Pod, node *corev1.Node) bool {
	_, barred := driver.Untolerated(&pod.Spec, node.Spec.Taints...)
	return flavors.Usable(node) && !barred && driver.Selects(&pod.Spec, node)
}
