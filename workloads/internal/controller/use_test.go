package controller

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// preemptedBy gives an admitted Workload the status that it has once Kueue has preempted it for the one with a UID.
func (f *fixture) preemptedBy(reason, uid string) func(*kueue.Workload) {
	message := fmt.Sprintf("Preempted to accommodate a workload (UID: %s, JobUID: UNKNOWN) due to some cause; "+
		"preemptor path: /root/kaiwo/research; preemptee path: /root/kaiwo/kaiwo", uid)
	return func(w *kueue.Workload) {
		if admitted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted); admitted != nil {
			past := ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0)
			w.Status.AccumulatedPastExecutionTimeSeconds = new(past + int32(f.clock.Since(admitted.LastTransitionTime.Time).Seconds()))
		}
		w.Status.Admission, w.Status.Conditions = nil, []metav1.Condition{
			{Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue, Reason: kueue.WorkloadEvictedByPreemption, Message: message},
			{Type: kueue.WorkloadPreempted, Status: metav1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: f.now()},
		}
		turnedAway(w)
	}
}

// preempt has Kueue preempt a running KaiwoJob, whose pod then goes.
func (f *fixture) preempt(name, reason, uid string) {
	edit(f, name, &kueue.Workload{}, f.preemptedBy(reason, uid))
	edit(f, name, &batchv1.Job{}, func(job *batchv1.Job) { job.Spec.Suspend, job.Status = new(true), batchv1.JobStatus{} })
	f.dropPod(name)
}

// admittedTo is Kueue's admission of a Workload to a node, at this moment.
func (f *fixture) admittedTo(node string) func(*kueue.Workload) {
	return func(w *kueue.Workload) {
		w.Status.Conditions = nil
		kueuetest.Admit(w, "kaiwo", f.flavorOf(node), node)
		meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime = f.now()
	}
}

// resume has Kueue admit the KaiwoJob called job, whose pod is ready some time later.
func (f *fixture) resume(node string, startUp time.Duration) {
	const name = "job"
	edit(f, name, &kueue.Workload{}, f.admittedTo(node))
	edit(f, name, &batchv1.Job{}, func(job *batchv1.Job) { job.Spec.Suspend, job.Status.StartTime = new(false), new(f.now()) })
	f.clock.Step(startUp)
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: f.now()}
	f.addPod(name, node, corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{ready}})
}

// use returns the duration and the GPU seconds of the KaiwoJob called job.
func (f *fixture) use() []int64 {
	status := f.job("job").Status
	return []int64{status.Duration, status.GPUSeconds}
}

func TestTheStatusHasTheGPUsThatItGot(t *testing.T) {
	for request, want := range map[string]string{"count: 8": "0Gi", "totalVram: 100Gi": "92Gi"} {
		f := newFixture(t, fleet.MI300A("small"), fleet.MI300X("large"))
		got := And(HaveField("Flavor", f.flavorOf("large")), HaveField("Model", "mi300x"), HaveField("VRAMPerGPU", "192Gi"),
			HaveField("Waste", want))
		f.run("job", "large", "gpuResources: {"+request+"}")
		f.Expect(f.job("job").Status.GPU).To(got)
		f.Expect(f.job("job").Status.Conditions).To(ContainElement(HaveField("Message", HaveSuffix("192Gi on "+f.flavorOf("large")+"."))))

		f.preempt("job", kueue.InClusterQueueReason, "any")
		f.pass("job")
		f.Expect(f.job("job").Status.GPU).To(And(HaveField("Flavor", ""), HaveField("VRAMPerGPU", "128Gi")), "while it waits")

		f.resume("large", 0)
		f.pass("job")
		f.finish("job", batchv1.JobComplete)
		f.pass("job")
		f.Expect(f.job("job").Status.GPU).To(got, "once its Workload has gone")
	}
}

func TestInAFlavorOfSeveralSizesItsNodeSaysWhichItGot(t *testing.T) {
	f := newFixture(t, fleet.MI300A("small").Label("hall", "a"), fleet.MI300X("large").Label("hall", "a"))
	f.cluster.Flavors = append(f.cluster.Flavors, kueue.ResourceFlavor{
		ObjectMeta: metav1.ObjectMeta{Name: "hall"}, Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"hall": "a"}},
	})
	f.run("job", "large", "gpus: 8")
	edit(f, "job", &kueue.Workload{}, func(w *kueue.Workload) { kueuetest.Admit(w, "kaiwo", "hall") })
	f.pass("job")
	f.Expect(f.job("job").Status.GPU).To(And(HaveField("Flavor", "hall"), HaveField("VRAMPerGPU", "192Gi")))
}

