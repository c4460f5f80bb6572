package churn

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

func isFinished(s kaiwo.State) bool {
	return s == kaiwo.StateComplete || s == kaiwo.StateFailed || s == kaiwo.StateTerminated
}

// endsOnlyAsTold checks that a KaiwoJob ends only as its pods were told to. Evictions and lost nodes must not end it.
func (c *churn) endsOnlyAsTold(at moment) error {
	job, ok := at.Object.(*kaiwo.KaiwoJob)
	if !ok || !isFinished(job.Status.Status) {
		return nil
	}
	work := c.submissionNamed(job.Name)
	allowed := map[string]kaiwo.State{"0": kaiwo.StateComplete, "1": kaiwo.StateFailed}[work.exitCode]
	if job.Status.Status != allowed && !work.deleted {
		return fmt.Errorf("%s, whose pods were given the exit code %q, is %s", job.Name, work.exitCode, describe(job.Status))
	}
	return nil
}

func (c *churn) staysFinished(at moment) error {
	before, ok := at.before.(*kaiwo.KaiwoJob)
	if !ok || !isFinished(before.Status.Status) {
		return nil
	}
	if after := at.Object.(*kaiwo.KaiwoJob); after.Status.Status != before.Status.Status {
		return fmt.Errorf("%s went from %s to %s", after.Name, before.Status.Status, describe(after.Status))
	}
	return nil
}

// makesNoChildAfterSuccess checks that no Job is made for a KaiwoJob that has finished, or of which a pod is on record as succeeded.
func (c *churn) makesNoChildAfterSuccess(at moment) error {
	child, ok := at.Object.(*batchv1.Job)
	if !ok || at.before != nil {
		return nil
	}
	if parent, found := find[*kaiwo.KaiwoJob](at.state, child.Name); found && isFinished(parent.Status.Status) {
		return fmt.Errorf("%s is %s and got a new Job", parent.Name, parent.Status.Status)
	}
	for _, earlier := range at.earlier {
		old, ok := earlier.Object.(*batchv1.Job)
		if ok && old.Name == child.Name && old.DeletionTimestamp == nil && old.Status.Succeeded > 0 {
			return fmt.Errorf("%s got a new Job after %d of its pods had succeeded", child.Name, old.Status.Succeeded)
		}
	}
	return nil
}

// runsOneChild checks that two Jobs of one name never have running pods at the same time, other than pods that are being stopped.
func (c *churn) runsOneChild(at moment) error {
	runs := func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
	}
	pod, ok := at.Object.(*corev1.Pod)
	if !ok || !runs(pod) || pod.Labels[batchv1.JobNameLabel] == "" {
		return nil
	}
	for _, other := range all[*corev1.Pod](at.state) {
		if runs(other) && other.Labels[batchv1.JobNameLabel] == pod.Labels[batchv1.JobNameLabel] &&
			other.Labels[batchv1.ControllerUidLabel] != pod.Labels[batchv1.ControllerUidLabel] {
			return fmt.Errorf("%s and %s belong to different Jobs", pod.Name, other.Name)
		}
	}
	return nil
}

// lostWork finds work that is gone, or whose status is not what its child and pods show.
func (c *churn) lostWork(now state) (problems []string) {
	for _, work := range c.submissions {
		if work.refused || work.deleted {
			continue
		}
		var problem string
		if job, found := find[*kaiwo.KaiwoJob](now, work.name()); found {
			problem = statusProblem(now, job, job.Status)
		} else if service, found := find[*kaiwo.KaiwoService](now, work.name()); found {
			problem = statusProblem(now, service, service.Status.WorkloadStatus)
		} else if plain, found := find[*batchv1.Job](now, work.name()); !found || work.object.GetKind() != "Job" {
			problem = "is gone"
		} else if plain.Status.Failed > 0 && work.exitCode != "1" {
			problem = "has failed, although no step made it"
		}
		if problem != "" {
			problems = append(problems, work.name()+" "+problem)
		}
	}
	return problems
}

// statusProblem compares the status of a KaiwoJob or KaiwoService with its child and pods, and returns "" if they agree.
func statusProblem(now state, parent metav1.Object, status kaiwo.WorkloadStatus) string {
	job, hasJob := find[*batchv1.Job](now, parent.GetName())
	_, hasDeployment := find[*appsv1.Deployment](now, parent.GetName())
	pods := slices.DeleteFunc(all[*corev1.Pod](now), func(pod *corev1.Pod) bool {
		return submissionName(pod) != parent.GetName() || hasEnded(pod)
	})
	anyRuns := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	allReady := !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !isPodReady(pod) })
	ready := meta.FindStatusCondition(status.Conditions, kaiwo.ConditionReady)
	switch {
	case ready == nil || ready.Message == "" && !isFinished(status.Status) || status.ObservedGeneration != parent.GetGeneration():
		return "has no current status"
	case hasJob && job.Status.CompletionTime != nil && status.Status != kaiwo.StateComplete:
		return "has a complete Job, but is " + describe(status)
	case !hasJob && !hasDeployment && !isFinished(status.Status) && status.Status != kaiwo.StateError:
		return "has no child, but is " + describe(status)
	case !anyRuns && status.Status == kaiwo.StateRunning:
		return "has no running pod, but is " + describe(status)
	case anyRuns && allReady && status.Status != kaiwo.StateRunning:
		return "has ready pods, but is " + describe(status)
	}
	return ""
}

func describe(status kaiwo.WorkloadStatus) string {
	if ready := meta.FindStatusCondition(status.Conditions, kaiwo.ConditionReady); ready != nil {
		return fmt.Sprintf("%s (%s: %s)", status.Status, ready.Reason, ready.Message)
	}
	return string(status.Status)
}

// leftovers finds the objects of deleted work.
func (c *churn) leftovers(now state) (problems []string) {
	for kind, objects := range now {
		for name, object := range objects {
			work := c.submissionNamed(name)
			if pod, ok := object.(*corev1.Pod); ok {
				work = c.submissionOf(pod)
			}
			if work != nil && work.deleted {
				problems = append(problems, fmt.Sprintf("the %s %s remains", kind.Elem().Name(), name))
			}
		}
	}
	return problems
}

// podsNotRunning finds pods that Kueue has let go and that have not started, as when it promised the same GPUs twice, and pods that
// have yet to end as they were told.
func (c *churn) podsNotRunning(now state) (problems []string) {
	for _, pod := range all[*corev1.Pod](now) {
		work := c.submissionOf(pod)
		promised, found := find[*corev1.Node](now, pod.Spec.NodeSelector[corev1.LabelHostname])
		switch {
		case work == nil || hasEnded(pod) || len(pod.Spec.SchedulingGates) > 0:
		case pod.Spec.NodeName == "" && found && !isUsable(promised):
			// The node went out of service between Kueue's choice and the scheduler's.
		case pod.Status.Phase != corev1.PodRunning:
			problems = append(problems, fmt.Sprintf("%s is %s, for %v", pod.Name, pod.Status.Phase, pod.Spec.NodeSelector))
		case work.exitCode != "" || pod.DeletionTimestamp != nil:
			problems = append(problems, pod.Name+" has not ended")
		}
	}
	return problems
}
