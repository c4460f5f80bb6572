package workloads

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
)

// +kubebuilder:rbac:groups=ray.io,resources=rayservices,verbs=get;list;watch;create;patch;delete

// rayService does not roll: its quota covers one cluster, and KubeRay upgrades by starting a second.
type rayService struct {
	*rayv1.RayService
}

func newRayService() child { return rayService{&rayv1.RayService{}} }

func (s rayService) object() client.Object      { return s.RayService }
func (rayService) gvk() schema.GroupVersionKind { return rayv1.GroupVersion.WithKind("RayService") }
func (rayService) gang() bool                   { return true }
func (s rayService) cluster() rayCluster        { return rayCluster{&s.Spec.RayClusterSpec} }
func (s rayService) podSets() []podSet          { return s.cluster().podSets() }
func (s rayService) scaffold(w *workload)       { s.cluster().scaffold(w) }
func (s rayService) scale(replicas int32) {
	scaleGroup(&s.Spec.RayClusterSpec.WorkerGroupSpecs[0], replicas)
}

func (s rayService) prepare(w *workload, path *field.Path, _ bool) field.ErrorList {
	errs := s.cluster().check(w, path.Child("spec", "rayClusterConfig"))
	configPath := field.NewPath("spec", "serveConfigV2")
	s.Spec.ServeConfigV2 = cmp.Or(w.serveConfig, s.Spec.ServeConfigV2)
	var config struct {
		Applications []struct{} `json:"applications"`
	}
	if err := yaml.Unmarshal([]byte(s.Spec.ServeConfigV2), &config); err != nil {
		errs = append(errs, field.Invalid(configPath, field.OmitValueType{}, "must be Ray Serve's configuration as YAML: "+err.Error()))
	} else if len(config.Applications) == 0 {
		errs = append(errs, field.Required(configPath, "a Ray service needs a list of applications"))
	}
	if w.spec.Entrypoint != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "entrypoint"), "a Ray service runs what serveConfigV2 says; leave it out"))
	}
	s.Spec.RayClusterSpec.Suspend = new(true)
	return errs
}

// adopt leaves the cluster alone, which has Kueue's suspend flag and selectors in it.
func (s rayService) adopt(rendered child, _ bool) {
	if next, ok := rendered.(rayService); ok {
		s.Spec.ServeConfigV2 = next.Spec.ServeConfigV2
	}
}

func (s rayService) observe() observation {
	status := s.Status.ActiveServiceStatus
	if status.RayClusterName == "" {
		status = s.Status.PendingServiceStatus
	}
	o := s.cluster().observe(status.RayClusterStatus, meta.IsStatusConditionTrue(s.Status.Conditions, string(rayv1.RayServiceReady)))
	o.suspended, o.untouched = ptr.Deref(s.Spec.RayClusterSpec.Suspend, false), true
	for _, name := range slices.Sorted(maps.Keys(status.Applications)) {
		if application := status.Applications[name]; application.Message != "" && application.Status != rayv1.ApplicationStatusEnum.RUNNING {
			o.message = fmt.Sprintf("Application %s is %s: %s", name, application.Status, application.Message)
		}
	}
	return o
}
