package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;delete

// The agents are the vendor's device plugin and node labeller, which may look at the GPUs only when they start.

// podsOf returns the UIDs of those pods that belong to one of the DaemonSets.
func podsOf(pods []corev1.Pod, daemonSets ...string) []types.UID {
	var uids []types.UID
	for _, pod := range pods {
		if slices.Contains(daemonSets, driver.DaemonSetOf(&pod)) {
			uids = append(uids, pod.UID)
		}
	}
	return uids
}

// replacePods deletes those of a node's pods that are doomed, and names the DaemonSets that have no other, ready pod among them.
func (c *Controller) replacePods(ctx context.Context, pods []corev1.Pod, doomed []types.UID, daemonSets []string) ([]string, error) {
	var fresh []corev1.Pod
	for _, pod := range pods {
		switch {
		case !slices.Contains(daemonSets, driver.DaemonSetOf(&pod)):
		case !slices.Contains(doomed, pod.UID):
			fresh = append(fresh, pod)
		case pod.DeletionTimestamp == nil:
			if err := c.Client.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
				return nil, fmt.Errorf("restarting %s: %w", driver.NameOf(&pod), err)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(daemonSets), func(name string) bool { return driver.Serves(name, fresh) }), nil
}

// daemonSetIsGone says whether a DaemonSet, given as namespace/name, has been uninstalled.
func (c *Controller) daemonSetIsGone(ctx context.Context, daemonSet string) bool {
	namespace, name, _ := strings.Cut(daemonSet, "/")
	return apierrors.IsNotFound(c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &appsv1.DaemonSet{}))
}

// checkPodsWouldReturn returns an obstacle if a taint would keep the new pod of one of some DaemonSets off a node.
func (c *Controller) checkPodsWouldReturn(ctx context.Context, node *corev1.Node, daemonSets []string) error {
	for _, daemonSet := range daemonSets {
		var set appsv1.DaemonSet
		namespace, name, _ := strings.Cut(daemonSet, "/")
		if c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &set) != nil {
			continue
		}
		if err := driver.CheckTolerates(&set, node.Spec.Taints...); err != nil {
			return err
		}
	}
	return nil
}
