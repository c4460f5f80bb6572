package expand

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// protection has the annotations with which a pod keeps Karpenter and Cluster Autoscaler from draining its node to save money.
var protection = map[string]string{
	"karpenter.sh/do-not-disrupt":                    "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

// Protect keeps the autoscalers from consolidating a template's pods away, which would lose batch work. A value of the user's own stays.
func Protect(template *corev1.PodTemplateSpec) {
	for key, value := range protection {
		if !metav1.HasAnnotation(template.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
		}
	}
}

// unprotect undoes Protect, but for the annotations that the template had before.
func unprotect(template *corev1.PodTemplateSpec, had []string) {
	for key, value := range protection {
		if template.Annotations[key] == value && !slices.Contains(had, key) {
			delete(template.Annotations, key)
		}
	}
}

// ownProtection lists those of the annotations that a template has.
func ownProtection(template *corev1.PodTemplateSpec) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(protection)), func(key string) bool {
		return !metav1.HasAnnotation(template.ObjectMeta, key)
	})
}
