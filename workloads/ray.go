package workloads

import (
	"cmp"
	"fmt"
	"math"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// maxRayName leaves KubeRay room for its suffixes.
const maxRayName = 47

// rayCluster is the part that a RayJob and a RayService share.
type rayCluster struct {
	*rayv1.RayClusterSpec
}

func (c rayCluster) podSets() []podSet {
	if c.RayClusterSpec == nil {
		return nil
	}
	var sets []podSet
	for i := range c.WorkerGroupSpecs {
		group := &c.WorkerGroupSpecs[i]
		pods := int64(ptr.Deref(group.Replicas, 1)) * int64(max(group.NumOfHosts, 1))
		sets = append(sets, podSet{template: &group.Template, role: worker, replicas: int32(min(pods, math.MaxInt32)), rayParams: group.RayStartParams})
	}
	return append(sets, podSet{template: &c.HeadGroupSpec.Template, role: head, replicas: 1, rayParams: c.HeadGroupSpec.RayStartParams})
}

// scaffold gives the cluster a head and, unless it is a whole one without, a worker group.
func (c rayCluster) scaffold(w *workload) {
	pod := &c.HeadGroupSpec.Template.Spec
	wantsWorkers := len(pod.Containers) == 0 || w.spec.Replicas != nil || w.spec.GPUResources != nil || w.spec.GPUs > 0 || w.spec.GPUsPerReplica > 0 || w.spec.Resources != nil
	if len(pod.Containers) == 0 {
		generatePod(pod, "ray-head", w.spec.Dangerous)
		pod.Containers[0].Ports = []corev1.ContainerPort{
			{Name: "gcs-server", ContainerPort: 6379}, {Name: "dashboard", ContainerPort: 8265}, {Name: "client", ContainerPort: 10001}, {Name: "serve", ContainerPort: 8000},
		}
	}
	c.HeadGroupSpec.RayStartParams = merged(c.HeadGroupSpec.RayStartParams)
	if len(c.WorkerGroupSpecs) == 0 && wantsWorkers {
		c.WorkerGroupSpecs = []rayv1.WorkerGroupSpec{{}}
	}
	for i := range c.WorkerGroupSpecs {
		group := &c.WorkerGroupSpecs[i]
		group.GroupName, group.RayStartParams = cmp.Or(group.GroupName, fmt.Sprint("workers-", i)), merged(group.RayStartParams)
		// KubeRay clamps replicas to these bounds, and Kueue must charge for what it really starts.
		own := min(max(ptr.Deref(group.Replicas, 1), ptr.Deref(group.MinReplicas, 0)), ptr.Deref(group.MaxReplicas, math.MaxInt32))
		scaleGroup(group, ptr.Deref(w.spec.Replicas, own))
		if len(group.Template.Spec.Containers) == 0 {
			generatePod(&group.Template.Spec, "ray-worker", w.spec.Dangerous)
		}
	}
}

// scaleGroup fixes a group's size, since Kueue admits no autoscaling cluster.
func scaleGroup(group *rayv1.WorkerGroupSpec, replicas int32) {
	group.Replicas, group.MinReplicas, group.MaxReplicas = new(replicas), new(replicas), new(replicas)
}

func (c rayCluster) check(w *workload, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if name := w.GetName(); len(name) > maxRayName || name != "" && len(validation.IsDNS1035Label(name)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), name,
			fmt.Sprintf("on Ray it must start with a letter, and be at most %d lower-case letters, digits and '-'", maxRayName)))
	}
	if ptr.Deref(c.EnableInTreeAutoscaling, false) {
		errs = append(errs, field.Forbidden(path.Child("enableInTreeAutoscaling"), "Kueue admits only clusters of a fixed size; leave it out"))
	}
	for i, group := range c.WorkerGroupSpecs {
		if *group.Replicas < 0 {
			errs = append(errs, field.Invalid(path.Child("workerGroupSpecs").Index(i).Child("replicas"), *group.Replicas, "must be 0 or more"))
		}
	}
	return errs
}

// observe counts the head and the workers. All are ready only once KubeRay says that the whole is.
func (c rayCluster) observe(status rayv1.RayClusterStatus, ready bool) observation {
	o := observation{existing: status.AvailableWorkerReplicas}
	for _, set := range c.podSets() {
		o.wanted += set.replicas
	}
	if o.ready = o.wanted; !ready {
		o.ready = max(0, min(status.ReadyWorkerReplicas, o.wanted-1))
	}
	return o
}
