package expand

import corev1 "k8s.io/api/core/v1"

// RequireNodes keeps a pod without GPUs on the nodes that meet all the requirements, if there are any.
func RequireNodes(spec *corev1.PodSpec, requirements []corev1.NodeSelectorRequirement) {
	if len(requirements) > 0 {
		requireNodes(spec, requirements)
	}
}
