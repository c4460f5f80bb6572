package child

import (
	"cmp"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// +kubebuilder:rbac:groups=ray.io,resources=rayjobs,verbs=get;list;watch;create;patch;delete

// kubeRayManager is the value of managedBy that names KubeRay itself.
const kubeRayManager = "ray.io/kuberay-operator"

// rayJob is the child of a KaiwoJob on Ray: a Ray cluster of its own, and a pod that submits the entrypoint to it.
type rayJob struct {
	*rayv1.RayJob
}

func (j rayJob) Object() client.Object      { return j.RayJob }
func (rayJob) GVK() schema.GroupVersionKind { return rayv1.GroupVersion.WithKind("RayJob") }
func (rayJob) Gang() bool                   { return true }
func (j rayJob) cluster() rayCluster        { return rayCluster{j.Spec.RayClusterSpec} }
func (j rayJob) Scale(replicas int32) {
	scaleGroup(&j.Spec.RayClusterSpec.WorkerGroupSpecs[0], replicas)
}

func (j rayJob) PodSets() []PodSet {
	sets := j.cluster().PodSets()
	if j.Spec.SubmitterPodTemplate != nil {
		sets = append(sets, PodSet{Name: "submitter", Template: j.Spec.SubmitterPodTemplate, Role: Submitter, Replicas: 1})
	}
	return sets
}

func (j rayJob) DropServerFields(*parent.Parent) {
	j.Status = rayv1.RayJobStatus{}
}

func (j rayJob) Scaffold(p *parent.Parent, generate Generate) {
	spec := &j.Spec
	spec.RayClusterSpec = cmp.Or(spec.RayClusterSpec, &rayv1.RayClusterSpec{})
	j.cluster().Scaffold(p, generate)
	if spec.SubmitterPodTemplate == nil && cmp.Or(spec.SubmissionMode, rayv1.K8sJobMode) == rayv1.K8sJobMode {
		// KubeRay would make much the same, but without our labels, pull secrets and tolerations.
		headPod := spec.RayClusterSpec.HeadGroupSpec.Template.Spec.DeepCopy()
		spec.SubmitterPodTemplate = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			SecurityContext: headPod.SecurityContext, ImagePullSecrets: headPod.ImagePullSecrets, Tolerations: headPod.Tolerations,
		}}
	}
	if template := spec.SubmitterPodTemplate; template != nil && len(template.Spec.Containers) == 0 {
		template.Spec.RestartPolicy = cmp.Or(template.Spec.RestartPolicy, corev1.RestartPolicyNever)
		generate(&template.Spec, "ray-job-submitter", Submitter)
		container := &template.Spec.Containers[0]
		container.Image = spec.RayClusterSpec.HeadGroupSpec.Template.Spec.Containers[0].Image
		container.Resources = corev1.ResourceRequirements{
			Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("200Mi"),
			},
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
		}
	}
}

func (j rayJob) Prepare(p *parent.Parent, path *field.Path, _ bool) field.ErrorList {
	spec := &j.Spec
	errs := j.cluster().check(p, path.Child("spec", "rayClusterSpec"))
	spec.Entrypoint = cmp.Or(strings.TrimSpace(strings.ReplaceAll(p.Spec.Entrypoint, "\r\n", "\n")), spec.Entrypoint)
	if spec.Entrypoint == "" && spec.SubmissionMode != rayv1.InteractiveMode {
		errs = append(errs, field.Required(field.NewPath("spec", "entrypoint"), "a Ray job needs a command, such as python train.py"))
	}
	if len(spec.ClusterSelector) > 0 {
		errs = append(errs, field.Forbidden(path.Child("spec", "clusterSelector"),
			"a job on an existing cluster gets no GPUs or quota from Kaiwo; submit it as a plain RayJob"))
	}
	if spec.DeletionStrategy != nil && len(spec.DeletionStrategy.DeletionRules) > 0 {
		errs = append(errs, field.Forbidden(path.Child("spec", "deletionStrategy", "deletionRules"),
			"the cluster must go when the job ends, which is when Kueue takes its quota back; leave it out"))
	}
	// Kueue releases the quota when the job ends, so the cluster must go then.
	spec.Suspend, spec.ShutdownAfterJobFinishes = true, true
	return errs
}

func (j rayJob) Observe() Observation {
	status, stage := j.Status, j.Status.JobDeploymentStatus
	o := j.cluster().Observe(status.RayClusterName, status.RayClusterStatus, stage == rayv1.JobDeploymentStatusRunning)
	o.Suspended, o.StartedAt = j.Spec.Suspend, status.StartTime
	o.Unsubmitted, o.PodMakers = status.JobStatus == rayv1.JobStatusNew, append(o.PodMakers, j.Name)
	if j.Spec.SubmitterPodTemplate != nil {
		o.Expected++
	}
	o.Invalid = stage == rayv1.JobDeploymentStatusValidationFailed
	if manager := ptr.Deref(j.Spec.ManagedBy, ""); manager != kubeRayManager && status.StartTime == nil {
		o.ManagedBy = manager
	}
	o.Untouched = stage == rayv1.JobDeploymentStatusNew || stage == rayv1.JobDeploymentStatusSuspended
	switch {
	case stage == rayv1.JobDeploymentStatusComplete && status.JobStatus == rayv1.JobStatusSucceeded:
		o.Outcome = kaiwo.StateComplete
	case stage == rayv1.JobDeploymentStatusComplete || stage == rayv1.JobDeploymentStatusFailed || o.Invalid:
		o.Outcome, o.Reason = kaiwo.StateFailed, string(status.Reason)
		o.Message = cmp.Or(status.Message, "The Ray job ended as "+string(status.JobStatus)+".")
	}
	o.FinishedAt = ptr.Deref(status.EndTime, metav1.Time{})
	return o
}
