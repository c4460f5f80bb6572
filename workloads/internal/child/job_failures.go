package child

import (
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// What one pod's end means for the others depends on the sort of Job. Those of a job with nodes stand and fall together, the trials of
// a sweep do not affect each other, and in any other Job a failure ends all while an eviction ends only that pod.

// Disruptions are the pod conditions which say that the cluster ended a pod, through no fault of its own.
var Disruptions = []corev1.PodConditionType{corev1.DisruptionTarget, "TerminatedByKueue"}

// IgnoreDisruptions returns the rule by which such a pod does not count against its Job.
func IgnoreDisruptions() batchv1.PodFailurePolicyRule {
	rule := batchv1.PodFailurePolicyRule{Action: batchv1.PodFailurePolicyActionIgnore}
	for _, condition := range Disruptions {
		pattern := batchv1.PodFailurePolicyOnPodConditionsPattern{Type: condition, Status: corev1.ConditionTrue}
		rule.OnPodConditions = append(rule.OnPodConditions, pattern)
	}
	return rule
}

// maxTrials is the most completions for which Kubernetes keeps a back-off limit for each index.
const maxTrials = 100_000

// takeNodes makes the Job one of so many pods with ranks. What the embedded Job states stays, for checkNodes to see.
func (j job) takeNodes(nodes int32) {
	j.Spec.Parallelism, j.Spec.Completions = new(ptr.Deref(j.Spec.Parallelism, nodes)), new(ptr.Deref(j.Spec.Completions, nodes))
	j.Spec.CompletionMode = new(ptr.Deref(j.Spec.CompletionMode, batchv1.IndexedCompletion))
}

// checkNodes refuses what would keep the pods of a job with nodes from starting and ending together.
func (j job) checkNodes(nodes int32) field.ErrorList {
	var obstacle string
	switch spec := j.Spec; {
	case *spec.Parallelism != nodes || *spec.Completions != nodes || !j.isIndexed():
		obstacle = "another parallelism, completions or completionMode in spec.job"
	case !j.mayHaveFailurePolicy() || spec.BackoffLimitPerIndex != nil:
		obstacle = "restartPolicy: OnFailure, a podReplacementPolicy or a backoffLimitPerIndex, which restart one pod by itself"
	case j.Annotations[keys.KueueMinParallelism] != "":
		obstacle = "the annotation " + keys.KueueMinParallelism
	default:
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("spec", "nodes"), nodes, "cannot stand beside "+obstacle+"; remove one of them")}
}

func (j job) isIndexed() bool {
	return ptr.Deref(j.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// isSweep says whether the Job's indexes need not all run at once, so that they cannot depend on each other.
func (j job) isSweep() bool {
	trials := ptr.Deref(j.Spec.Completions, 0)
	return j.isIndexed() && trials <= maxTrials && j.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyNever &&
		(j.replicas() < trials || j.Annotations[keys.KueueMinParallelism] != "")
}

func (j job) mayHaveFailurePolicy() bool {
	return j.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyNever &&
		ptr.Deref(j.Spec.PodReplacementPolicy, batchv1.Failed) == batchv1.Failed
}

// limitFailures says what a failed pod and an evicted one do to the Job. An eviction fails one with nodes, which is then made again.
func (j job) limitFailures(hasNodes bool) {
	switch {
	case j.Spec.BackoffLimit != nil || j.Spec.BackoffLimitPerIndex != nil:
	case j.isSweep():
		j.Spec.BackoffLimitPerIndex = new(int32(0))
	default:
		j.Spec.BackoffLimit = new(int32(0))
	}
	if !j.mayHaveFailurePolicy() {
		return
	}
	rule := IgnoreDisruptions()
	if hasNodes {
		rule.Action = batchv1.PodFailurePolicyActionFailJob
	}
	// The first rule that matches wins, and an evicted pod also has an exit code.
	own := ptr.Deref(j.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules
	j.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: append([]batchv1.PodFailurePolicyRule{rule}, own...)}
}

// hasNodes says whether the Job was made for a job with nodes, by the rule that limitFailures gave it.
func (j job) hasNodes() bool {
	rules := ptr.Deref(j.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules
	return len(rules) > 0 && rules[0].Action == batchv1.PodFailurePolicyActionFailJob
}

// failedByEviction says whether that rule is what has failed the Job. Kubernetes tells only in the message.
func (j job) failedByEviction(failure *batchv1.JobCondition) bool {
	return j.hasNodes() && failure.Reason == batchv1.JobReasonPodFailurePolicy &&
		slices.ContainsFunc(Disruptions, func(typ corev1.PodConditionType) bool {
			return strings.Contains(failure.Message, " "+string(typ)+" ")
		})
}

// countIndexes counts those in a list such as "1,3-5".
func countIndexes(list string) (count int32) {
	for interval := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		if first, err := strconv.ParseInt(from, 10, 32); err == nil && isRange {
			last, _ := strconv.ParseInt(to, 10, 32)
			count += int32(max(0, last-first)) + 1
		} else if err == nil {
			count++
		}
	}
	return count
}
