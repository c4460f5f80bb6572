package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// anyPool takes another number of GPUs of each size.
const anyPool = "gpuResources: {totalVram: 500Gi}"

// twoFullPools has a job that waits for the MI300A, which wastes least, and could also run on the MI300X.
// Its queue is StrictFIFO, so it gets no standby.
func twoFullPools(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, fleet.MI300A("mi300a"), fleet.MI300X("mi300x"))
	f.cluster.Queues[0].Spec.QueueingStrategy = kueue.StrictFIFO
	for _, model := range []string{"mi300a", "mi300x"} {
		f.run(model, model, "gpuResources: {count: 8, models: ["+model+"]}")
	}
	f.submitToWait("job", anyPool)
	f.Expect(f.job("job")).To(beIn(kaiwo.StatePending, "QuotaInUse", "mi300a"))
	return f
}

// settle plays the garbage collector for a child that is being replaced, and returns the size of the job's devices afterwards.
func (f *fixture) settle() string {
	const name = "job"
	f.inventoryChanged()
	if f.job(name).Status.Child.Replacing {
		f.dropWorkload(name)
		f.pass(name)
	}
	return f.job(name).Status.GPU.VRAMPerGPU
}

func TestAWaitingJobMovesToThePoolThatFrees(t *testing.T) {
	f := twoFullPools(t)
	f.finish("mi300x", batchv1.JobComplete)
	f.Expect(f.settle()).To(Equal("192Gi"))
	f.Expect(f.job("job").Status.Moves).To(BeEquivalentTo(1))
	f.Expect(f.takeEvents()).To(ContainElement(MatchRegexp("^Normal Moved .*128Gi.* to .*192Gi")))
}

func TestAWaitingJobStays(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"until Kueue has turned it away": func(f *fixture) { f.queue("job") },
		"while Kueue preempts for it": func(f *fixture) {
			f.queue("job", withCondition(kueue.WorkloadQuotaReserved, metav1.ConditionFalse, "Pending",
				"Pending the preemption of 1 workload(s)"))
		},
		"once its moves are spent": func(f *fixture) {
			edit(f, "job", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Status.Moves = maxMoves })
		},
		"if a pod of it has finished": func(f *fixture) {
			edit(f, "job", &batchv1.Job{}, func(job *batchv1.Job) { job.Status.Succeeded = 1 })
		},
		"if its own pool frees too": func(f *fixture) { f.finish("mi300a", batchv1.JobComplete) },
	} {
		t.Run(name, func(t *testing.T) {
			f := twoFullPools(t)
			prepare(f)
			f.finish("mi300x", batchv1.JobComplete)
			f.Expect(f.settle()).To(Equal("128Gi"))
		})
	}
}

// Kueue also counts the CPU that other pods take of a node, which room does not.
func TestAJobThatKueuePassesOverMovesAfterAWhile(t *testing.T) {
	f := twoFullPools(t)
	for _, name := range []string{"mi300a", "mi300x"} {
		f.finish(name, batchv1.JobComplete)
	}
	f.Expect(f.settle()).To(Equal("128Gi"))
	f.clock.Step(passedOverPatience)
	f.Expect(f.settle()).To(Equal("192Gi"))
}

func TestAJobWhosePoolIsGoneMovesEvenWithoutRoomOrMoves(t *testing.T) {
	f := twoFullPools(t)
	edit(f, "job", &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) { job.Status.Moves = maxMoves })
	f.cluster = offline.Objects(fleet.MI300X("mi300x"))
	f.Expect(f.settle()).To(Equal("192Gi"))
}

func TestAChildThatKueueStartsDuringAMoveIsKept(t *testing.T) {
	f := twoFullPools(t)
	first := f.childOf("job").UID
	f.finish("mi300x", batchv1.JobComplete)
	f.beforeDelete = func() { f.admit("job", "mi300a") }
	f.pass("job")
	f.Expect(f.job("job").Status.Child.Replacing).To(BeTrue(), "the move was under way")

	f.pass("job")
	f.Expect(f.childOf("job").UID).To(Equal(first))
	f.Expect(f.job("job")).To(And(beIn(kaiwo.StateStarting, reasonStarting), HaveField("Status.Child.Replacing", false)))
	f.Expect(f.job("job").Status.Moves).To(BeZero())
}

func TestAnEditReachesAJobOnlyBeforeItStarts(t *testing.T) {
	f := twoFullPools(t)
	for _, name := range []string{"job", "mi300a"} {
		edit(f, name, &kaiwo.KaiwoJob{}, func(job *kaiwo.KaiwoJob) {
			job.Spec.GPUResources = &kaiwo.GPUResources{TotalVRAM: new(intstr.FromString("190Gi"))}
		})
		f.pass(name)
	}
	f.Expect(f.settle()).To(Equal("192Gi"))
	f.Expect(f.job("job").Status.Moves).To(BeZero())
	f.Expect(f.job("mi300a")).To(beIn(kaiwo.StateRunning, reasonEditBlocked, "after the job had started"))

	f.writes = 0
	f.clock.Step(retryInterval)
	f.pass("mi300a")
	f.Expect(f.writes).To(BeZero())
}
