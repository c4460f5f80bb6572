package child

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete

// ReplicasField is the path of a Deployment's replicas among its Fields.
const ReplicasField = "spec.replicas"

// deployment is the child of a KaiwoService that does not run on Ray. Kueue admits its pods one by one.
type deployment struct {
	*appsv1.Deployment
}

func (d deployment) Object() client.Object { return d.Deployment }
func (deployment) GVK() schema.GroupVersionKind {
	return appsv1.SchemeGroupVersion.WithKind("Deployment")
}
func (d deployment) Scale(replicas int32) { d.Spec.Replicas = &replicas }
func (d deployment) replicas() int32      { return ptr.Deref(d.Spec.Replicas, 1) }
func (deployment) Gang() bool             { return false }

func (d deployment) PodSets() []PodSet {
	return []PodSet{{Name: "main", Template: &d.Spec.Template, Replicas: d.replicas()}}
}

func (d deployment) DropServerFields(p *parent.Parent) {
	d.Status = appsv1.DeploymentStatus{}
	delete(d.Annotations, "deployment.kubernetes.io/revision")
	// The child of another KaiwoService selects its pods by that one's name.
	if selector := d.Spec.Selector; selector != nil && selector.MatchLabels[keys.Name] != "" {
		selector.MatchLabels[keys.Name] = p.GetName()
	}
}

func (d deployment) Scaffold(p *parent.Parent, generate Generate) {
	if pod := &d.Spec.Template.Spec; len(pod.Containers) == 0 {
		generate(pod, workloadContainer, Worker)
	}
	d.Scale(ptr.Deref(p.Spec.Replicas, d.replicas()))
}

func (d deployment) Prepare(p *parent.Parent, path *field.Path, hasGPUs bool) field.ErrorList {
	if p.ServeConfig != "" {
		return field.ErrorList{field.Forbidden(field.NewPath("spec", "serveConfigV2"), "is for Ray; set ray: true, or leave it out")}
	}
	if d.replicas() < 0 {
		return field.ErrorList{field.Invalid(path.Child("spec", "replicas"), d.replicas(), "must be 0 or more")}
	}
	if d.Spec.Selector == nil {
		d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{keys.Name: p.GetName(), keys.Type: string(p.Type)}}
	}
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil || selector.Empty() || !selector.Matches(labels.Set(d.Spec.Template.Labels)) {
		return field.ErrorList{field.Invalid(path.Child("spec", "selector"), d.Spec.Selector,
			"must match the pod template's labels; or leave it out")}
	}
	if hasGPUs && leftOpen(d.Spec.Strategy) {
		// An old pod that ended before its replacement had quota would leave its GPUs to whatever has waited longest. Where there is no
		// room for one more pod, the controller passes an old pod's quota on.
		part, none := intstr.FromString("25%"), intstr.FromInt32(0)
		rolling := &appsv1.RollingUpdateDeployment{MaxSurge: &part, MaxUnavailable: &none}
		if d.oldPodIsInTheWay(p) {
			rolling = &appsv1.RollingUpdateDeployment{MaxSurge: &none}
		}
		d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: rolling}
	}
	return nil
}

// oldPodIsInTheWay says whether a new pod may be unable to start while an old one runs, because of a volume, a port or an anti-affinity.
func (d deployment) oldPodIsInTheWay(p *parent.Parent) bool {
	if storage := p.Spec.Storage; storage != nil && storage.StorageEnabled &&
		(storage.AccessMode == corev1.ReadWriteOnce || storage.AccessMode == corev1.ReadWriteOncePod) {
		return true
	}
	pod := &d.Spec.Template.Spec
	if pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil &&
		len(pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	return pod.HostNetwork || slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
	})
}

// Surges says whether a child is a Deployment that starts new pods before it ends old ones.
func Surges(c Child) bool {
	d, isDeployment := c.(deployment)
	if !isDeployment || d.Spec.Strategy.RollingUpdate == nil {
		return false
	}
	return !ptr.Equal(d.Spec.Strategy.RollingUpdate.MaxSurge, new(intstr.FromInt32(0)))
}

func leftOpen(strategy appsv1.DeploymentStrategy) bool {
	return strategy.Type != appsv1.RecreateDeploymentStrategyType && strategy.RollingUpdate == nil
}

// StatesStrategy says whether the Deployment that a parent embeds says itself when old pods may end.
func StatesStrategy(p *parent.Parent) bool {
	var embedded struct {
		Spec struct {
			Strategy appsv1.DeploymentStrategy `json:"strategy"`
		} `json:"spec"`
	}
	return p.Embedded.Object != nil && json.Unmarshal(p.Embedded.Object.Raw, &embedded) == nil && !leftOpen(embedded.Spec.Strategy)
}

// Fields leaves out the pod template's annotations, through which kubectl rollout restart and its like work.
func (d deployment) Fields() map[string]any {
	return map[string]any{
		ReplicasField:                   &d.Spec.Replicas,
		"spec.paused":                   &d.Spec.Paused,
		"spec.strategy":                 &d.Spec.Strategy,
		"spec.minReadySeconds":          &d.Spec.MinReadySeconds,
		"spec.progressDeadlineSeconds":  &d.Spec.ProgressDeadlineSeconds,
		"spec.revisionHistoryLimit":     &d.Spec.RevisionHistoryLimit,
		"spec.template.metadata.labels": &d.Spec.Template.Labels,
		"spec.template.spec":            &d.Spec.Template.Spec,
	}
}

func (d deployment) Adopt(rendered Child, keepPods bool) {
	pods := d.Spec.Template
	if next, ok := rendered.(deployment); ok {
		d.Spec = next.Spec
	}
	if keepPods {
		d.Spec.Template = pods
	}
}

func (d deployment) Observe() Observation {
	status := d.Status
	o := Observation{
		Untouched: true,
		Wanted:    d.replicas(),
		Existing:  status.Replicas,
		Ready:     status.AvailableReplicas,
		Outdated:  status.ObservedGeneration < d.Generation || status.UpdatedReplicas < status.Replicas,
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			o.Reason, o.Message, o.RefusedSince = condition.Reason, condition.Message, condition.LastTransitionTime
		}
	}
	return o
}
