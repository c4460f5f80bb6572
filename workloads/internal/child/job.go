package child

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;patch;delete

// defaultJobTTL is how many seconds a finished Job and its pods are kept, for their logs.
const defaultJobTTL = 3600

// job is the child of a KaiwoJob that does not run on Ray.
type job struct {
	*batchv1.Job
}

// OfJob wraps a Job that is no parent's child, such as a download, to observe it in the same way.
func OfJob(other *batchv1.Job) Child {
	return job{other}
}

func (j job) Object() client.Object      { return j.Job }
func (job) GVK() schema.GroupVersionKind { return batchv1.SchemeGroupVersion.WithKind("Job") }
func (job) Gang() bool                   { return true }
func (j job) Scale(replicas int32)       { j.Spec.Parallelism = &replicas }

// generatedJobLabels are those with which the API server ties a Job's pods to it. It refuses a Job that has another's.
var generatedJobLabels = []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"}

func (j job) DropServerFields(*parent.Parent) {
	j.Status = batchv1.JobStatus{}
	if ptr.Deref(j.Spec.ManualSelector, false) {
		return
	}
	j.Spec.Selector = nil
	for _, key := range generatedJobLabels {
		delete(j.Labels, key)
		delete(j.Spec.Template.Labels, key)
	}
}

func (j job) Scaffold(p *parent.Parent, generate Generate) {
	if p.Nodes > 0 {
		j.takeNodes(p.Nodes)
	}
	if pod := &j.Spec.Template.Spec; len(pod.Containers) == 0 {
		generate(pod, workloadContainer, Worker)
	}
}

func (j job) PodSets() []PodSet {
	fewest, _ := strconv.ParseInt(j.Annotations[keys.KueueMinParallelism], 10, 32) // Kueue's webhook refuses anything but a number.
	return []PodSet{{Name: "main", Template: &j.Spec.Template, Replicas: j.replicas(), MinReplicas: int32(fewest)}}
}

// replicas is how many pods run at once.
func (j job) replicas() int32 {
	return min(ptr.Deref(j.Spec.Parallelism, 1), ptr.Deref(j.Spec.Completions, math.MaxInt32))
}

func (j job) Prepare(p *parent.Parent, path *field.Path, _ bool) field.ErrorList {
	var errs field.ErrorList
	if replicas := ptr.Deref(p.Spec.Replicas, 1); replicas != 1 {
		errs = append(errs, field.Invalid(field.NewPath("spec", "replicas"), replicas,
			"a batch Job has no replicas; for several pods set spec.nodes, or spec.job.spec.parallelism"))
	}
	if j.replicas() < 1 {
		errs = append(errs, field.Invalid(path.Child("spec", "parallelism"), j.replicas(),
			"parallelism and completions must be at least 1"))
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
	if j.Spec.TTLSecondsAfterFinished == nil {
		j.Spec.TTLSecondsAfterFinished = new(int32(defaultJobTTL))
	}
	if p.Nodes > 0 {
		errs = append(errs, j.checkNodes(p.Nodes)...)
	}
	j.limitFailures(p.Nodes > 0)
	return errs
}

func (j job) Observe() Observation {
	status, failedIndexes := j.Status, ptr.Deref(j.Status.FailedIndexes, "")
	o := Observation{
		StartedAt: status.StartTime,
		Suspended: ptr.Deref(j.Spec.Suspend, false),
		Untouched: status.Active+status.Succeeded+status.Failed+ptr.Deref(status.Terminating, 0) == 0,
		Wanted:    j.replicas(),
		Succeeded: status.Succeeded,
		Ready:     ptr.Deref(status.Ready, 0),
		PodMakers: []string{j.Name},
	}
	if manager := ptr.Deref(j.Spec.ManagedBy, ""); manager != batchv1.JobControllerName && status.StartTime == nil {
		o.ManagedBy = manager
	}
	// Towards the end fewer pods are left to run.
	o.Expected = o.Wanted
	o.Tally = Tally{Of: ptr.Deref(j.Spec.Completions, o.Wanted), Succeeded: status.Succeeded, Failed: countIndexes(failedIndexes)}
	if ended := o.Tally.Succeeded + o.Tally.Failed; ended > 0 {
		o.Wanted, o.Expected = min(o.Wanted, status.Active), min(o.Wanted, ptr.Deref(j.Spec.Completions, 0)-ended)
	}
	if j.hasNodes() {
		o.Succeeded = 0 // One rank's work is worth nothing without the others'.
	}
	final := j.condition(batchv1.JobComplete, batchv1.JobFailed)
	interim := j.condition(batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
	o.Finishing = interim != nil
	// Kueue clears the start time of a Job that it evicts, and the API server then refuses the Job's final condition.
	if final == nil && interim != nil && o.Suspended && status.StartTime == nil {
		final, o.EndedSuspended = interim, true
	}
	switch {
	case final == nil:
	case final.Type == batchv1.JobComplete || final.Type == batchv1.JobSuccessCriteriaMet:
		o.Outcome, o.FinishedAt = kaiwo.StateComplete, final.LastTransitionTime
	default:
		o.Outcome, o.FinishedAt, o.Reason, o.Message = kaiwo.StateFailed, final.LastTransitionTime, final.Reason, final.Message
		o.Evicted = j.failedByEviction(final)
		if o.Tally.Failed > 0 {
			o.Message = fmt.Sprintf("%d of %d trials failed, with the indexes %s.", o.Tally.Failed, o.Tally.Of, failedIndexes)
		}
	}
	return o
}

// condition returns the Job's condition that is true and has one of some types, or nil.
func (j job) condition(types ...batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range j.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && slices.Contains(types, condition.Type) {
			return &j.Status.Conditions[i]
		}
	}
	return nil
}
