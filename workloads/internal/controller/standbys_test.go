package controller

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// threeFullPools has a job that Kueue has turned away. It takes 2 × MI325X, or with more waste 3 × MI300X or 4 × MI300A.
func threeFullPools(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, fleet.MI300A("mi300a"), fleet.MI300X("mi300x"), fleet.MI325X("mi325x"))
	for _, model := range []string{"mi300a", "mi300x", "mi325x"} {
		f.run(model, model, "gpuResources: {count: 8, models: ["+model+"]}")
	}
	f.submitToWait("job", anyPool)
	return f
}

// standbysByCount returns the names of all standbys by the number of GPUs that their pods ask for.
func (f *fixture) standbysByCount() map[int64]string {
	var list kueue.WorkloadList
	f.must(f.api.List(f.ctx, &list, client.HasLabels{keys.Standby}))
	names := map[int64]string{}
	for _, w := range list.Items {
		gpus := w.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Limits[fleet.GPU]
		names[gpus.Value()] = w.Name
	}
	return names
}

// withStandbys is threeFullPools once Kueue has turned both standbys away.
func withStandbys(t *testing.T) *fixture {
	t.Helper()
	f := threeFullPools(t)
	for _, count := range []int64{4, 3} {
		edit(f, f.standbysByCount()[count], &kueue.Workload{}, turnedAway)
		f.pass("job")
	}
	return f
}

// admitStandby frees the MI300X node and has Kueue give it to the standby that asks for it, whose name it returns.
func (f *fixture) admitStandby() string {
	const count, node = 3, "mi300x"
	f.finish(node, batchv1.JobComplete)
	name := f.standbysByCount()[count]
	edit(f, name, &kueue.Workload{}, func(w *kueue.Workload) {
		kueuetest.Admit(w, "kaiwo", f.flavorOf(node), node)
		meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime = f.now()
	})
	return name
}

// playKueue removes the Workload of a deleted child, and has a new child adopt its prebuilt one.
func (f *fixture) playKueue() {
	var job batchv1.Job
	err := f.api.Get(f.ctx, jobKey("job").NamespacedName, &job)
	if apierrors.IsNotFound(err) {
		f.dropWorkload("job")
	} else if name := job.Labels[keys.KueuePrebuiltWorkload]; name != "" && !metav1.IsControlledBy(get(f, name, &kueue.Workload{}), &job) {
		adopted := get(f, name, &kueue.Workload{})
		owner := metav1.NewControllerRef(&job, batchv1.SchemeGroupVersion.WithKind("Job"))
		adopted.OwnerReferences = append(adopted.OwnerReferences, *owner)
		f.must(f.api.Update(f.ctx, adopted))
	}
}

func TestStandbysComeOneAtATimeAndNotWhileKueuePreempts(t *testing.T) {
	f := threeFullPools(t)
	f.pass("job")
	f.Expect(f.standbysByCount()).To(And(HaveLen(1), HaveKey(int64(4))), "the one that wastes least comes first")

	first := f.standbysByCount()[4]
	edit(f, first, &kueue.Workload{}, withCondition(kueue.WorkloadQuotaReserved, metav1.ConditionFalse, "Pending",
		kueuetest.NoRoom+". Pending the preemption of 1 workload(s)"))
	f.pass("job")
	f.Expect(f.standbysByCount()).To(HaveLen(1))

	edit(f, first, &kueue.Workload{}, turnedAway)
	f.pass("job")
	edit(f, f.standbysByCount()[3], &kueue.Workload{}, turnedAway)
	f.writes = 0
	f.inventoryChanged()
	f.Expect(f.standbysByCount()).To(HaveLen(2))
	f.Expect(f.writes).To(BeZero())
	f.Expect(f.latest.Line("kaiwo")).To(HaveLen(1), "they are one waiter")
}

func TestStandbysFollowThePriorityOfTheChild(t *testing.T) {
	f := withStandbys(t)
	edit(f, "job", &kueue.Workload{}, func(w *kueue.Workload) { w.Spec.Priority = new(int32(1000)) })
	f.pass("job")
	f.pass("job")
	f.Expect(f.standbysByCount()).To(HaveLen(1), "they come one at a time again")
	f.Expect(get(f, f.standbysByCount()[4], &kueue.Workload{}).Spec.Priority).To(HaveValue(BeEquivalentTo(1000)))
}

func TestTheOldestJobsGetTheFirstStandbysForANewPool(t *testing.T) {
	f := newFixture(t, fleet.MI325X("mi325x"))
	f.run("hog", "mi325x", "gpus: 8")
	var byAge []string
	for i := range 6 {
		byAge = append(byAge, fmt.Sprint("job-", i))
		f.submitToWait(byAge[i], fmt.Sprintf("%s, resources: {requests: {cpu: %d}}", anyPool, 1+i/3))
	}
	var served []string
	f.refuse = func(object client.Object) error {
		if _, isWorkload := object.(*kueue.Workload); isWorkload {
			served = append(served, object.GetLabels()[keys.Name])
		}
		return nil
	}
	f.cluster, f.latest = offline.Objects(fleet.MI325X("mi325x"), fleet.MI300X("mi300x")), nil
	f.pass("job-4") // It happens to be the first that sees the new pool.
	f.inventoryChanged()
	f.Expect(served).To(Equal(byAge))
}

