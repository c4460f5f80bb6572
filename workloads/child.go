package workloads

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// child adapts a kind of object that runs a workload.
type child interface {
	object() client.Object
	gvk() schema.GroupVersionKind

	template() *corev1.PodTemplateSpec
	// replicas is how many pods run at once.
	replicas() int32
	// gang says whether Kueue admits them together.
	gang() bool

	// prepare checks an embedded object, or an empty one, and fills in the kind's defaults.
	prepare(w *workload, path *field.Path) field.ErrorList
	// finish settles what depends on the choice, which is nil without GPUs.
	finish(replicas int32, choice *kaiwo.Choice)

	observe() observation
}

// editable is a child that takes edits in place. Any other is deleted and made again.
type editable interface {
	child
	// adopt takes the spec of a newly rendered child, but for the pod template if keepPods is set.
	adopt(rendered child, keepPods bool)
}

// observation is what a child says of itself.
type observation struct {
	// outcome is set once the child has finished.
	outcome    kaiwo.State
	finishedAt metav1.Time
	startedAt  *metav1.Time
	// reason and message explain a failure, final or not.
	reason, message string

	// suspended is set while Kueue holds the whole child back.
	suspended bool
	// untouched is set if making the child again would lose no work and run none twice.
	untouched bool

	wanted, existing, ready, succeeded int32
	// outdated is set while pods of an earlier template are left.
	outdated bool
}