func TestAJobThatRunsThroughAnUpgradeIsCountedFromItsStart(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpus: 2")
	edit(f, "job", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Status.Holding, job.Status.GPU.Flavor = nil, "" })
	f.clock.Step(time.Minute)
	f.restart()
	f.pass("job")
	f.finish("job", batchv1.JobComplete)
	f.pass("job")
	f.Expect(f.use()).To(Equal([]int64{60, 120}))
}

func TestUseLeavesOutWaitsWhicheverStepsTheOperatorMisses(t *testing.T) {
	steps := []func(f *fixture){
		func(f *fixture) { f.resume("node", 10*time.Second) },
		func(f *fixture) { f.preempt("job", kueue.InClusterQueueReason, "any") },
		func(f *fixture) { f.resume("node", 10*time.Second) },
	}
	for missed := -1; missed < 2; missed++ {
		f := newFixture(t, fleet.MI300X("node"))
		f.submitToWait("job", "gpus: 4")
		for i, step := range steps {
			step(f)
			f.clock.Step(100 * time.Second)
			if i == 0 || missed != i {
				// It hears of the step late, or only after a restart.
				if missed >= 0 {
					f.restart()
				}
				f.pass("job")
			}
		}
		f.finish("job", batchv1.JobComplete)
		f.clock.Step(time.Hour)
		f.pass("job")
		f.Expect(f.use()).To(Equal([]int64{2 * 100, 2 * 110 * 4}), "missing step %d", missed)
		f.Expect(f.job("job").Status.Holding).To(BeNil())
	}
}

func TestAJobThatRanUnseenIsCounted(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.submitToWait("job", "gpus: 4")
	f.resume("node", time.Minute)
	edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) {
		job.Status.Conditions = []batchv1.JobCondition{
			{Type: batchv1.JobComplete, Status: corev1.ConditionTrue, LastTransitionTime: f.now()},
		}
	})
	f.clock.Step(time.Hour)
	f.pass("job")
	f.Expect(f.use()).To(Equal([]int64{60, 240}))
	f.Expect(f.job("job").Status.GPU.Flavor).To(Equal(f.flavorOf("node")))
}

func TestAPartitionCountsAsItsFractionAndRunningCausesNoWrites(t *testing.T) {
	f := newFixture(t, fleet.MI300XCPX("node"))
	f.run("job", "node", "gpuResources: {count: 2, partitioned: true}")
	writes := f.writes
	f.clock.Step(time.Hour)
	f.restart()
	f.pass("job")
	f.Expect(f.writes).To(Equal(writes))
	f.finish("job", batchv1.JobComplete)
	f.pass("job")
	f.Expect(f.use()).To(Equal([]int64{3600, 3600 * 2 / 8}))
}

func TestFinishedPodsHoldNoGPUs(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpuResources: {count: 2}")
	edit(f, "job", &kueue.Workload{}, func(w *kueue.Workload) { w.Spec.PodSets[0].Count = 4; f.admittedTo("node")(w) })
	f.pass("job")
	f.clock.Step(10 * time.Second)
	edit(f, "job", &kueue.Workload{}, func(w *kueue.Workload) {
		w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: 3}}
	})
	f.pass("job")
	f.clock.Step(100 * time.Second)
	f.finish("job", batchv1.JobComplete)
	f.pass("job")
	f.Expect(f.use()).To(Equal([]int64{110, 8*10 + 2*100}))
}

func TestUseOutlivesAChildThatIsMadeAgain(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("job", "node", "gpus: 2")
	f.clock.Step(time.Minute)
	f.dropPod("job")
	f.dropWorkload("job")
	f.cleanUp("job")
	f.pass("job")
	f.Expect(f.job("job").Status.Status).To(Equal(kaiwo.StatePending))
	f.Expect(f.use()).To(Equal([]int64{60, 120}))
}