func TestAHandOverSurvivesACrashAtEachWrite(t *testing.T) {
	crashed := errors.New("crashed")
	for crashAt, writes := 1, 1; crashAt <= writes; crashAt++ {
		f := withStandbys(t)
		admitted := f.admitStandby()
		writes = 0
		f.refuse = func(client.Object) error {
			if writes++; writes == crashAt {
				return crashed
			}
			return nil
		}
		for range 6 {
			if _, err := f.Reconcile(f.ctx, jobKey("job")); errors.Is(err, crashed) {
				f.restart()
			}
			f.playKueue()
		}
		job := f.childOf("job")
		f.Expect(job.Labels).To(HaveKeyWithValue(keys.KueuePrebuiltWorkload, admitted), "write %d", crashAt)
		adopted := get(f, admitted, &kueue.Workload{})
		f.Expect(adopted.Spec.PodSets[0].Template.Spec.Containers).To(BeComparableTo(job.Spec.Template.Spec.Containers))
		f.Expect(adopted.OwnerReferences).To(ConsistOf(HaveField("UID", job.UID)))
		f.Expect(f.standbysByCount()).To(BeEmpty())
		f.Expect(f.job("job").Status).To(And(HaveField("GPU.Count", int32(3)), HaveField("Moves", BeZero())))
	}
}

func TestAnAdmittedStandbyWaitsAMomentForAChoiceThatWastesLess(t *testing.T) {
	f := withStandbys(t)
	first := f.childOf("job").UID
	f.admitStandby()
	f.finish("mi325x", batchv1.JobComplete)
	f.Expect(f.pass("job")).To(Equal(betterChoicePoll))
	f.Expect(f.childOf("job").UID).To(Equal(first))

	f.clock.Step(betterChoicePatience + time.Second)
	f.pass("job")
	f.Expect(f.job("job").Status.Child.Replacing).To(BeTrue(), "Kueue decides, and has not admitted the better one")
}

func TestNoStandbyOutlivesItsUse(t *testing.T) {
	for name, happens := range map[string]func(*fixture){
		"the child is admitted": func(f *fixture) { f.admit("job", "mi325x") },
		"the job is deleted":    func(f *fixture) { f.must(f.api.Delete(f.ctx, f.job("job"))) },
		"the job is edited": func(f *fixture) {
			edit(f, "job", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Spec.Image = "other" })
		},
		"its Workload is deactivated": func(f *fixture) {
			edit(f, "job", &kueue.Workload{}, func(w *kueue.Workload) { w.Spec.Active = new(false) })
		},
		"they are evicted": func(f *fixture) {
			for _, name := range f.standbysByCount() {
				edit(f, name, &kueue.Workload{}, withCondition(kueue.WorkloadEvicted, metav1.ConditionTrue, "Preempted", ""))
			}
			f.queue("job")
		},
		"the new child is refused": func(f *fixture) {
			f.admitStandby()
			f.pass("job")
			f.playKueue()
			f.refuse = refusingJobs(apierrors.NewBadRequest("no"))
		},
		"the new child cannot be made for a minute": func(f *fixture) {
			f.admitStandby()
			f.pass("job")
			f.playKueue()
			f.refuse = refusingJobs(apierrors.NewInternalError(errors.New("a webhook is down")))
			_, _ = f.Reconcile(f.ctx, jobKey("job")) // It fails, as the next one does.
			f.Expect(f.standbysByCount()).To(HaveKey(int64(3)))
			f.clock.Step(failingPatience)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := withStandbys(t)
			happens(f)
			_, _ = f.Reconcile(f.ctx, jobKey("job")) // It may fail, and must drop them even so.
			f.Expect(f.standbysByCount()).To(BeEmpty())
		})
	}
}

func refusingJobs(err error) func(client.Object) error {
	return func(object client.Object) error {
		if _, isJob := object.(*batchv1.Job); isJob {
			return err
		}
		return nil
	}
}

func TestAJobThatCanHaveNoStandbyMoves(t *testing.T) {
	f := threeFullPools(t)
	f.must(f.api.Delete(f.ctx, get(f, f.standbysByCount()[4], &kueue.Workload{})))
	allow := f.refuse
	f.refuse = refusingJobs(apierrors.NewForbidden(batchv1.Resource("jobs"), "", errors.New("exceeded quota")))
	f.pass("job")
	f.Expect(f.takeEvents()).To(ContainElement(MatchRegexp("^Warning StandbyRefused .*exceeded quota")))

	f.refuse = allow
	f.finish("mi300x", batchv1.JobComplete)
	f.Expect(f.settle()).To(Equal("192Gi"))
}

func TestAChildWhosePrebuiltWorkloadIsDeletedQueuesAfresh(t *testing.T) {
	f := withStandbys(t)
	admitted := f.admitStandby()
	for range 3 {
		f.pass("job")
		f.playKueue()
	}
	f.must(f.api.Delete(f.ctx, get(f, admitted, &kueue.Workload{})))
	f.pass("job")
	f.Expect(f.childOf("job").Labels).NotTo(HaveKey(keys.KueuePrebuiltWorkload))
}
