package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// evict shows the controller an eviction of a job's pod, and removes the pod.
func (f *fixture) evict(name string) {
	pod := get(f, name, &corev1.Pod{})
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: f.now()},
	}
	f.parentOfPod(f.ctx, pod)
	f.dropPod(name)
	edit(f, name, &batchv1.Job{}, func(job *batchv1.Job) { job.Status.Ready = nil })
	f.pass(name)
}

func TestAFailureIsBlamedOnAnEvictionForAnHour(t *testing.T) {
	for after, runsAgain := range map[time.Duration]bool{59 * time.Minute: true, 61 * time.Minute: false} {
		t.Run(after.String(), func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			f.run("job", "node", "gpus: 8")
			first := f.childOf("job").UID
			f.evict("job")
			f.restart()

			f.clock.Step(after)
			f.finish("job", batchv1.JobFailed)
			f.pass("job")
			if runsAgain {
				f.Expect(f.job("job")).To(beIn(kaiwo.StatePending, "Queued"))
				f.Expect(f.childOf("job").UID).NotTo(Equal(first))
				f.Expect(f.takeEvents()).To(ContainElement(HavePrefix("Warning Requeued It failed after")))
			} else {
				f.Expect(f.job("job")).To(beIn(kaiwo.StateFailed, reasonFailed))
			}
		})
	}
}

func TestAJobWithFinishedPodsIsNotRunAgainAfterAnEviction(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpuResources: {count: 1}, job: {spec: {completions: 1000, completionMode: Indexed}}")
	f.evict("job")
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Status.Succeeded = 990 })
	f.finish("job", batchv1.JobFailed)
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateFailed, reasonFailed))
}

func TestAPodThatFindsNoNodeAfterAnEvictionGoesBackToTheQueueSoon(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpus: 8")
	f.evict("job")
	first := f.childOf("job").UID
	f.addPod("job", "", f.findsNoNode())

	f.clock.Step(9 * time.Second)
	f.Expect(f.pass("job")).To(Equal(time.Second))
	f.Expect(readyOf(&f.job("job").Status).reason).To(Equal(reasonPodsNotStarting))

	f.clock.Step(time.Second)
	f.pass("job")
	f.dropPod("job")
	f.dropWorkload("job")
	f.pass("job")
	f.Expect(f.childOf("job").UID).NotTo(Equal(first))
	f.Expect(f.job("job").Status.Moves).To(BeZero())
	f.Expect(f.takeEvents()).To(ContainElement(And(HavePrefix("Warning Requeued"), ContainSubstring("0/1 nodes"))))
}
