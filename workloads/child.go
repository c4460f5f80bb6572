package workloads

import (
	"math"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
)

// child adapts a kind of object that runs a workload.
type child interface {
	object() client.Object
	gvk() schema.GroupVersionKind

	// podSets lists the workers first.
	podSets() []podSet
	// gang says whether Kueue admits all pods together. Such a child is made again when its pods change; any other rolls.
	gang() bool

	// scaffold completes an embedded object, or an empty one, so that every pod set has a container.
	scaffold(w *workload)
	// prepare checks it, and fills in the kind's defaults.
	prepare(w *workload, path *field.Path, hasGPUs bool) field.ErrorList
	// scale sets the replicas of a child with one set of workers.
	scale(replicas int32)

	observe() observation
}

// podSet is a set of alike pods in a child. Its template and rayParams point into the child.
type podSet struct {
	template *corev1.PodTemplateSpec
	role     role
	replicas int32
	// rayParams is nil but for a node of a Ray cluster.
	rayParams map[string]string
}

type role int

const (
	// A worker gets the GPUs.
	worker role = iota
	head
	submitter
)

func workersOf(c child) []podSet {
	return slices.DeleteFunc(c.podSets(), func(set podSet) bool { return set.role != worker })
}

func replicasOf(c child) int32 {
	var replicas int64
	for _, set := range workersOf(c) {
		replicas += int64(set.replicas)
	}
	return int32(min(replicas, math.MaxInt32))
}

// recordOf reads the record of the first workers.
func recordOf(c child) (expand.Record, bool) {
	for _, set := range workersOf(c) {
		return expand.RecordOf(set.template)
	}
	return expand.Record{}, false
}

// choicesOf reads the choice of each pod set.
func choicesOf(c child) []*kaiwo.Choice {
	choices := make([]*kaiwo.Choice, len(c.podSets()))
	for i, set := range c.podSets() {
		if record, found := expand.RecordOf(set.template); found {
			choices[i] = &record.Choice
		}
	}
	return choices
}

// childOf returns nil for any other kind.
func childOf(object client.Object) (child, workloadType) {
	switch o := object.(type) {
	case *batchv1.Job:
		return job{o}, jobType
	case *rayv1.RayJob:
		return rayJob{o}, jobType
	case *appsv1.Deployment:
		return deployment{o}, serviceType
	case *rayv1.RayService:
		return rayService{o}, serviceType
	}
	return nil, ""
}

// editable is a child that takes edits in place.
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
