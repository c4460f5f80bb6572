package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

func TestAShellEndsOnceItsUserHasGone(t *testing.T) {
	f := newFixture(t, fleet.MI300X("gpu"))
	f.run("shell", "gpu", "gpus: 1")
	passAfter := func(pause time.Duration) *kaiwo.KaiwoJob {
		f.clock.Step(pause)
		f.pass("shell")
		return f.job("shell")
	}
	f.Expect(passAfter(time.Hour)).To(beIn(kaiwo.StateRunning, reasonRunning), "A job that nobody attends to is left alone.")
	for _, sign := range []string{"1", "2", "3"} {
		edit(f, "shell", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Annotations = map[string]string{keys.Attended: sign} })
		f.Expect(f.pass("shell")).To(Equal(absencePatience))
		f.Expect(passAfter(absencePatience - time.Second)).To(beIn(kaiwo.StateRunning, reasonRunning))
	}
	f.restart()
	f.Expect(passAfter(time.Minute)).To(beIn(kaiwo.StateRunning, reasonRunning), "A new process has seen no absence yet.")
	f.Expect(passAfter(absencePatience)).To(beIn(kaiwo.StateTerminating, reasonUnattended))
	passAfter(0)
	f.Expect(f.jobNames()).To(BeEmpty())
	f.Expect(passAfter(0)).To(beIn(kaiwo.StateTerminated, reasonUnattended, "gone for 5 minutes"))
}
