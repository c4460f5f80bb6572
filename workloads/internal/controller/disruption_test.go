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

func TestAPodThatFindsNoNodeGivesItsQuotaBack(t *testing.T) {
	for name, c := range map[string]struct {
		evicted  bool
		patience time.Duration
		moves    int32
	}{
		"after an eviction":          {evicted: true, patience: 10 * time.Second},
		"otherwise, counted as move": {patience: 2 * time.Minute, moves: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fleet.MI300X("node"))
			if c.evicted {
				f.run("job", "node", "gpus: 8")
				f.evict("job")
			} else {
				f.submit("job", "gpus: 8")
				f.admit("job", "node")
			}
			first := f.childOf("job").UID
			f.addPod("job", "", corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
				Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes", LastTransitionTime: f.now(),
			}}})

			f.clock.Step(c.patience - time.Second)
			f.Expect(f.pass("job")).To(Equal(time.Second))
			f.Expect(readyOf(&f.job("job").Status).reason).To(Equal(reasonPodsNotStarting))

			f.clock.Step(time.Second)
			f.pass("job")
			f.dropPod("job")
			f.dropWorkload("job")
			f.pass("job")
			f.Expect(f.childOf("job").UID).NotTo(Equal(first))
			f.Expect(f.job("job").Status.Moves).To(Equal(c.moves))
			f.Expect(f.takeEvents()).To(ContainElement(And(HavePrefix("Warning Requeued"), ContainSubstring("0/1 nodes"))))
		})
	}
}
