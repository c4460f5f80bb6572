package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

const twoHalves = "replicas: 2, gpuResources: {count: 4}, image: "

// editedInFullQueue has a service whose pods a and b fill the node, a job that waits, and then the first pod of an edit.
func editedInFullQueue(t *testing.T, spec string) *serviceFixture {
	t.Helper()
	f := runService(t, twoHalves+"one", "a", "b")
	f.submitToWait("job", "gpuResources: {count: 4}")
	f.editService(spec)
	f.addReplica("new", 2)
	return f
}

func TestNewPodsTakeOverFromOldOnesInTurn(t *testing.T) {
	f := editedInFullQueue(t, twoHalves+"two")
	f.Expect(f.deployment().Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue()).To(BeZero())
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Updating"))
	f.Expect(f.workload("new").Status.Admission).To(BeComparableTo(f.workload("a").Status.Admission))

	f.reconcile()
	f.Expect(f.podNames()).To(ConsistOf("a", "b", "new"), "no pod ends until Kueue counts the new one's quota")
	f.acknowledge("new")
	f.reconcile()
	f.Expect(f.podNames()).To(ConsistOf("b", "new"))
	f.Expect(f.holders()).To(ConsistOf("b", "new"))

	f.addReplica("second", 2)
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Updating"))
	f.Expect(f.holders()).To(ConsistOf("b", "new"), "the last old pod serves until a new one does")
	f.startReplica("new")
	f.reconcile()
	f.acknowledge("second")
	f.reconcile()
	f.Expect(f.holders()).To(ConsistOf("new", "second"))
}

func TestNoOldPodEndsWhereThereIsRoomBesideIt(t *testing.T) {
	f := runService(t, "gpuResources: {count: 4}, image: one", "a")
	f.editService("gpuResources: {count: 4}, image: two")
	f.addReplica("new", 2)
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Updating"))
	f.Expect(f.holders()).To(ConsistOf("a"))
	f.Expect(f.podNames()).To(ConsistOf("a", "new"))
}

func TestOldPodsRunOnIfNewOnesCannotTakeTheirPlace(t *testing.T) {
	changeNode := func(change func(*corev1.Node)) func(*serviceFixture) {
		return func(f *serviceFixture) {
			node := &f.cluster.Nodes[0]
			f.must(f.api.Get(f.ctx, client.ObjectKeyFromObject(node), node))
			change(node)
			f.must(f.api.Update(f.ctx, node))
		}
	}
	for name, c := range map[string]struct {
		spec   string
		change func(*serviceFixture)
		want   string
	}{
		"they need more memory": {spec: "two, resources: {requests: {memory: 300Gi}}", want: "they need more"},
		"the strategy is the user's": {
			spec: "two, deployment: {spec: {strategy: {rollingUpdate: {maxUnavailable: 0}}}}", want: "the strategy in spec.deployment",
		},
		"the node is cordoned": {spec: "two", want: "other nodes", change: changeNode(func(n *corev1.Node) {
			n.Spec.Unschedulable = true
		})},
		"the node has a new taint": {spec: "two", want: "other nodes", change: changeNode(func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: "repair", Effect: corev1.TaintEffectNoSchedule}}
		})},
		"the queue is stopped": {spec: "two", want: "Kueue does not take", change: func(f *serviceFixture) {
			f.cluster.Queues[0].Spec.StopPolicy = new(kueue.Hold)
			f.clock.Step(passedOverPatience)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := editedInFullQueue(t, twoHalves+c.spec)
			if c.change != nil {
				c.change(f)
			}
			f.Expect(f.reconcile()).To(And(HavePrefix("RUNNING EditWaiting: The old pods keep running"), ContainSubstring(c.want)))
			writes := f.writes
			f.reconcile()
			f.Expect(f.writes).To(Equal(writes))
			f.Expect(f.holders()).To(ConsistOf("a", "b"))
			f.Expect(f.podNames()).To(ConsistOf("a", "b", "new"))
		})
	}
}

func TestOneOldPodEndsForALargerOneThatIsNextInLine(t *testing.T) {
	f := editedInFullQueue(t, twoHalves+"two, resources: {requests: {memory: 300Gi}}")
	f.dropWorkload("job")
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING Updating"))
	f.reconcile()
	f.Expect(f.podNames()).To(ConsistOf("b", "new"))
	f.Expect(f.workload("new").Status.Admission).To(BeNil(), "only Kueue grants more")
}

