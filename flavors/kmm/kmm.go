// Package kmm reads the node labels of Kernel Module Management (KMM), which loads GPU drivers for AMD's and Intel's operators.
//
// KMM unloads a driver from a node that gets a taint which the driver's Module does not tolerate, and a cordon is such a taint. Only the
// fork in AMD's Helm chart ignores taints.
package kmm

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// readyLabel matches the label of a node on which a Module is loaded, and captures the Module's namespace and name.
var readyLabel = regexp.MustCompile(`^kmm\.node\.kubernetes\.io/([^.]+)\.(.+)\.ready$`)

// ModuleOf returns the Module that a label key says is loaded, if it is such a key.
func ModuleOf(key string) (module types.NamespacedName, found bool) {
	match := readyLabel.FindStringSubmatch(key)
	if match == nil {
		return module, false
	}
	return types.NamespacedName{Namespace: match[1], Name: match[2]}, true
}

// ReadyLabels returns the sorted keys, among a node's labels or a node selector's, that say that a Module is loaded.
func ReadyLabels(labels map[string]string) []string {
	var keys []string
	for key := range labels {
		if readyLabel.MatchString(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// HeedsTaints reports whether the node's KMM is known to act on taints. That is so on OpenShift, where AMD's operator uses Red Hat's
// build. Elsewhere nothing on the node says which build runs.
func HeedsTaints(node *corev1.Node) bool {
	return node.Labels["node.openshift.io/os_id"] != ""
}

// TaintMayUnload reports whether the node has a driver from a KMM that is known to act on taints.
func TaintMayUnload(node *corev1.Node) bool {
	return HeedsTaints(node) && len(ReadyLabels(node.Labels)) > 0
}
