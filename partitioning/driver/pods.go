package driver

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ByNode is the field by which a node's pods are listed. The API server supports it, and the cache has an index of the same name.
const ByNode = "spec.nodeName"

// PodsOn lists the pods of a node that have not finished.
func PodsOn(ctx context.Context, reader client.Reader, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := reader.List(ctx, &pods, client.MatchingFields{ByNode: node})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	}), err
}

// DaemonSetOf returns namespace/name of the DaemonSet that owns a pod, or "" if none does.
func DaemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return pod.Namespace + "/" + owner.Name
	}
	return ""
}

// Serves says whether one of the pods belongs to the DaemonSet and is ready.
func Serves(daemonSet string, pods []corev1.Pod) bool {
	ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return DaemonSetOf(&pod) == daemonSet && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, ready)
	})
}

// Selects says whether a pod's selector and affinity allow a node.
func Selects(pod *corev1.PodSpec, node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod}).Match(node) // A malformed term matches nothing.
	return matches
}

// Untolerated finds a taint that keeps the pod off a node.
func Untolerated(pod *corev1.PodSpec, taints ...corev1.Taint) (corev1.Taint, bool) {
	return corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
}
