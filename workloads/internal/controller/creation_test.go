package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

var errTooLarge = apierrors.NewRequestEntityTooLargeError("the object is too large")

// failToPass reconciles a KaiwoJob whose status cannot be saved.
func (f *fixture) failToPass(name string) {
	f.THelper()
	_, err := f.Reconcile(f.ctx, jobKey(name))
	f.Expect(err).To(MatchError(errTooLarge))
}

func (f *fixture) children() []batchv1.Job {
	var jobs batchv1.JobList
	f.must(f.api.List(f.ctx, &jobs))
	return jobs.Items
}

func TestNothingIsMadeForAJobWhoseStatusCannotBeSaved(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.refuse = func(object client.Object) error {
		f.Expect(object).To(BeAssignableToTypeOf(&kaiwo.KaiwoJob{}), "nothing else may be written")
		return errTooLarge
	}
	f.store("job", "gpus: 8, storage: {storageEnabled: true, data: {storageSize: 1Gi}}")
	f.failToPass("job")
	f.Expect(f.children()).To(BeEmpty())
}

// unrecorded returns a job whose child has been made, and whose status could not be saved after that.
func unrecorded(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, fleet.MI300X("node"))
	allow := f.refuse
	f.refuse = func(object client.Object) error {
		if job, ok := object.(*kaiwo.KaiwoJob); ok && job.Status.Child.UID != "" {
			return errTooLarge
		}
		return nil
	}
	f.store("job", "gpus: 8")
	f.failToPass("job")
	f.refuse = allow
	return f
}

func TestAChildThatCameAndWentUnrecordedIsNotMadeAgain(t *testing.T) {
	f := unrecorded(t)
	f.finish("job", batchv1.JobComplete)
	f.cleanUp("job")
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateComplete, reasonComplete))
	f.Expect(f.children()).To(BeEmpty())
}

func TestANewLeaderLearnsFromEventsWhetherAnUnrecordedChildRan(t *testing.T) {
	for _, ran := range []bool{true, false} {
		f := unrecorded(t)
		if ran {
			f.must(f.api.Create(f.ctx, &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: "started"},
				InvolvedObject: corev1.ObjectReference{Kind: "Job", Name: "job", UID: f.childOf("job").UID},
				Reason:         kueueStarted, FirstTimestamp: f.now(),
			}))
		}
		f.cleanUp("job")
		f.restart()
		f.clock.Step(f.pass("job"))
		f.pass("job")
		if ran {
			f.Expect(f.job("job")).To(beIn(kaiwo.StateFailed, reasonChildLost))
			f.Expect(f.children()).To(BeEmpty())
		} else {
			f.Expect(f.job("job").Status.Child).To(Equal(&kaiwo.ChildStatus{UID: f.childOf("job").UID}))
		}
	}
}

func TestAChildThatIsRefusedAgainWritesNoStatus(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	statuses := 0
	f.refuse = func(object client.Object) error {
		if _, isChild := object.(*batchv1.Job); isChild {
			return apierrors.NewBadRequest("not \x1b[2Jhere\x07")
		}
		statuses++
		return nil
	}
	f.submit("job", "gpus: 8")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateError, reasonChildRejected, ": not here"))
	statuses = 0
	f.clock.Step(retryInterval)
	f.Expect(f.pass("job")).To(Equal(retryInterval))
	f.Expect(statuses).To(BeZero())
}

// An earlier release made such children.
func TestAWaitingChildWithZeroRequestsIsTakenOutOfTheQueue(t *testing.T) {
	f := newFixture(t, fleet.CPU("node"))
	f.submitToWait("job", "resources: {requests: {cpu: 1, memory: 1Gi}}")
	zero := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
	edit(f, "job", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Spec.Resources.Requests = zero })
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Resources.Requests = zero
		job.Annotations[keys.SpecHash] = parent.Of(f.job("job")).SpecHash()
	})
	f.pass("job")
	f.dropWorkload("job")
	f.pass("job")
	f.Expect(f.job("job")).To(beIn(kaiwo.StateError, "ZeroRequests", "cpu: 10m"))
	f.Expect(f.children()).To(BeEmpty())
}
