package claims

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/kueuetest"
)

var template = types.NamespacedName{Namespace: "team", Name: inspect.TemplateName("gpu.amd.com", 2)}

// claiming is a Workload whose pods name the template.
var claiming = kueuetest.Workload("train", 1, 0).With(func(w *kueue.Workload) {
	w.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "train"}}
	w.Spec.PodSets[0].Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: &template.Name}}
})

// fixture is a Keeper on a fake API server and a fake clock.
type fixture struct {
	*WithT
	*Keeper

	t      *testing.T
	time   *clocktesting.FakeClock
	events *events.FakeRecorder
}

func newFixture(t *testing.T, objects ...client.Object) fixture {
	t.Helper()
	f := fixture{WithT: NewWithT(t), t: t, time: clocktesting.NewFakeClock(time.Now()), events: events.NewFakeRecorder(10)}
	scheme := runtime.NewScheme()
	f.Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	f.Expect(kueue.AddToScheme(scheme)).To(Succeed())
	api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&kueue.Workload{}).
		WithIndex(&corev1.Pod{}, byTemplate, templatesOf).WithIndex(&kueue.Workload{}, byTemplate, templatesOf).
		WithIndex(&kueue.Workload{}, byMissedTemplate, missedTemplates).Build()
	f.Keeper = &Keeper{client: api, recorder: f.events, clock: f.time, unusedSince: map[types.NamespacedName]time.Time{}}
	return f
}

// pass reconciles the template, and says whether it exists afterwards.
func (f fixture) pass() bool {
	_, err := f.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: template})
	f.Expect(err).NotTo(HaveOccurred())
	return f.client.Get(f.t.Context(), template, &resourcev1.ResourceClaimTemplate{}) == nil
}

func TestATemplateOutlivesItsLastUserByTheGracePeriod(t *testing.T) {
	workload := new(claiming.Build())
	f := newFixture(t, workload)
	f.Expect(f.pass()).To(BeTrue())
	f.time.Step(time.Hour)
	f.Expect(f.client.Delete(t.Context(), workload)).To(Succeed())
	f.Expect(f.pass()).To(BeTrue())

	// A child that is about to be submitted starts the period afresh.
	f.time.Step(unusedGracePeriod - time.Second)
	f.Expect(f.Prepare(t.Context(), template.Namespace, []*corev1.PodSpec{&workload.Spec.PodSets[0].Template.Spec})).To(Succeed())
	f.time.Step(time.Second)
	f.Expect(f.pass()).To(BeTrue())

	f.time.Step(unusedGracePeriod)
	f.Expect(f.pass()).To(BeFalse())
}

func TestSomebodyElsesTemplateIsNeverDeleted(t *testing.T) {
	f := newFixture(t, &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: template.Namespace, Name: template.Name}})
	f.pass()
	f.time.Step(time.Hour)
	f.Expect(f.pass()).To(BeTrue())
}

func TestAWorkloadThatCameBeforeItsTemplateIsChangedOnlyIfAllowed(t *testing.T) {
	for _, allowed := range []bool{true, false} {
		workload := new(claiming.TurnedAway(kueuetest.NoRoom).Condition(metav1.Condition{
			Type: kueue.WorkloadRequeued, Status: metav1.ConditionFalse, Reason: "Inadmissible",
			Message: `"` + template.Name + `" not found`,
		}).Build())
		f := newFixture(t, workload, newTemplate(template.Namespace, "gpu.amd.com", 2))
		f.mayPatchWorkloads = allowed
		f.pass()
		f.Expect(f.client.Get(t.Context(), client.ObjectKeyFromObject(workload), workload)).To(Succeed())
		f.Expect(meta.IsStatusConditionFalse(workload.Status.Conditions, kueue.WorkloadRequeued)).To(Equal(!allowed))
		warned := len(f.events.Events) > 0
		f.Expect(warned).To(Equal(!allowed), "a warning goes to the owner of one that is left blocked")
	}
}
