package churn

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// smallRequests keeps CPU and memory from being what work waits for.
const smallRequests = "{requests: {cpu: 100m, memory: 1Gi}}"

// request is the GPUs that a submission asks for: a count or so many GiB, for each of its pods.
type request struct {
	count, gib, pods int
	partitioned      bool
}

// String returns the request as gpuResources takes it.
func (r request) String() string {
	if r.count > 0 {
		return fmt.Sprintf("{count: %d, partitioned: %t}", r.count, r.partitioned)
	}
	return fmt.Sprintf("{totalVram: %dGi, partitioned: %t}", r.gib, r.partitioned)
}

// submission is a piece of work, and what the steps have done to it.
type submission struct {
	object *unstructured.Unstructured
	// request has no pods if the work is not expected to get GPUs.
	request request
	// exitCode, once it is set, ends each of its pods as soon as that runs.
	exitCode                       string
	mayBeRefused, refused, deleted bool
}

func (s *submission) name() string { return s.object.GetName() }

func (c *churn) anyQueue() string {
	return oneOf(c, append([]string{"kaiwo", "kaiwo"}, teams...)...)
}

func kaiwoJob(name, format string, values ...any) *unstructured.Unstructured {
	return manifest(kaiwo.GroupVersion.String(), "KaiwoJob", name, "spec: {"+format+"}", values...)
}

func (c *churn) submitJob(r request) string {
	return c.submit(kaiwoJob(c.newName("job"),
		"clusterQueue: %s, gpuResources: %s, resources: %s, job: {spec: {parallelism: %d, completions: %[4]d}}",
		c.anyQueue(), r, smallRequests, r.pods), &submission{request: r})
}

func (c *churn) submitService() string {
	r := request{count: oneOf(c, 1, 2), pods: oneOf(c, 1, 2)}
	return c.submit(manifest(kaiwo.GroupVersion.String(), "KaiwoService", c.newName("service"),
		"spec: {clusterQueue: %s, gpuResources: %s, resources: %s, replicas: %d}",
		c.anyQueue(), r, smallRequests, r.pods), &submission{request: r})
}

// submitPastedJob embeds a Job as kubectl get prints it, with the fields that the API server gave it.
func (c *churn) submitPastedJob() string {
	const uid = "0b7c1a52-6d0e-4f7b-9a55-3c1f0e8d2a41"
	const labels = "{batch.kubernetes.io/controller-uid: " + uid + ", controller-uid: " + uid + ", job-name: old}"
	r := request{count: 1, pods: 1}
	return c.submit(kaiwoJob(c.newName("pasted"), `gpuResources: %s, resources: %s, job: {apiVersion: batch/v1, kind: Job,
		metadata: {name: old, uid: %s, resourceVersion: "7", generation: 1, creationTimestamp: "2026-01-01T00:00:00Z", labels: %s},
		spec: {manualSelector: false, selector: {matchLabels: {batch.kubernetes.io/controller-uid: %[3]s}},
			template: {metadata: {labels: %[4]s}, spec: {restartPolicy: Never, containers: [{name: main, image: main}]}}},
		status: {ready: 0}}`, r, smallRequests, uid, labels), &submission{request: r})
}

// submitAnnotatedJob submits a Job that outlives any number of evictions. A request by memory is refused while no node could serve it.
func (c *churn) submitAnnotatedJob() string {
	r := oneOf(c, request{count: 1, pods: 1}, request{count: 4, pods: 2}, request{gib: 230, pods: 1})
	return c.submit(manifest("batch/v1", "Job", c.newName("annotated"), `metadata: {labels: {%s: %s}, annotations: {%s: "%s"}},
		spec: {parallelism: %d, completions: %[5]d, backoffLimit: 0, podReplacementPolicy: Failed,
			podFailurePolicy: {rules: [{action: Ignore, onExitCodes: {operator: In, values: [143]}},
				{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]},
			template: {spec: {restartPolicy: Never, containers: [{name: main, image: main, resources: %s}]}}}`,
		keys.KueueQueue, c.anyQueue(), keys.GPUResources, r, r.pods, smallRequests), &submission{request: r, mayBeRefused: r.gib > 0})
}

// submit creates work, and returns its description.
func (c *churn) submit(object *unstructured.Unstructured, s *submission) string {
	s.object = object
	c.submissions = append(c.submissions, s)
	err := c.apply(object)
	if err != nil && s.mayBeRefused && strings.Contains(err.Error(), "denied the request") {
		s.refused = true
		return fmt.Sprintf("%s was refused: %v", s.name(), err)
	}
	c.must(err)
	if s.request.pods == 0 {
		return s.name()
	}
	return fmt.Sprintf("%s, %d × %s", s.name(), s.request.pods, s.request)
}

func (c *churn) endJob(exitCode string) string {
	job := anyWhere(c, c.submissions, func(s *submission) bool {
		return !s.deleted && s.exitCode == "" && s.object.GetKind() != "KaiwoService"
	})
	if job == nil {
		return nothing
	}
	job.exitCode = exitCode
	return job.name()
}

func (c *churn) deleteWork(test func(*submission) bool) string {
	work := anyWhere(c, c.submissions, func(s *submission) bool { return !s.deleted && test(s) })
	if work == nil {
		return nothing
	}
	work.deleted = true
	c.remove(work.object)
	return work.name()
}

// submissionNamed returns nil if there is none.
func (c *churn) submissionNamed(name string) *submission {
	if i := slices.IndexFunc(c.submissions, func(s *submission) bool { return s.name() == name }); i >= 0 {
		return c.submissions[i]
	}
	return nil
}

// submissionOf returns nil for a pod of AMD's agents.
func (c *churn) submissionOf(pod *corev1.Pod) *submission {
	return c.submissionNamed(submissionName(pod))
}

func submissionName(pod *corev1.Pod) string {
	if name := pod.Labels[keys.Name]; name != "" {
		return name
	}
	return pod.Labels[batchv1.JobNameLabel]
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isPodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
