package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	. "github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// runJob puts a Job's pod with a GPU on a node.
func (f *fixture) runJob(name string, node *corev1.Node) *corev1.Pod {
	pod := NewPod(name, node, "Job", fleet.GPU)
	f.Create(pod)
	return pod
}

// admit gives a Workload quota in the flavor of some nodes. If booked is set, Kueue has also picked those nodes.
func (f *fixture) admit(workload *kueue.Workload, booked bool, nodes ...*corev1.Node) {
	flavor := kueue.ResourceFlavorReference(f.Get(nodes[0]).GetLabels()[keys.NodePool])
	assignment := kueue.PodSetAssignment{
		Flavors:       map[corev1.ResourceName]kueue.ResourceFlavorReference{fleet.GPU: flavor},
		ResourceUsage: corev1.ResourceList{fleet.GPU: resource.MustParse("1")},
	}
	if booked {
		assignment.TopologyAssignment = &kueue.TopologyAssignment{Levels: []string{corev1.LabelHostname}}
		for _, node := range nodes {
			assignment.TopologyAssignment.Slices = append(assignment.TopologyAssignment.Slices, kueue.TopologyAssignmentSlice{
				DomainCount: 1, ValuesPerLevel: []kueue.TopologyAssignmentSliceLevelValues{{Universal: &node.Name}},
			})
		}
	}
	f.Edit(workload, func() {
		workload.Status.Admission = &kueue.Admission{ClusterQueue: "kaiwo", PodSetAssignments: []kueue.PodSetAssignment{assignment}}
		workload.Status.Conditions = []metav1.Condition{{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionTrue}}
	})
}

func TestTheNodeThatIsLikelyToEmptyFirstIsKeptFreeAndThenChanged(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.runJob("old", f.nodes[0])
		f.Wait(time.Hour)
		young := f.runJob("young", f.nodes[1])
		f.submit("small", 1, 1, true)
		f.start()
		f.Restart()
		f.Wait(time.Hour)
		f.Expect(f.decisions()).To(ConsistOf("gpu-1>split:"))
		f.Expect(f.policy).To(HaveReason("Emptying", "keeps new work off gpu-1"))
		f.Expect(f.NodePartitioning(f.nodes[1])).To(And(BePhase(infra.NodeDraining), HaveReason("Emptying", "to end by itself")))
		f.Expect(f.Get(f.nodes[1])).To(BeHeld())
		f.Expect(f.Pods()).To(ConsistOf("old", "young"))
		f.Expect(f.Quota(f.nodes[1].Labels[keys.NodePool], fleet.GPU)).To(BeEquivalentTo(16), "its work still holds quota")

		f.Edit(young, func() { young.Status.Phase = corev1.PodSucceeded })
		f.Settle()
		f.Expect(f.decisions()).To(ConsistOf("gpu-1>split:Succeeded"))
		f.Expect(f.Get(f.nodes[1])).To(And(Serve(fleet.GPU, 64), HaveField("Annotations", Not(HaveKey(keys.Emptying)))))
		f.Expect(f.MostOutOfService()).To(Equal(1))
	})
}

func TestTheEndOfAWorkloadLetsItsNodeBeChanged(t *testing.T) {
	RunEach(t, map[string]func(*fixture, queuedJob){
		"after its pod has succeeded": func(f *fixture, j queuedJob) { f.Edit(j.pod, func() { j.pod.Status.Phase = corev1.PodSucceeded }) },
		"after its pod has failed":    func(f *fixture, j queuedJob) { f.Edit(j.pod, func() { j.pod.Status.Phase = corev1.PodFailed }) },
		"after its Job was deleted":   func(f *fixture, j queuedJob) { f.Delete(j.job, j.pod) },
	}, func(c *Cluster, end func(*fixture, queuedJob)) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"), c.AddAMDNode(fleet.MI300X("gpu")))
		work := f.runQueued("work", f.nodes[0], 1, batchv1.JobSpec{})
		// The garbage collector is slow to remove it.
		f.Edit(work.workload, func() { work.workload.Finalizers = []string{kueue.ResourceInUseFinalizerName} })
		f.submit("small", 1, 1, true)
		f.start()
		end(f, work)
		f.Settle()
		f.Expect(f.decisions()).To(ConsistOf("gpu>split:"))
		f.Edit(work.workload, func() { work.workload.Status.Conditions[0].Type = kueue.WorkloadFinished })
		f.Settle()
		f.Expect(f.decisions()).To(ConsistOf("gpu>split:Succeeded"))
	})
}

func TestAnEmptyingNodeIsGivenBack(t *testing.T) {
	edit := func(change func(*infra.PolicySpec)) func(*fixture, *kueue.Workload) {
		return func(f *fixture, _ *kueue.Workload) { f.Edit(f.policy, func() { change(&f.policy.Spec) }) }
	}
	RunEach(t, map[string]func(*fixture, *kueue.Workload){
		"when the demand goes":         func(f *fixture, small *kueue.Workload) { f.Delete(small) },
		"when its time is up":          func(f *fixture, _ *kueue.Workload) { f.Wait(4 * time.Hour) },
		"when emptying is turned off":  edit(func(spec *infra.PolicySpec) { spec.EmptyFor = "0s" }),
		"when the policy only advises": edit(func(spec *infra.PolicySpec) { spec.RecommendOnly = true }),
		"when emptyFor is lowered":     edit(func(spec *infra.PolicySpec) { spec.EmptyFor = "30s" }),
		"when the policy is broken":    edit(func(spec *infra.PolicySpec) { spec.Profiles[0].ProfileRef.Name = "missing" }),
	}, func(c *Cluster, cause func(*fixture, *kueue.Workload)) {
		node := c.AddAMDNode(fleet.MI300X("gpu"))
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"))
		f.runJob("work", node)
		small := f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.Get(node)).To(BeHeld())
		cause(f, small)
		f.Wait(time.Minute)
		f.Expect(f.decisions()).To(ConsistOf("gpu>split:Withdrawn"))
		f.Expect(f.Get(node)).To(And(Serve(fleet.GPU, 8), HaveField("Annotations", Not(HaveKey(keys.Emptying)))))
		f.Expect(f.Pods()).To(ConsistOf("work"))
	})
}

