package webhooks

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Template returns the pod template that Expand writes to, and not a copy of it. It is nil for other kinds.
func Template(object *unstructured.Unstructured) map[string]any {
	k, known := kindOf(object.GroupVersionKind())
	if !known {
		return nil
	}
	return k.template.in(object.Object)
}
