package driver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get

// DaemonSetsOn lists the DaemonSets of some namespaces that select a node, in a fixed order.
func DaemonSetsOn(ctx context.Context, reader client.Reader, namespaces []string, node *corev1.Node) ([]*appsv1.DaemonSet, error) {
	var found []*appsv1.DaemonSet
	for _, namespace := range namespaces {
		var sets appsv1.DaemonSetList
		if err := reader.List(ctx, &sets, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("listing DaemonSets: %w", err)
		}
		slices.SortFunc(sets.Items, func(a, b appsv1.DaemonSet) int { return strings.Compare(a.Name, b.Name) })
		for i := range sets.Items {
			if Selects(&sets.Items[i].Spec.Template.Spec, node) {
				found = append(found, &sets.Items[i])
			}
		}
	}
	return found, nil
}

// NameOf returns namespace/name.
func NameOf(object client.Object) string {
	return client.ObjectKeyFromObject(object).String()
}

// CheckTolerates returns an *Obstacle if one of the taints would keep a new pod of the DaemonSet off a node.
func CheckTolerates(set *appsv1.DaemonSet, taints ...corev1.Taint) error {
	// The DaemonSet controller adds tolerations for Kubernetes' own taints.
	taints = slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	if barred, found := Untolerated(&set.Spec.Template.Spec, taints...); found {
		return Wait.Because("TaintNotTolerated",
			"DaemonSet %s does not tolerate the taint %s, so its pod would not come back. Add the toleration.",
			NameOf(set), barred.ToString())
	}
	return nil
}

// CheckManagerReady returns an *Obstacle unless the DaemonSet has a ready pod on the node.
func CheckManagerReady(ctx context.Context, reader client.Reader, manager *appsv1.DaemonSet, node *corev1.Node) error {
	pods, err := PodsOn(ctx, reader, node.Name)
	if err == nil && !Serves(NameOf(manager), pods) {
		return Wait.Because("ManagerNotReady", "DaemonSet %s has no ready pod on the node.", NameOf(manager))
	}
	return err
}
