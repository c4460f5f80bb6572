package scaleup

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

const startTimeout = 20 * time.Minute

// waiting is a cluster in which an annotated Job holds quota in a pool, and its pod has no node.
type waiting struct {
	pool     infra.ElasticPool
	others   []infra.ElasticPool
	workload kueue.Workload
	pod      corev1.Pod
	api      client.Client
	clock    *clocktesting.FakeClock
}

func newWaiting(edit func(*waiting)) *waiting {
	w := &waiting{pool: fleet.ElasticPool("a", "mi300x", 2), clock: clocktesting.NewFakeClock(time.Unix(1000, 0))}
	w.workload = kueuetest.Workload("w", 1, 8).Admitted("kaiwo-elastic", "elastic-a").Build()
	w.workload.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: "train", Controller: new(true)}}
	w.workload.Spec.PodSets[0].Template.Annotations = map[string]string{keys.GPUChoice: "{}"}
	w.pod.ObjectMeta = metav1.ObjectMeta{
		Namespace: "team", Name: "p", CreationTimestamp: metav1.NewTime(w.clock.Now()),
		Labels: map[string]string{keys.KueuePodSet: "main"}, Annotations: map[string]string{kueue.WorkloadAnnotation: "w"},
	}
	edit(w)
	scheme := runtime.NewScheme()
	_ = (&runtime.SchemeBuilder{corev1.AddToScheme, kueue.AddToScheme, infra.AddToScheme}).AddToScheme(scheme)
	w.api = fake.NewClientBuilder().WithScheme(scheme).WithObjects(&w.pool, &w.workload, &w.pod).WithStatusSubresource(&w.pool).Build()
	return w
}

// lookAfter has a new Watcher, as after a restart, look twice once some time has passed.
func (w *waiting) lookAfter(t *testing.T, passed time.Duration) {
	t.Helper()
	g := NewWithT(t)
	w.clock.Step(passed)
	watcher := &Watcher{Client: w.api, Clock: w.clock, Recorder: &events.FakeRecorder{}}
	watcher.Snapshot = func(context.Context) (*inventory.Snapshot, error) {
		return inventory.NewSnapshot(settings.Default(), offline.Elastic(append(w.others, w.pool))), nil
	}
	for range 2 {
		g.Expect(watcher.look(t.Context())).To(Succeed())
		w.pool, w.workload = infra.ElasticPool{}, kueue.Workload{}
		g.Expect(w.api.Get(t.Context(), client.ObjectKey{Name: "a"}, &w.pool)).To(Succeed())
		g.Expect(w.api.Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "w"}, &w.workload)).To(Succeed())
	}
}

func TestAPoolThatDeliversNoNodeIsPassedOverAndItsWorkRequeued(t *testing.T) {
	g, w := NewWithT(t), newWaiting(func(*waiting) {})
	w.lookAfter(t, startTimeout-time.Second)
	g.Expect(w.pool.Status.PassedOverUntil).To(BeNil())
	g.Expect(w.workload.Spec.Active).To(BeNil())

	w.lookAfter(t, time.Second)
	g.Expect(w.pool.Status.PassedOverUntil.Time).To(BeTemporally("==", w.clock.Now().Add(startTimeout)))
	w.lookAfter(t, time.Second)
	g.Expect(w.workload.Spec.Active).To(HaveValue(BeFalse()), "it must stay inactive until Kueue has taken its quota")

	w.workload.Status = kueue.WorkloadStatus{}
	g.Expect(w.api.Update(t.Context(), &w.workload)).To(Succeed())
	w.lookAfter(t, time.Second)
	g.Expect(w.workload).To(And(HaveField("Spec.Active", HaveValue(BeTrue())), HaveField("Annotations", BeEmpty())))

	w.lookAfter(t, startTimeout)
	g.Expect(w.pool.Status.PassedOverUntil).To(BeNil())
}

func TestAPodWithDemandsOfItsOwnShutsThePoolForNobodyElse(t *testing.T) {
	g, w := NewWithT(t), newWaiting(func(w *waiting) {
		w.workload.Spec.PodSets[0].Template.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "nowhere"}
	})
	w.lookAfter(t, startTimeout)
	g.Expect(w.pool.Status.PassedOverUntil).To(BeNil())
	g.Expect(w.workload.Spec.Active).To(HaveValue(BeFalse()))
}

func TestEachTimeoutExtendsAPassOver(t *testing.T) {
	w := newWaiting(func(w *waiting) {
		w.pool.Status.PassedOverUntil = new(metav1.NewTime(w.clock.Now().Add(startTimeout + time.Second)))
	})
	w.lookAfter(t, startTimeout)
	NewWithT(t).Expect(w.pool.Status.PassedOverUntil.Time).To(BeTemporally("==", w.clock.Now().Add(startTimeout)))
}

func TestAPoolIsPassedOverUntilWorkHasTriedTheOthers(t *testing.T) {
	w := newWaiting(func(w *waiting) {
		for _, name := range []string{"b", "c", "d"} {
			w.others = append(w.others, fleet.ElasticPool(name, "mi300x", 1))
		}
	})
	w.lookAfter(t, startTimeout)
	NewWithT(t).Expect(w.pool.Status.PassedOverUntil.Time).To(BeTemporally("==", w.clock.Now().Add(3*startTimeout)))
}

func TestOnlyAnnotatedWorkThatLosesNothingIsRequeued(t *testing.T) {
	for name, c := range map[string]struct {
		edit       func(*waiting)
		passedOver bool
	}{
		"work that has its node":   {func(w *waiting) { w.pod.Spec.NodeName = "n" }, false},
		"work that did not opt in": {func(w *waiting) { w.workload.Spec.PodSets[0].Template.Annotations = nil }, true},
		"a KaiwoJob": {
			func(w *waiting) { w.workload.Spec.PodSets[0].Template.Labels = map[string]string{keys.RunID: "1"} }, true,
		},
		"a pod by itself": {func(w *waiting) { w.workload.OwnerReferences[0].Kind = "Pod" }, true},
	} {
		g, w := NewWithT(t), newWaiting(c.edit)
		w.lookAfter(t, startTimeout)
		g.Expect(w.workload.Spec.Active).To(BeNil(), name)
		g.Expect(w.pool.Status.PassedOverUntil != nil).To(Equal(c.passedOver), name)
	}
}
