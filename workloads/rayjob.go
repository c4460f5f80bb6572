package workloads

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
)

// +kubebuilder:rbac:groups=ray.io,resources=rayjobs,verbs=get;list;watch;create;delete

type rayJob struct {
	*rayv1.RayJob
}

func newRayJob() child { return rayJob{&rayv1.RayJob{}} }

func (j rayJob) object() client.Object      { return j.RayJob }
func (rayJob) gvk() schema.GroupVersionKind { return rayv1.GroupVersion.WithKind("RayJob") }
func (rayJob) gang() bool                   { return true }
func (j rayJob) cluster() rayCluster        { return rayCluster{j.Spec.RayClusterSpec} }
func (j rayJob) scale(replicas int32) {
	scaleGroup(&j.Spec.RayClusterSpec.WorkerGroupSpecs[0], replicas)
}

func (j rayJob) podSets() []podSet {
	sets := j.cluster().podSets()
	if j.Spec.SubmitterPodTemplate != nil {
		sets = append(sets, podSet{template: j.Spec.SubmitterPodTemplate, role: submitter, replicas: 1})
	}
	return sets
}

func (j rayJob) scaffold(w *workload) {
	spec := &j.Spec
	spec.RayClusterSpec = cmp.Or(spec.RayClusterSpec, &rayv1.RayClusterSpec{})
	j.cluster().scaffold(w)
	if spec.SubmitterPodTemplate == nil && cmp.Or(spec.SubmissionMode, rayv1.K8sJobMode) == rayv1.K8sJobMode {
		// KubeRay would make much the same, but without our labels, pull secrets and tolerations.
		headPod := spec.RayClusterSpec.HeadGroupSpec.Template.Spec.DeepCopy()
		spec.SubmitterPodTemplate = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			SecurityContext: headPod.SecurityContext, ImagePullSecrets: headPod.ImagePullSecrets, Tolerations: headPod.Tolerations,
		}}
	}
	if template := spec.SubmitterPodTemplate; template != nil && len(template.Spec.Containers) == 0 {
		template.Spec.RestartPolicy = cmp.Or(template.Spec.RestartPolicy, corev1.RestartPolicyNever)
		template.Spec.Containers = []corev1.Container{{
			Name: "ray-job-submitter", Image: spec.RayClusterSpec.HeadGroupSpec.Template.Spec.Containers[0].Image,
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("200Mi")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
			},
		}}
	}
}

func (j rayJob) prepare(w *workload, path *field.Path, _ bool) field.ErrorList {
	spec := &j.Spec
	errs := j.cluster().check(w, path.Child("spec", "rayClusterSpec"))
	spec.Entrypoint = cmp.Or(strings.TrimSpace(strings.ReplaceAll(w.spec.Entrypoint, "\r\n", "\n")), spec.Entrypoint)
	if spec.Entrypoint == "" && spec.SubmissionMode != rayv1.InteractiveMode {
		errs = append(errs, field.Required(field.NewPath("spec", "entrypoint"), "a Ray job needs a command, such as python train.py"))
	}
	if len(spec.ClusterSelector) > 0 {
		errs = append(errs, field.Forbidden(path.Child("spec", "clusterSelector"), "a job on an existing cluster gets no GPUs or quota from Kaiwo; submit it as a plain RayJob"))
	}
	// Kueue releases the quota when the job ends, so the cluster must go then.
	spec.Suspend, spec.ShutdownAfterJobFinishes = true, true
	return errs
}

func (j rayJob) observe() observation {
	status, stage := j.Status, j.Status.JobDeploymentStatus
	o := j.cluster().observe(status.RayClusterStatus, stage == rayv1.JobDeploymentStatusRunning)
	o.suspended, o.startedAt = j.Spec.Suspend, status.StartTime
	o.untouched = stage == rayv1.JobDeploymentStatusNew || stage == rayv1.JobDeploymentStatusSuspended
	switch {
	case stage == rayv1.JobDeploymentStatusComplete && status.JobStatus == rayv1.JobStatusSucceeded:
		o.outcome = kaiwo.StateComplete
	case stage == rayv1.JobDeploymentStatusComplete || stage == rayv1.JobDeploymentStatusFailed || stage == rayv1.JobDeploymentStatusValidationFailed:
		o.outcome, o.reason, o.message = kaiwo.StateFailed, string(status.Reason), cmp.Or(status.Message, "The Ray job ended as "+string(status.JobStatus)+".")
	}
	o.finishedAt = ptr.Deref(status.EndTime, metav1.Now().Rfc3339Copy())
	return o
}
