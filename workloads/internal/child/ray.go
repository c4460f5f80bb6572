package child

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// maxRayName is the longest name of a Ray child. It leaves KubeRay room for the suffixes of what it makes.
const maxRayName = 47

// rayCluster is the description of a Ray cluster, which a RayJob and a RayService both have.
type rayCluster struct {
	*rayv1.RayClusterSpec
}

func (c rayCluster) PodSets() []PodSet {
	if c.RayClusterSpec == nil {
		return nil
	}
	var sets []PodSet
	for i := range c.WorkerGroupSpecs {
		group := &c.WorkerGroupSpecs[i]
		pods := int64(ptr.Deref(group.Replicas, 1)) * int64(max(group.NumOfHosts, 1))
		sets = append(sets, PodSet{
			Name: strings.ToLower(group.GroupName), Template: &group.Template, Role: Worker, Replicas: int32(min(pods, math.MaxInt32)),
			RayParams: group.RayStartParams, RayResources: group.Resources,
		})
	}
	head := &c.HeadGroupSpec
	return append(sets, PodSet{
		Name: "head", Template: &head.Template, Role: Head, Replicas: 1, RayParams: head.RayStartParams, RayResources: head.Resources,
	})
}

// Scaffold gives the cluster a head and a worker group. A cluster that the user embeds with only a head stays so, unless the
// parent's own fields ask for something that only workers get.
func (c rayCluster) Scaffold(p *parent.Parent, generate Generate) {
	pod := &c.HeadGroupSpec.Template.Spec
	wantsWorkers := len(pod.Containers) == 0 || p.Spec.Replicas != nil || p.Spec.GPUResources != nil ||
		p.Spec.GPUs > 0 || p.Spec.GPUsPerReplica > 0 || p.Spec.Resources != nil
	if len(pod.Containers) == 0 {
		generate(pod, "ray-head", Head)
		pod.Containers[0].Ports = []corev1.ContainerPort{
			{Name: "gcs-server", ContainerPort: 6379}, {Name: "dashboard", ContainerPort: 8265},
			{Name: "client", ContainerPort: 10001}, {Name: "serve", ContainerPort: 8000},
		}
	}
	c.HeadGroupSpec.RayStartParams = orEmpty(c.HeadGroupSpec.RayStartParams)
	if len(c.WorkerGroupSpecs) == 0 && wantsWorkers {
		c.WorkerGroupSpecs = []rayv1.WorkerGroupSpec{{}}
	}
	for i := range c.WorkerGroupSpecs {
		group := &c.WorkerGroupSpecs[i]
		group.GroupName, group.RayStartParams = cmp.Or(group.GroupName, fmt.Sprint("workers-", i)), orEmpty(group.RayStartParams)
		// KubeRay clamps replicas to these bounds, and Kueue must charge for what it really starts.
		own := min(max(ptr.Deref(group.Replicas, 1), ptr.Deref(group.MinReplicas, 0)), ptr.Deref(group.MaxReplicas, math.MaxInt32))
		scaleGroup(group, ptr.Deref(p.Spec.Replicas, own))
		if len(group.Template.Spec.Containers) == 0 {
			generate(&group.Template.Spec, "ray-worker", Worker)
		}
	}
}

func orEmpty(params map[string]string) map[string]string {
	if params == nil {
		return map[string]string{}
	}
	return params
}

// scaleGroup fixes a group's size, since Kueue admits no autoscaling cluster.
func scaleGroup(group *rayv1.WorkerGroupSpec, replicas int32) {
	group.Replicas, group.MinReplicas, group.MaxReplicas = new(replicas), new(replicas), new(replicas)
}

// check refuses what KubeRay or Kueue would.
func (c rayCluster) check(p *parent.Parent, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if name := p.GetName(); len(name) > maxRayName || name != "" && len(validation.IsDNS1035Label(name)) > 0 {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), name,
			fmt.Sprintf("on Ray it must start with a letter, and be at most %d lower-case letters, digits and '-'", maxRayName)))
	}
	if ptr.Deref(c.EnableInTreeAutoscaling, false) {
		errs = append(errs, field.Forbidden(path.Child("enableInTreeAutoscaling"),
			"Kueue admits only clusters of a fixed size; leave it out"))
	}
	for i, group := range c.WorkerGroupSpecs {
		if *group.Replicas < 0 {
			errs = append(errs, field.Invalid(path.Child("workerGroupSpecs").Index(i).Child("replicas"), *group.Replicas,
				"must be 0 or more"))
		}
	}
	return errs
}

// Observe counts the head and the workers of the RayCluster of a name. All are ready only once KubeRay says that the whole is.
func (c rayCluster) Observe(name string, status rayv1.RayClusterStatus, ready bool) Observation {
	o := Observation{Existing: status.AvailableWorkerReplicas}
	if name != "" {
		o.PodMakers = []string{name}
	}
	for _, set := range c.PodSets() {
		o.Wanted += set.Replicas
	}
	o.Ready, o.Expected = o.Wanted, o.Wanted
	if !ready {
		o.Ready = max(0, min(status.ReadyWorkerReplicas, o.Wanted-1))
	}
	return o
}
