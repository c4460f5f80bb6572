package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

func TestWhatKueueSaysReachesTheStatus(t *testing.T) {
	type edits = []func(*kueue.Workload)
	evicted := func(reason string) func(*kueue.Workload) {
		return withCondition(kueue.WorkloadEvicted, metav1.ConditionTrue, reason, "The limit was reached")
	}
	refused := func(message string) func(*kueue.Workload) {
		return withCondition(kueue.WorkloadQuotaReserved, metav1.ConditionFalse, "Pending", message)
	}
	for reason, c := range map[string]struct {
		workload edits
		state    kaiwo.State
		says     string
	}{
		"Queued":                 {edits{refused("something new")}, kaiwo.StatePending, "Kueue says: something new"},
		reasonResourceNotCovered: {edits{refused("resource rdma/hca unavailable in ClusterQueue")}, kaiwo.StatePending, "rdma/hca"},
		reasonPreempted:          {edits{turnedAway, evicted(kueue.WorkloadEvictedByPreemption)}, kaiwo.StatePending, "back in the queue"},
		reasonEvicted:            {edits{turnedAway, evicted("NodeFailures")}, kaiwo.StatePending, "(NodeFailures)"},
		reasonDeactivated: {
			edits{evicted("Deactivated"), func(w *kueue.Workload) { w.Spec.Active = new(false) }},
			kaiwo.StatePending, "The limit was reached",
		},
		reasonAdmissionChecks: {
			edits{withCondition(kueue.WorkloadQuotaReserved, metav1.ConditionTrue, "QuotaReserved", "")}, kaiwo.StatePending, "holds quota",
		},
		reasonStarting: {edits{func(w *kueue.Workload) { kueuetest.Admit(w, "kaiwo", "any") }}, kaiwo.StateStarting, "no pods yet"},
	} {
		t.Run(reason, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			f.submit("job", "gpus: 8")
			f.queue("job", c.workload...)
			f.pass("job")
			f.Expect(f.job("job")).To(beIn(c.state, reason, c.says))
		})
	}
}

func TestAJobGoesStraightFromRunningToComplete(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpus: 8")
	f.takeEvents()
	edit(f, "job", &corev1.Pod{}, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Status.Active, job.Status.Ready = 0, nil })
	f.pass("job")
	f.finish("job", batchv1.JobComplete)
	f.pass("job")
	f.Expect(f.takeEvents()).To(ConsistOf("Normal Complete It ran to completion."))
}

func TestAJobBetweenTwoPodsDoesNotSayThatNoneOfNoneIsReady(t *testing.T) {
	f := newFixture(t, fleet.MI300X("gpu"))
	f.run("sweep", "gpu", "gpus: 1, job: {spec: {completions: 2}}")
	f.dropPod("sweep")
	edit(f, "sweep", &batchv1.Job{}, func(job *batchv1.Job) { job.Status = batchv1.JobStatus{Succeeded: 1} })
	f.pass("sweep")
	f.Expect(f.job("sweep")).To(beIn(kaiwo.StateRunning, reasonRunning, "1 of 1 pods"))
}
