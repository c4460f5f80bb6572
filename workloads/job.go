package workloads

import (
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;delete

const defaultJobTTL = 3600

// disruptions are the pod conditions which say that the cluster ended a pod, and not its own fault.
var disruptions = []corev1.PodConditionType{corev1.DisruptionTarget, "TerminatedByKueue"}

type job struct {
	*batchv1.Job
}

func newJob() child { return job{&batchv1.Job{}} }

func (j job) object() client.Object      { return j.Job }
func (job) gvk() schema.GroupVersionKind { return batchv1.SchemeGroupVersion.WithKind("Job") }
func (job) gang() bool                   { return true }
func (j job) scale(replicas int32)       { j.Spec.Parallelism = &replicas }
func (j job) scaffold(w *workload)       { scaffoldPod(&j.Spec.Template.Spec, w) }

func (j job) podSets() []podSet {
	return []podSet{{template: &j.Spec.Template, replicas: j.replicas()}}
}

func (j job) replicas() int32 {
	return min(ptr.Deref(j.Spec.Parallelism, 1), ptr.Deref(j.Spec.Completions, math.MaxInt32))
}

func (j job) prepare(w *workload, path *field.Path, _ bool) field.ErrorList {
	var errs field.ErrorList
	if replicas := ptr.Deref(w.spec.Replicas, 1); replicas != 1 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "replicas"), replicas, "a batch Job has no replicas; for several pods set spec.job.spec.parallelism"))
	}
	if j.replicas() < 1 {
		errs = append(errs, field.Invalid(path.Child("spec", "parallelism"), j.replicas(), "parallelism and completions must be at least 1"))
	}
	pod := &j.Spec.Template.Spec
	switch pod.RestartPolicy {
	case "":
		pod.RestartPolicy = corev1.RestartPolicyNever
	case corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure:
	default:
		errs = append(errs, field.NotSupported(path.Child("spec", "template", "spec", "restartPolicy"), pod.RestartPolicy,
			[]corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure}))
	}

	// Kueue would suspend it too, but not in a namespace that it does not manage, where it would then escape quota.
	j.Spec.Suspend = new(true)
	if j.Spec.BackoffLimit == nil && j.Spec.BackoffLimitPerIndex == nil {
		j.Spec.BackoffLimit = new(int32(0))
	}
	if j.Spec.TTLSecondsAfterFinished == nil {
		j.Spec.TTLSecondsAfterFinished = new(int32(defaultJobTTL))
	}
	j.ignoreDisruptions()
	return errs
}

// ignoreDisruptions keeps a drain from failing the Job, where Kubernetes allows a failure policy.
func (j job) ignoreDisruptions() {
	if j.Spec.Template.Spec.RestartPolicy != corev1.RestartPolicyNever || ptr.Deref(j.Spec.PodReplacementPolicy, batchv1.Failed) != batchv1.Failed {
		return
	}
	rule := batchv1.PodFailurePolicyRule{Action: batchv1.PodFailurePolicyActionIgnore}
	for _, condition := range disruptions {
		rule.OnPodConditions = append(rule.OnPodConditions, batchv1.PodFailurePolicyOnPodConditionsPattern{Type: condition, Status: corev1.ConditionTrue})
	}
	// The first rule that matches wins, and an evicted pod also has an exit code.
	own := ptr.Deref(j.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules
	j.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: append([]batchv1.PodFailurePolicyRule{rule}, own...)}
}

func (j job) observe() observation {
	status := j.Status
	o := observation{
		startedAt: status.StartTime,
		suspended: ptr.Deref(j.Spec.Suspend, false),
		untouched: status.Active+status.Succeeded+status.Failed+ptr.Deref(status.Terminating, 0) == 0,
		wanted:    j.replicas(),
		succeeded: status.Succeeded,
		ready:     ptr.Deref(status.Ready, 0),
	}
	// Towards the end fewer pods are left to run.
	if status.Succeeded > 0 {
		o.wanted = min(o.wanted, status.Active)
	}
	for _, condition := range status.Conditions {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		switch condition.Type {
		case batchv1.JobComplete:
			o.outcome, o.finishedAt = kaiwo.StateComplete, condition.LastTransitionTime
		case batchv1.JobFailed:
			o.outcome, o.finishedAt = kaiwo.StateFailed, condition.LastTransitionTime
			o.reason, o.message = condition.Reason, condition.Message
		default:
		}
	}
	return o
}
