// Package child has an adapter for each kind of object through which a KaiwoJob or KaiwoService runs: Job, Deployment, RayJob and
// RayService. A new kind is one file that implements Child, and one row in Kinds.
package child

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
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// Child is an object that runs a KaiwoJob or a KaiwoService.
type Child interface {
	Object() client.Object
	GVK() schema.GroupVersionKind

	// PodSets lists the sets of alike pods, the workers first.
	PodSets() []PodSet
	// Gang says whether Kueue admits all pods together. Such a child is made again when its pods change, and any other is rolled.
	Gang() bool

	// DropServerFields removes the status, and what else the API server and the kind's controller add to an object, which the parent may
	// embed as it was read from a cluster.
	DropServerFields(*parent.Parent)
	// Scaffold completes an embedded object, or an empty one, so that every pod set has a container.
	Scaffold(*parent.Parent, Generate)
	// Prepare checks the object and fills in the kind's defaults. The path is where the parent embeds it.
	Prepare(p *parent.Parent, path *field.Path, hasGPUs bool) field.ErrorList
	// Scale sets the replicas of a child that has one set of workers.
	Scale(replicas int32)

	// Observe reads the object's status.
	Observe() Observation
}

// Generate gives a pod without containers one of a name.
type Generate func(pod *corev1.PodSpec, container string, role Role)

// workloadContainer is the name of the container that is generated for a Job or a Deployment.
const workloadContainer = "workload"

// Editable is a child that takes edits in place.
type Editable interface {
	Child

	// Adopt takes the spec of a newly rendered child, except for the pod template if keepPods is set.
	Adopt(rendered Child, keepPods bool)
	// Fields points to the fields that are the parent's to set, by their paths. Kueue changes none of them.
	Fields() map[string]any
}

// Kind is a kind of child, with the parents that have one.
type Kind struct {
	Parent parent.Type
	// OnRay is set for KubeRay's kinds, which a cluster may lack.
	OnRay bool
	New   func() Child
	// Wrap returns the adapter for an object, or nil if that is of another kind.
	Wrap func(client.Object) Child
}

// Kinds lists every kind of child.
var Kinds = []Kind{
	kindOf(parent.Job, false, func(o *batchv1.Job) Child { return job{o} }),
	kindOf(parent.Job, true, func(o *rayv1.RayJob) Child { return rayJob{o} }),
	kindOf(parent.Service, false, func(o *appsv1.Deployment) Child { return deployment{o} }),
	kindOf(parent.Service, true, func(o *rayv1.RayService) Child { return rayService{o} }),
}

func kindOf[T any](typ parent.Type, onRay bool, wrap func(*T) Child) Kind {
	return Kind{Parent: typ, OnRay: onRay, New: func() Child { return wrap(new(T)) }, Wrap: func(object client.Object) Child {
		if typed, ok := any(object).(*T); ok {
			return wrap(typed)
		}
		return nil
	}}
}

// KindFor returns the kind of a parent's child.
func KindFor(p *parent.Parent) Kind {
	return Kinds[slices.IndexFunc(Kinds, func(kind Kind) bool { return kind.Parent == p.Type && kind.OnRay == p.OnRay })]
}

// PodSet is a set of alike pods in a child. Its template and its maps point into the child.
type PodSet struct {
	// Name is that of the set in Kueue's Workload.
	Name     string
	Template *corev1.PodTemplateSpec
	Role     Role
	Replicas int32
	// MinReplicas is the fewest replicas with which Kueue may admit the set. It is zero if all are needed.
	MinReplicas int32
	// RayParams and RayResources are the rayStartParams and the resources of a Ray head or worker group, and nil for other pods.
	RayParams, RayResources map[string]string
}

// Role is what the pods of a set do.
type Role int

const (
	// Worker pods get the GPUs.
	Worker Role = iota
	// Head is the head of a Ray cluster.
	Head
	// Submitter sends a RayJob's entrypoint to its cluster.
	Submitter
)

// Observation is what a child says of itself.
type Observation struct {
	// Outcome is set once the child has finished. FinishedAt is zero if the child does not say when that was.
	Outcome    kaiwo.State
	FinishedAt metav1.Time
	StartedAt  *metav1.Time
	// Finishing is set once the outcome is certain, while the last pods end.
	Finishing bool
	// Reason and Message explain a failure, final or not.
	Reason, Message string
	// Invalid is set if the child has failed because its controller finds it invalid.
	Invalid bool
	// Evicted is set if it has failed because a pod was evicted.
	Evicted bool
	// EndedSuspended is set if the child has an outcome that its controller cannot write down, because Kueue has suspended it.
	EndedSuspended bool

	// RefusedSince is since when the API server has refused the child's pods, if the child says so. Message has the refusal.
	RefusedSince metav1.Time
	// PodMakers names the objects whose Events say otherwise why a pod could not be created.
	PodMakers []string
	// ManagedBy names the controller to which the child is handed, if that is not the usual one and has not started it.
	ManagedBy string

	// Suspended is set while Kueue holds the whole child back.
	Suspended bool
	// Untouched is set if making the child again would lose no work and run none twice.
	Untouched bool

	// These count pods: those that should be running now, and those that exist, are ready and need not run again.
	Wanted, Existing, Ready, Succeeded int32
	// Expected is how many unfinished pods a gang should have by now. Towards a Job's end that is more than Wanted, which follows them.
	Expected int32
	// Tally is zero for any child but a batch Job.
	Tally Tally
	// Unsubmitted is set while a Ray cluster has yet to be given its job.
	Unsubmitted bool
	// Outdated is set while pods of an earlier template are left.
	Outdated bool
}

// Tally counts the pods that a Job has to finish, those that have succeeded, and the indexes that have failed for good.
type Tally struct {
	Of, Succeeded, Failed int32
}

// Workers lists the pod sets that get GPUs.
func Workers(c Child) []PodSet {
	return slices.DeleteFunc(c.PodSets(), func(set PodSet) bool { return set.Role != Worker })
}

// Replicas counts the pods that get GPUs.
func Replicas(c Child) int32 {
	var replicas int64
	for _, set := range Workers(c) {
		replicas += int64(set.Replicas)
	}
	return int32(min(replicas, math.MaxInt32))
}

// Record returns the choice that is recorded on the first workers.
func Record(c Child) (record expand.Record, found bool) {
	if workers := Workers(c); len(workers) > 0 {
		return expand.RecordOf(workers[0].Template)
	}
	return expand.Record{}, false
}

// Choices returns the choice that is recorded on each pod set, which is nil for a set without GPUs.
func Choices(c Child) []*kaiwo.Choice {
	choices := make([]*kaiwo.Choice, len(c.PodSets()))
	for i, set := range c.PodSets() {
		if record, found := expand.RecordOf(set.Template); found {
			choices[i] = &record.Choice
		}
	}
	return choices
}
