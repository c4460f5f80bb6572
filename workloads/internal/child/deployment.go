package child

import (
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
	if strategy := &d.Spec.Strategy; hasGPUs && strategy.Type != appsv1.RecreateDeploymentStrategyType && strategy.RollingUpdate == nil {
		// A surge pod would wait for quota that the old pod holds.
		strategy.Type = appsv1.RollingUpdateDeploymentStrategyType
		strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0))}
	}
	return nil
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
