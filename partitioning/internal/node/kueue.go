package node

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// checkKueueCanMove returns an obstacle if a drain would evict Kueue, and no other node could run it.
// Kueue's webhooks fail closed, so without Kueue no pod could start, not even the manager's or the device plugin's.
func (p *pass) checkKueueCanMove(ctx context.Context, leaving []corev1.Pod) error {
	i := slices.IndexFunc(leaving, func(pod corev1.Pod) bool { return pod.Labels["app.kubernetes.io/name"] == "kueue" })
	if i < 0 {
		return nil
	}
	var nodes corev1.NodeList
	if err := p.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		_, barred := driver.Untolerated(&leaving[i].Spec, node.Spec.Taints...)
		return node.Name != p.node.Name && flavors.Usable(&node) && !barred && driver.Selects(&leaving[i].Spec, &node)
	}) {
		return nil
	}
	return driver.Wait.Because("KueueHasNoOtherNode",
		"Kueue's pod %s has no other node to run on, and no pod could start without it. Give it one.", driver.NameOf(&leaving[i]))
}
