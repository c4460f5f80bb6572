package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestAJobThatCompletesAsItIsBeingEndedIsComplete(t *testing.T) {
	for name, completes := range map[string]func(*fixture){
		"before the next pass": func(f *fixture) { f.finish("old", batchv1.JobComplete) },
		"and is cleaned up at once": func(f *fixture) {
			f.finish("old", batchv1.JobComplete)
			f.cleanUp("old")
		},
		"with its pod ahead of its Job": func(f *fixture) {
			edit(f, "old", &corev1.Pod{}, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
			f.pass("old")
			f.finish("old", batchv1.JobComplete)
		},
		"just before the deletion arrives": func(f *fixture) {
			f.beforeDelete = func() { f.finish("old", batchv1.JobComplete) }
			f.pass("old")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			f.run("old", "node", "gpus: 8, duration: 1h")
			f.submitToWait("new", "gpus: 8")
			f.clock.Step(2 * time.Hour)
			f.pass("old")
			f.Expect(f.job("old")).To(beIn(kaiwo.StateTerminating, reasonYielded))
			completes(f)
			f.pass("old")
			f.Expect(f.job("old")).To(beIn(kaiwo.StateComplete, reasonComplete))
		})
	}
}

func TestAJobThatEndsAsKueueEvictsItKeepsItsResultAndLeavesTheQueue(t *testing.T) {
	for interim, want := range map[batchv1.JobConditionType]kaiwo.State{
		batchv1.JobSuccessCriteriaMet: kaiwo.StateComplete, batchv1.JobFailureTarget: kaiwo.StateFailed,
	} {
		f := newFixture(t, fleet.MI300X("node"))
		f.run("job", "node", "gpus: 8")
		f.finish("job", interim)
		edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
		f.queue("job", turnedAway)
		f.pass("job")
		f.Expect(f.job("job").Status.Status).To(Equal(want))
		f.pass("job")
		f.Expect(get(f, "job", &kueue.Workload{}).Spec.Active).To(HaveValue(BeFalse()))
	}
}
