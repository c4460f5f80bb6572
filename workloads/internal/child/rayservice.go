package child

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// +kubebuilder:rbac:groups=ray.io,resources=rayservices,verbs=get;list;watch;create;patch;delete

// rayService is the child of a KaiwoService on Ray. It is made again and not rolled, because KubeRay upgrades by starting a second
// cluster and the quota covers only one.
type rayService struct {
	*rayv1.RayService
}

func (s rayService) Object() client.Object      { return s.RayService }
func (rayService) GVK() schema.GroupVersionKind { return rayv1.GroupVersion.WithKind("RayService") }
func (rayService) Gang() bool                   { return true }
func (s rayService) cluster() rayCluster        { return rayCluster{&s.Spec.RayClusterSpec} }
func (s rayService) PodSets() []PodSet          { return s.cluster().PodSets() }

func (s rayService) DropServerFields(*parent.Parent) {
	s.Status = rayv1.RayServiceStatuses{}
}

func (s rayService) Scaffold(p *parent.Parent, generate Generate) {
	s.cluster().Scaffold(p, generate)
}

func (s rayService) Scale(replicas int32) {
	scaleGroup(&s.Spec.RayClusterSpec.WorkerGroupSpecs[0], replicas)
}

func (s rayService) Prepare(p *parent.Parent, path *field.Path, _ bool) field.ErrorList {
	errs := s.cluster().check(p, path.Child("spec", "rayClusterConfig"))
	configPath := field.NewPath("spec", "serveConfigV2")
	s.Spec.ServeConfigV2 = cmp.Or(p.ServeConfig, s.Spec.ServeConfigV2)
	if applications, err := countApplications([]byte(s.Spec.ServeConfigV2)); err != nil {
		errs = append(errs, field.Invalid(configPath, field.OmitValueType{}, "must be Ray Serve's configuration as YAML: "+err.Error()))
	} else if applications == 0 {
		errs = append(errs, field.Required(configPath, "a Ray service needs a list of applications"))
	}
	if p.Spec.Entrypoint != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "entrypoint"),
			"a Ray service runs what serveConfigV2 says; leave it out"))
	}
	s.Spec.RayClusterSpec.Suspend = new(true)
	return errs
}

// countApplications reads Ray Serve's configuration, and returns how many applications it lists.
func countApplications(text []byte) (int, error) {
	const roomForAliases = 128 << 10
	if err := limits.CheckYAMLWithin(text, 3*len(text)+roomForAliases); err != nil {
		return 0, err
	}
	var config struct {
		Applications []struct{} `json:"applications"`
	}
	err := yaml.Unmarshal(text, &config)
	return len(config.Applications), err
}

// Adopt takes only the Serve configuration. The cluster is left alone, since Kueue's suspend flag and node selectors are in it.
func (s rayService) Adopt(rendered Child, _ bool) {
	if next, ok := rendered.(rayService); ok {
		s.Spec.ServeConfigV2 = next.Spec.ServeConfigV2
	}
}

// Fields has only the containers of each pod, since Kueue writes into the rest.
func (s rayService) Fields() map[string]any {
	cluster := &s.Spec.RayClusterSpec
	fields := map[string]any{"spec.serveConfigV2": &s.Spec.ServeConfigV2, "spec.rayClusterConfig.rayVersion": &cluster.RayVersion}
	const head = "spec.rayClusterConfig.headGroupSpec."
	fields[head+"template.spec.containers"] = &cluster.HeadGroupSpec.Template.Spec.Containers
	fields[head+"rayStartParams"] = &cluster.HeadGroupSpec.RayStartParams
	for i := range cluster.WorkerGroupSpecs {
		group, at := &cluster.WorkerGroupSpecs[i], fmt.Sprintf("spec.rayClusterConfig.workerGroupSpecs[%d].", i)
		fields[at+"template.spec.containers"], fields[at+"rayStartParams"] = &group.Template.Spec.Containers, &group.RayStartParams
		fields[at+"replicas"], fields[at+"minReplicas"], fields[at+"maxReplicas"] = &group.Replicas, &group.MinReplicas, &group.MaxReplicas
	}
	return fields
}

func (s rayService) Observe() Observation {
	status := s.Status.ActiveServiceStatus
	if status.RayClusterName == "" {
		status = s.Status.PendingServiceStatus
	}
	ready := meta.IsStatusConditionTrue(s.Status.Conditions, string(rayv1.RayServiceReady))
	o := s.cluster().Observe(status.RayClusterName, status.RayClusterStatus, ready)
	o.Suspended, o.Untouched = ptr.Deref(s.Spec.RayClusterSpec.Suspend, false), true
	for _, name := range slices.Sorted(maps.Keys(status.Applications)) {
		application := status.Applications[name]
		if application.Message != "" && application.Status != rayv1.ApplicationStatusEnum.RUNNING {
			o.Message = fmt.Sprintf("Application %s is %s: %s", name, application.Status, application.Message)
		}
	}
	return o
}
