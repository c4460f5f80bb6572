package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func (f *fixture) preemptable(name string) bool {
	return meta.IsStatusConditionTrue(f.job(name).Status.Conditions, kaiwo.ConditionPreemptable)
}

func TestAJobIsSafeForItsDurationAndThenYields(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("old", "node", "gpus: 8, duration: 48h")
	f.submitToWait("new", "gpus: 8")

	f.clock.Step(48*time.Hour - time.Minute)
	f.Expect(f.pass("old")).To(Equal(time.Minute), "it looks again when the time is up")
	f.Expect(f.preemptable("old")).To(BeFalse())
	f.Expect(f.job("old")).To(beIn(kaiwo.StateRunning, reasonRunning))

	f.clock.Step(time.Minute)
	f.pass("old")
	f.Expect(f.job("old")).To(beIn(kaiwo.StateTerminating, reasonYielded, "48h"))
	f.Expect(f.childOf("old")).NotTo(BeNil(), "the child goes only once that is on record")
	f.pass("old")
	f.pass("old")
	f.Expect(f.job("old")).To(beIn(kaiwo.StateTerminated, reasonYielded))
	f.Expect(f.job("old").Status.Duration).To(BeEquivalentTo(48*3600 + 1))
}

func TestAnOverdueJobRunsOnUntilKueueHasTurnedWorkAway(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("old", "node", "gpus: 8, duration: 1h")
	f.clock.Step(2 * time.Hour)
	f.pass("old")
	f.Expect(f.preemptable("old")).To(BeTrue())

	f.submit("new", "gpus: 8")
	f.queue("new")
	f.inventoryChanged()
	f.Expect(f.job("old")).To(beIn(kaiwo.StateRunning, reasonRunning))

	f.queue("new", turnedAway)
	f.inventoryChanged()
	f.Expect(f.job("old")).To(beIn(kaiwo.StateTerminating, reasonYielded))
}

func TestTheDurationCountsEverySpellOfRunningAndNoWait(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpus: 8, duration: 1h")
	f.clock.Step(59 * time.Minute)
	f.queue("job", turnedAway)
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	f.pass("job")
	f.clock.Step(time.Hour)
	f.admit("job", "node")
	f.Expect(f.pass("job")).To(Equal(time.Minute+time.Second), "it looks again when the rest is used up")
	f.Expect(f.preemptable("job")).To(BeFalse())

	f.clock.Step(2 * time.Minute)
	f.pass("job")
	f.Expect(f.preemptable("job")).To(BeTrue())

	f.preempt("job", kueue.InClusterQueueReason, "any")
	f.pass("job")
	f.Expect(f.preemptable("job")).To(BeTrue(), "a wait does not make it safe again")
}

// Two jobs are overdue and either would do for the one that waits.
func overdueTwice(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, fleet.MI300X("node"))
	f.run("later", "node", "gpus: 4, duration: 2h")
	f.run("sooner", "node", "gpus: 4, duration: 1h")
	f.clock.Step(3 * time.Hour)
	return f
}

func TestTheJobThatWasOverdueFirstYields(t *testing.T) {
	f := overdueTwice(t)
	f.pass("later")
	f.pass("sooner")
	f.submitToWait("new", "gpus: 4")
	f.inventoryChanged()
	f.Expect(f.job("sooner")).To(beIn(kaiwo.StateTerminating, reasonYielded))
	f.Expect(f.job("later")).To(beIn(kaiwo.StateRunning, reasonRunning))
}

func TestANewLeaderEndsTheSameJobAndNoOther(t *testing.T) {
	f := overdueTwice(t)
	f.submitToWait("new", "gpus: 4")
	// The first job takes one pass each to be picked, to lose its child and to be reported. The snapshot shows it holding quota throughout.
	for _, state := range []kaiwo.State{kaiwo.StateTerminating, kaiwo.StateTerminating, kaiwo.StateTerminated} {
		f.restart()
		f.pass("later")
		f.Expect(f.job("later")).To(beIn(kaiwo.StateRunning, reasonRunning))
		f.pass("sooner")
		f.Expect(f.job("sooner")).To(beIn(state, reasonYielded))
	}
	f.restart()
	f.pass("later")
	f.Expect(f.job("later")).To(beIn(kaiwo.StateRunning, reasonRunning))
}
