package webhooks

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// checkCounted refuses to give a template GPUs that Kueue would leave out of its queue's usage.
func (a *annotated) checkCounted(t *template, updating bool) error {
	if a.wraps {
		return checkPodSet(t)
	}
	// A new object with a record has it from its parent, which Kueue has counted with these GPUs.
	if _, inherited := t.sent.Annotations[keys.GPUChoice]; inherited && !updating || !a.isQueuedAsAPart(t, updating) {
		return nil
	}
	parent := "the object that made it"
	if owner := metav1.GetControllerOfNoCopy(a.object); owner != nil {
		parent = fmt.Sprintf("%.100s %.253s", owner.Kind, owner.Name)
	}
	return field.Forbidden(t.requestAt, fmt.Sprintf("Kueue counts the GPUs of %s, and not those of this %s, which would pass the quota; "+
		"put the request on the queued object if Kaiwo expands its kind, or else request the GPUs in its own fields", parent, a.name))
}

// isQueuedAsAPart says whether Kueue queues some ancestor of the object in its place. Admission cannot read that ancestor, so this goes by
// the marks that Kueue leaves: it labels the pod templates of every kind that it admits, and what waits is suspended.
func (a *annotated) isQueuedAsAPart(t *template, updating bool) bool {
	admitted, owner := t.sent.Labels[keys.KueuePodSet] != "", metav1.GetControllerOfNoCopy(a.object)
	if owner != nil && isQueuedWithChildren(owner) {
		return admitted || mappingAt(a.object.Object, "spec")["suspend"] == true
	}
	// An object that names a queue may have the label from its own admission, or from that of the object that it was copied from.
	return admitted && (a.target(t).LocalQueue == "" || owner != nil && !updating)
}

// isQueuedWithChildren says whether an owner's kind is one that Kueue queues together with the Jobs and other workloads that it makes.
// Kubernetes' own kinds make only pods, or Jobs that are queued one by one.
func isQueuedWithChildren(owner *metav1.OwnerReference) bool {
	k, _ := kindOf(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
	return k.gang && k.group != "batch" && k.group != "apps"
}