func TestThePreemptorIsNamedOnlyInItsOwnNamespace(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	f.run("low", "node", "gpus: 4")
	f.run("borrower", "node", "gpus: 4")
	f.submitToWait("urgent", "gpus: 4")
	foreign := kueuetest.Workload("secret", 1, 4).In("elsewhere", "kaiwo").Build()
	f.must(f.api.Create(f.ctx, &foreign))

	f.preempt("low", kueue.InClusterQueueReason, string(get(f, "urgent", &kueue.Workload{}).UID))
	f.pass("low")
	f.dropWorkload("urgent")
	f.restart()
	f.pass("low")
	f.Expect(f.job("low")).To(beIn(kaiwo.StatePending, reasonPreempted,
		"It was preempted by KaiwoJob urgent in ClusterQueue research, which outranks it in that queue. It is back in the queue."))

	f.preempt("borrower", kueue.InCohortReclamationReason, string(foreign.UID))
	f.pass("borrower")
	f.Expect(f.job("borrower").Status.LastPreemption).To(And(HaveField("Reason", "InCohortReclamation"), HaveField("Message",
		"It was preempted by the Workload with UID "+string(foreign.UID)+
			" in ClusterQueue research, to take back quota that this workload's queue had borrowed.")))
}

// meteredService submits a KaiwoService of two pods with 4 GPUs each. It returns a function that reconciles it and gives its status, and
// one that adds a pod with its Workload.
func meteredService(f *fixture) (status func() *kaiwo.WorkloadStatus, addPod func(name, node string, kueueSays func(*kueue.Workload))) {
	service := &kaiwo.KaiwoService{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}
	service.Spec.Replicas, service.Spec.GPUsPerReplica = new(int32(2)), 4
	f.must(f.api.Create(f.ctx, service))
	status = func() *kaiwo.WorkloadStatus {
		_, err := f.Reconcile(f.ctx, key{jobKey("web").NamespacedName, parent.Service})
		f.must(err)
		return &get(f, "web", &kaiwo.KaiwoService{}).Status.WorkloadStatus
	}
	status()
	return status, func(name, node string, kueueSays func(*kueue.Workload)) {
		template := get(f, "web", &appsv1.Deployment{}).Spec.Template
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		workload := kueuetest.Workload(name, 1, 4).With(kueueSays).Build()
		pod.Namespace, pod.Name, pod.Spec.NodeName = namespace, name, node
		f.must(f.api.Create(f.ctx, pod))
		workload.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
		f.must(f.api.Create(f.ctx, &workload))
	}
}

func TestPodsThatOutliveTheirDeploymentAreNotCountedTwice(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	status, addPod := meteredService(f)
	addPod("a", "node", f.admittedTo("node"))
	status()
	f.clock.Step(100 * time.Second)
	f.must(f.api.Delete(f.ctx, get(f, "web", &appsv1.Deployment{})))
	status()
	status()
	f.dropPod("a")
	f.Expect(status().GPUSeconds).To(BeEquivalentTo(400))
}

func TestAServiceDoesNotInheritThePreemptionOfItsNamesake(t *testing.T) {
	f := newFixture(t, fleet.MI300X("node"))
	earlier := kueuetest.Workload("a", 1, 4).With(f.preemptedBy(kueue.InClusterQueueReason, "other")).Build()
	f.notePodPreemption([]key{{jobKey("web").NamespacedName, parent.Service}}, &earlier)
	f.clock.Step(time.Second)
	status, _ := meteredService(f)
	f.Expect(status().LastPreemption).To(BeNil())
}

func TestAServiceCountsEachPodAndSaysWhatPreemptedOne(t *testing.T) {
	f := newFixture(t, fleet.MI300A("small"), fleet.MI300X("large"))
	status, addPod := meteredService(f)
	addPod("a", "large", f.admittedTo("large"))
	f.Expect(status().GPU.VRAMPerGPU).To(Equal("192Gi"))
	f.clock.Step(10 * time.Second)
	addPod("b", "small", f.admittedTo("small"))
	f.Expect(status().GPU.Flavor).To(Equal(f.flavorOf("small")))

	f.clock.Step(100 * time.Second)
	edit(f, "b", &kueue.Workload{}, f.preemptedBy(kueue.InClusterQueueReason, "other"))
	f.parentOfWorkload(f.ctx, get(f, "b", &kueue.Workload{}))
	f.dropPod("b")
	f.dropWorkload("b")
	addPod("c", "", turnedAway)
	f.Expect(status()).To(And(HaveField("GPUSeconds", int64(4*10+8*100)), HaveField("Holding.MilliGPUs", int64(4000))))
	f.restart()
	f.Expect(readyOf(status()).message).To(ContainSubstring("It was preempted by the Workload with UID other"))
}
