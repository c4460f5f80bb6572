package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// queuedJob is a Job that Kueue has admitted, with its first pod.
type queuedJob struct {
	job      *batchv1.Job
	workload *kueue.Workload
	pod      *corev1.Pod
}

// runQueued puts such a Job on a node. Each of its pods has so many devices.
func (f *fixture) runQueued(name string, node *corev1.Node, devices int64, spec batchv1.JobSpec) queuedJob {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}, Spec: spec}
	f.Create(job)
	f.Get(job)
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	pods := ptr.Deref(spec.Parallelism, 1)
	pod := NewPod(name, node, "", fleet.GPU)
	pod.OwnerReferences, pod.Annotations = owners, map[string]string{kueue.WorkloadAnnotation: name}
	f.Create(pod)
	workload := f.submit(name, pods, devices, false)
	f.Edit(workload, func() { workload.OwnerReferences = owners })
	f.admit(workload, true, node)
	f.Edit(workload, func() {
		assignment := &workload.Status.Admission.PodSetAssignments[0]
		assignment.ResourceUsage[fleet.GPU] = *resource.NewQuantity(int64(pods)*devices, resource.DecimalSI)
		assignment.TopologyAssignment.Slices[0].PodCounts.Universal = &pods
	})
	return queuedJob{job, workload, pod}
}

// startEmptying has the policy empty a node for work that needs partitions.
func (f *fixture) startEmptying(node *corev1.Node) {
	f.submit("small", 1, 1, true)
	f.start()
	f.Expect(f.decisions()).To(ConsistOf(node.Name + ">split:"))
	f.Expect(f.Get(node)).To(BeHeld())
}

func TestANodeWithASweepIsPassedOverForOneWithout(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.runQueued("single", f.nodes[1], 1, batchv1.JobSpec{Completions: new(int32(1))})
		f.Wait(time.Hour)
		f.runQueued("sweep", f.nodes[0], 1, batchv1.JobSpec{Completions: new(int32(10))})
		f.startEmptying(f.nodes[1])
	})
}

func TestAnEmptyingNodeIsGivenBackAtOnce(t *testing.T) {
	RunEach(t, map[string]func(*fixture, queuedJob){
		"if a sweep was admitted just before the cordon": func(f *fixture, _ queuedJob) {
			f.runQueued("sweep", f.nodes[0], 1, batchv1.JobSpec{Completions: new(int32(10))})
		},
		"if a Job has lost its pod": func(f *fixture, work queuedJob) { f.Delete(work.pod) },
		"if it is no longer ready": func(f *fixture, _ queuedJob) {
			f.Edit(f.nodes[0], func() { f.nodes[0].Status.Conditions = fleet.MI300X("gpu").NotReady().Node().Status.Conditions })
		},
	}, func(c *Cluster, cause func(*fixture, queuedJob)) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"), c.AddAMDNode(fleet.MI300X("gpu")))
		work := f.runQueued("work", f.nodes[0], 1, batchv1.JobSpec{})
		f.startEmptying(f.nodes[0])
		cause(f, work)
		f.Wait(time.Second)
		f.Expect(f.Get(f.nodes[0])).To(HaveField("Spec.Unschedulable", false))
		f.Wait(time.Minute)
		f.Expect(f.decisions()).To(ConsistOf("gpu>split:Withdrawn"))
	})
}

func TestAnEmptyingNodeGetsItsProfileAsItWasLastEdited(t *testing.T) {
	run(t, 1, func(f *fixture) {
		work := f.runJob("work", f.nodes[0])
		f.startEmptying(f.nodes[0])
		split := NewProfile("split", Named("cpx_nps4_all"))
		f.Edit(split, func() { split.Spec = AMDLayout("DPX", "NPS1") })
		f.Settle()
		f.Delete(work)
		f.Wait(time.Minute)
		f.Expect(f.Get(f.nodes[0])).To(Serve(fleet.GPU, 16))
	})
}

func TestAnEmptyingNodeAndWorkThatMayPreempt(t *testing.T) {
	type testCase struct {
		queue    string
		priority int32
		pods     int32
		devices  int64
		want     string
	}
	const givenBack, kept = "gpu-1>split:Withdrawn", "gpu-1>split:"
	RunEach(t, map[string]testCase{
		"a team that would reclaim its GPUs gets it":      {"team", 0, 1, 8, givenBack},
		"and so does one whose GPUs are free there":       {"team", 0, 1, 7, givenBack},
		"but not one that asks for more than it is due":   {"team", 0, 2, 8, kept},
		"work of a higher priority gets it":               {"kaiwo", 1, 1, 8, givenBack},
		"but not work of the same priority":               {"kaiwo", 0, 1, 8, kept},
		"nor a gang that would not fit if it did preempt": {"kaiwo", 1, 4, 8, kept},
	}, func(c *Cluster, tc testCase) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"))
		f.nodes = []*corev1.Node{c.AddAMDNode(fleet.MI300X("gpu-0")), c.AddAMDNode(fleet.MI300X("gpu-1"))}
		f.Create(&kueue.ClusterQueue{
			ObjectMeta: metav1.ObjectMeta{Name: "team", Annotations: map[string]string{keys.QuotaGPUs: "mi300x: 8"}},
			Spec: kueue.ClusterQueueSpec{
				CohortName: "kaiwo", NamespaceSelector: &metav1.LabelSelector{},
				Preemption: &kueue.ClusterQueuePreemption{ReclaimWithinCohort: kueue.PreemptionPolicyAny},
			},
		})
		f.runQueued("first", f.nodes[0], 4, batchv1.JobSpec{Parallelism: new(int32(2))})
		f.runQueued("last", f.nodes[1], 1, batchv1.JobSpec{})
		small := f.submit("small", 1, 1, true)
		f.Edit(small, func() { small.Spec.Priority = new(int32(2)) })
		f.start()
		f.Expect(f.decisions()).To(ConsistOf(kept))
		large := f.submit("large", tc.pods, tc.devices, false)
		f.Edit(large, func() { large.Spec.QueueName, large.Spec.Priority = kueue.LocalQueueName(tc.queue), &tc.priority })
		f.Wait(time.Minute)
		f.Expect(f.decisions()).To(ConsistOf(tc.want))
	})
}

func TestAGangKeepsItsChangeWhenAJobLandsOnItsOtherNode(t *testing.T) {
	RunEach(t, map[string]bool{"a job will end": true, "but a service will not": false}, func(c *Cluster, ends bool) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"))
		f.nodes = []*corev1.Node{c.AddAMDNode(fleet.MI300X("gpu-0")), c.AddAMDNode(fleet.MI300X("gpu-1"))}
		work := f.runJob("work", f.nodes[1])
		f.submit("gang", 2, 64, true)
		f.start()
		f.Settle()
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Succeeded", "gpu-1>split:"))
		want := "gpu-1>split:Withdrawn"
		if ends {
			want = "gpu-1>split:Succeeded"
			f.runQueued("intruder", f.nodes[0], 1, batchv1.JobSpec{})
		} else {
			f.Create(NewPod("service", f.nodes[0], "ReplicaSet", fleet.GPU))
		}
		f.Wait(time.Minute)
		f.Delete(work)
		f.Settle()
		f.submit("later", 1, 8, false)
		f.Wait(time.Minute)
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Succeeded", want))
	})
}
