package pools

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// PodFilter says where a pod's own node selector, affinity and tolerations let it run, by the scheduler's rules.
type PodFilter struct {
	pod *corev1.PodSpec
	// affinity is nil if the pod has no constraint on nodes.
	affinity *nodeaffinity.RequiredNodeAffinity
}

// NewPodFilter returns the filter of a pod.
func NewPodFilter(pod *corev1.PodSpec) PodFilter {
	filter := PodFilter{pod: pod}
	if len(podspec.RequiredTerms(pod)) > 0 || len(pod.NodeSelector) > 0 || pod.NodeName != "" {
		filter.affinity = new(nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *pod}))
	}
	return filter
}

// SelectsAll says whether the pod has no selector, affinity or node name, so that Selects need not be asked node by node.
func (f PodFilter) SelectsAll() bool {
	return f.affinity == nil
}

// Selects says whether a node matches the pod's selector, affinity and node name.
func (f PodFilter) Selects(node *records.Node) bool {
	if f.SelectsAll() {
		return true
	}
	if node.Coming {
		return f.pod.NodeName == "" && mayBring(f.pod, node)
	}
	// A malformed term matches nothing, as in the scheduler.
	matches, _ := f.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
	return matches && (f.pod.NodeName == "" || f.pod.NodeName == node.Name)
}

// Untolerated returns a taint that keeps the pod off, or nil. The pod counts as having the added tolerations too.
func (f PodFilter) Untolerated(taints []corev1.Taint, added ...corev1.Toleration) *corev1.Taint {
	if len(taints) == 0 {
		return nil
	}
	tolerations := slices.Concat(f.pod.Tolerations, added)
	if taint, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations, records.KeepsPodsOff, true); found {
		return &taint
	}
	return nil
}

// Allows says whether the pod could run on a node if Kueue admitted it to the flavor, which adds its tolerations to the pod.
func (f PodFilter) Allows(flavor *Flavor, node *records.Node) bool {
	return f.Untolerated(node.Taints, flavor.Spec.Tolerations...) == nil && f.Selects(node)
}

// HasLevel says whether pods that ask for a level of topology can be admitted to the flavor. Asking for none is always fine.
func (f *Flavor) HasLevel(level string) bool {
	return level == "" || slices.Contains(f.Levels, level)
}

// DomainOf names the part of the flavor's topology, at one of its levels, in which a node is. The name includes the levels above,
// because racks of one name in two blocks are two domains.
func (f *Flavor) DomainOf(node *records.Node, level string) string {
	var domain strings.Builder
	for _, label := range f.Levels[:slices.Index(f.Levels, level)+1] {
		// The separator sorts before any character of a label, so that the names sort as Kueue sorts domains.
		domain.WriteString(node.Labels[label] + " ")
	}
	return domain.String()
}