func TestAnOldPodThatMakesRoomIsNotReplacedUntilTheNewOneHasHadItsChance(t *testing.T) {
	for _, serves := range []bool{true, false} {
		f := editedInFullQueue(t, twoHalves+"two, resources: {requests: {memory: 300Gi}}")
		oldReplicas := func() *int32 { return get(f.fixture, "serve-1", &appsv1.ReplicaSet{}).Spec.Replicas }
		f.dropWorkload("job")
		f.reconcile()
		f.Expect(oldReplicas()).To(HaveValue(BeEquivalentTo(1)))
		f.dropWorkload("a")
		f.admitReplica("new")
		edit(f.fixture, "serve", &appsv1.Deployment{}, func(d *appsv1.Deployment) { d.Status.AvailableReplicas = 1 })
		f.clock.Step(corev1.DefaultTerminationGracePeriodSeconds * time.Second)
		f.reconcileAgain()
		f.Expect(oldReplicas()).To(HaveValue(BeEquivalentTo(1)))

		want := 2
		if serves {
			f.startReplica("new")
			want = 1
		}
		f.clock.Step(passedOverPatience)
		f.reconcileAgain()
		f.Expect(oldReplicas()).To(HaveValue(BeEquivalentTo(want)))
	}
}

func TestANewPodTakesOverFromOneThatTheUsersStrategyHasEnded(t *testing.T) {
	f := editedInFullQueue(t, twoHalves+"two, deployment: {spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}}")
	f.Expect(f.deployment().Spec.Strategy.RollingUpdate.MaxUnavailable.IntValue()).To(Equal(1))
	edit(f.fixture, "b", &corev1.Pod{}, func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/slow"} })
	f.dropPod("b")
	f.reconcile()
	f.acknowledge("new")
	f.reconcile()
	f.Expect(f.holders()).To(ConsistOf("a", "new"))
}

func TestAServiceWhoseVolumeTakesOneNodeDoesNotSurge(t *testing.T) {
	f := runService(t, oneGPU+"one, storage: {storageEnabled: true, accessMode: ReadWriteOnce, data: {storageSize: 1Gi}}", "a")
	f.Expect(f.deployment().Spec.Strategy.RollingUpdate.MaxSurge.String()).To(Equal("0"))
}

func TestAnOldPodGetsItsGPUsBackFromANewOneThatCannotStart(t *testing.T) {
	f := editedInFullQueue(t, twoHalves+"typo")
	f.reconcile()
	f.acknowledge("new")
	f.reconcile()
	f.addReplica("a-again", 1)
	edit(f.fixture, "new", &corev1.Pod{}, func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Status.Phase = "gpu", corev1.PodPending
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "workload", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}},
		}
	})
	f.Expect(f.reconcile()).To(HavePrefix("RUNNING PodsNotStarting"))
	f.clock.Step(stuckPatience)
	f.reconcileAgain()
	f.acknowledge("a-again")
	f.reconcile()
	f.addReplica("new-again", 2)
	f.reconcile()
	f.startReplica("a-again")
	f.Expect(f.reconcile()).To(And(HavePrefix("RUNNING EditWaiting"), ContainSubstring("failed to start")))
	f.Expect(f.holders()).To(ConsistOf("a-again", "b"))

	f.editService(twoHalves + "two")
	f.addReplica("corrected", 3)
	f.reconcile()
	f.Expect(f.holders()).To(ContainElement("corrected"))
}

func TestOnlyWhatKueueHasGrantedIsInherited(t *testing.T) {
	pods := func(count, gpus int32) kueuetest.Builder {
		return kueuetest.Workload("w", count, gpus).Request("cpu", "1500m")
	}
	old := pods(3, 4).Admitted("kaiwo", "big", "one", "two", "three")
	evicted := metav1.Condition{Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue}
	checked := func(w *kueue.Workload) { w.Status.AdmissionChecks = []kueue.AdmissionCheckState{{Name: "budget"}} }
	inOneRack := func(w *kueue.Workload) {
		w.Spec.PodSets[0].TopologyRequest = &kueue.PodSetTopologyRequest{Required: new("rack")}
	}
	for name, c := range map[string][2]kueuetest.Builder{
		"more pods":          {old, pods(4, 1)},
		"more GPUs in a pod": {old, pods(1, 8)},
		"another resource":   {old, pods(3, 4).Request("memory", "1Gi")},
		"a dropped request":  {old, kueuetest.Workload("w", 3, 4)},
		"another queue":      {old, pods(3, 4).In(namespace, "other")},
		"another topology":   {old, pods(3, 4).With(inOneRack)},
		"an eviction":        {old.Condition(evicted), pods(3, 4)},
		"an admission check": {old.With(checked), pods(3, 4)},
	} {
		NewWithT(t).Expect(inheritedAdmission(new(c[0].Build()), new(c[1].Build()))).To(BeNil(), name)
	}

	g := NewWithT(t)
	got := inheritedAdmission(new(old.Build()), new(pods(2, 1).Build())).PodSetAssignments[0]
	g.Expect(got.Count).To(HaveValue(BeEquivalentTo(2)))
	g.Expect(got.ResourceUsage.Cpu().MilliValue()).To(BeEquivalentTo(3000))
	g.Expect(new(got.ResourceUsage[fleet.GPU]).Value()).To(BeEquivalentTo(2))
	g.Expect(got.TopologyAssignment.Slices).To(ConsistOf(And(
		HaveField("DomainCount", int32(2)), HaveField("PodCounts.Individual", []int32{1, 1}),
		HaveField("ValuesPerLevel", ConsistOf(HaveField("Individual.Roots", []string{"one", "two"}))))))
}
