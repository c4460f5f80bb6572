package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

const oneGPU = "gpuResources: {count: 1}, image: "

// editChild changes the Deployment's spec, and raises its generation as the API server would.
func (f *serviceFixture) editChild(change func(*appsv1.Deployment)) {
	f.THelper()
	deployment := f.deployment()
	change(deployment)
	deployment.Generation++
	f.must(f.api.Update(f.ctx, deployment))
}

func scaleToThree(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(3)) }

func TestOthersEditsOfAChildAreReverted(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*appsv1.Deployment)
		event  string
	}{
		"scale":   {scaleToThree, "kubectl scale kaiwoservice/serve"},
		"pause":   {func(d *appsv1.Deployment) { d.Spec.Paused = true }, "spec.paused back. Edit kaiwoservice/serve"},
		"image":   {func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "other" }, "spec.template.spec"},
		"removal": {func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Env = nil }, "spec.template.spec"},
	} {
		t.Run(name, func(t *testing.T) {
			f := runService(t, oneGPU+"one", "a")
			before := f.deployment().Spec
			f.editChild(c.change)
			f.reconcile()
			f.reconcile()
			f.Expect(f.deployment().Spec).To(BeComparableTo(before))
			f.Expect(f.takeEvents()).To(ContainElement(And(HavePrefix("Warning ChildReverted"), ContainSubstring(c.event))))
		})
	}
}

func TestARollbackIsReverted(t *testing.T) {
	f := runService(t, oneGPU+"one", "a")
	first := f.deployment()
	f.editService(oneGPU + "two")
	before := f.deployment().Spec
	f.editChild(func(d *appsv1.Deployment) { d.Annotations, d.Spec.Template = first.Annotations, first.Spec.Template })
	f.reconcile()
	f.Expect(f.deployment().Spec).To(BeComparableTo(before))
	f.Expect(f.takeEvents()).To(ContainElement(ContainSubstring("ChildReverted The Deployment was rolled back")))
}

func TestARestartAndWhatAControllerAddsAreKept(t *testing.T) {
	f := runService(t, oneGPU+"one", "a")
	f.editChild(func(d *appsv1.Deployment) {
		d.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = "now"
		d.Spec.Template.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, d.Spec.Template.Spec.Containers...)
	})
	before := f.deployment().Spec
	f.editChild(scaleToThree)
	f.reconcile()
	f.Expect(f.deployment().Spec).To(BeComparableTo(before))
}

func TestAnAutoscalersReplicasAreKept(t *testing.T) {
	f := runService(t, oneGPU+"one", "a")
	autoscaler := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "any"}}
	autoscaler.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "serve"}
	f.must(f.api.Create(f.ctx, autoscaler))
	f.editChild(scaleToThree)
	f.reconcile()
	f.editService(oneGPU + "two")
	f.Expect(*f.deployment().Spec.Replicas).To(BeEquivalentTo(3))
	f.editService(oneGPU + "two, replicas: 0")
	f.Expect(*f.deployment().Spec.Replicas).To(BeZero())
}

func TestRevertingStopsAgainstAControllerThatInsists(t *testing.T) {
	f := runService(t, oneGPU+"one", "a")
	var reverts int
	for range 3 * maxReverts {
		f.editChild(scaleToThree)
		if f.reconcileAgain(); *f.deployment().Spec.Replicas == 1 {
			reverts++
		}
	}
	f.Expect(reverts).To(Equal(maxReverts))
	f.Expect(f.takeEvents()).To(ContainElement(HavePrefix("Warning ChildContested")))
}

func TestAChildOfAnEarlierReleaseIsGuardedWithoutAWrite(t *testing.T) {
	f := runService(t, oneGPU+"one", "a")
	f.editChild(func(d *appsv1.Deployment) {
		delete(d.Labels, keys.AppliedHash)
		delete(d.Annotations, keys.AppliedSpec)
	})
	before := f.deployment()
	f.reconcile()
	f.Expect(f.deployment().ResourceVersion).To(Equal(before.ResourceVersion))
	f.editChild(scaleToThree)
	f.reconcileAgain()
	f.Expect(f.deployment().Spec).To(BeComparableTo(before.Spec))
}