func TestAnEmptyingNodeMakesWayForOneThatFallsIdle(t *testing.T) {
	run(t, 2, func(f *fixture) {
		service := NewPod("service", f.nodes[1], "ReplicaSet", fleet.GPU)
		f.Create(service)
		f.runJob("work", f.nodes[0])
		f.submit("small", 1, 1, true)
		f.start()
		f.Delete(service)
		f.Wait(20 * time.Second)
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Withdrawn", "gpu-1>split:Succeeded"))
		f.Expect(f.MostOutOfService()).To(Equal(1), "maxParallel")
	})
}

func TestANodeThatMayNeverEmptyOrWhoseWorkWouldSufferIsNotCordoned(t *testing.T) {
	RunEach(t, map[string]func(*fixture){
		"with a service": func(f *fixture) { f.Create(NewPod("service", f.nodes[0], "ReplicaSet", fleet.GPU)) },
		"with a job that has run for longer than emptyFor": func(f *fixture) {
			f.runJob("long", f.nodes[0])
			f.Wait(5 * time.Hour)
		},
		"with a job that Kueue could evict from its other nodes": func(f *fixture) {
			f.admit(f.submit("gang", 2, 1, false), true, f.nodes[0], f.AddAMDNode(fleet.MI300X("other")))
		},
		"with a Job of two pods, of which one may be retried": func(f *fixture) {
			f.runQueued("pair", f.nodes[0], 1, batchv1.JobSpec{Parallelism: new(int32(2))})
		},
		"with a Job that has further completions to run": func(f *fixture) {
			f.runQueued("sweep", f.nodes[0], 1, batchv1.JobSpec{Completions: new(int32(10))})
		},
		"with a Job whose pod has yet to come": func(f *fixture) { f.Delete(f.runQueued("new", f.nodes[0], 1, batchv1.JobSpec{}).pod) },
		"with a Workload of an unknown kind":   func(f *fixture) { f.admit(f.submit("other", 1, 1, false), true, f.nodes[0]) },
	}, func(c *Cluster, occupy func(*fixture)) {
		f := newFixture(c, Named("default"), Named("cpx_nps4_all"), c.AddAMDNode(fleet.MI300X("gpu")))
		occupy(f)
		f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.decisions()).To(BeEmpty())
		f.Expect(f.policy).To(HaveReason("WaitingForIdleNodes", "No busy one is emptied"))
	})
}

func TestAReserveIsMadeBeforeAnythingWaits(t *testing.T) {
	run(t, 3, func(f *fixture) {
		f.policy.Spec.Profiles[1].MinFree = 65
		f.start()
		f.Wait(time.Minute)
		f.Expect(f.decisions()).To(HaveExactElements("gpu-0>split:Succeeded", "gpu-1>split:Succeeded"))
		f.Expect(f.policy.Status.Decisions).
			To(HaveEach(And(HaveField("Reason", "MinFree"), HaveField("Message", HaveSuffix("minFree, 65.")))))
	})
}

func TestAReserveThatCannotBeMadeIsNamed(t *testing.T) {
	run(t, 1, func(f *fixture) {
		f.policy.Spec.Profiles[1].MinFree = 8
		f.runJob("work", f.nodes[0])
		f.start()
		f.Expect(f.Get(f.policy)).To(HaveReason("WaitingForIdleNodes", "split has fewer free devices than its minFree, 8"))
	})
}

func TestAGangGetsNodesFromTwoPolicies(t *testing.T) {
	run(t, 2, func(f *fixture) {
		second := f.policy.DeepCopy()
		second.Name = "second"
		// Its profiles are in another order.
		second.Spec.Profiles[0], second.Spec.Profiles[1] = second.Spec.Profiles[1], second.Spec.Profiles[0]
		f.policy.Spec.Selector.MatchLabels = map[string]string{corev1.LabelHostname: "gpu-0"}
		f.submit("gang", 2, 64, true)
		f.start()
		f.Expect(f.decisions()).To(BeEmpty())
		f.Create(second)
		f.Settle()
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Succeeded"))
		f.Expect(f.Get(f.nodes[1])).To(Serve(fleet.GPU, 64))
	})
}

func TestANodeIsKeptForAnAdmittedWorkloadWhosePodsHaveYetToCome(t *testing.T) {
	run(t, 1, func(f *fixture) {
		admitted := f.submit("admitted", 1, 8, false)
		f.admit(admitted, false, f.nodes[0])
		f.submit("small", 1, 1, true)
		f.start()
		f.Expect(f.decisions()).To(BeEmpty())
		f.Delete(admitted)
		f.Settle()
		f.Expect(f.decisions()).To(ConsistOf("gpu-0>split:Succeeded"))
	})
}

func TestAQuietClusterCostsAPolicyAPassAMinute(t *testing.T) {
	run(t, 2, func(f *fixture) {
		f.start()
		before := f.SnapshotsRead()
		f.Wait(time.Hour)
		f.Expect(f.SnapshotsRead() - before).To(BeNumerically("<=", 120))
	})
}
