package controller

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

func TestAJobPreemptsAmongAllItsVendors(t *testing.T) {
	f := newFixture(t, fleet.MI300X("amd"), fleet.H100("nvidia"))
	f.run("amd", "amd", "gpus: 8")
	f.run("nvidia", "nvidia", "gpus: 8, gpuVendor: nvidia")
	edit(f, "nvidia", &kueue.Workload{}, func(w *kueue.Workload) { w.Spec.Priority = new(int32(-1)) })
	f.submit("job", "images: {amd: for-amd, nvidia: for-nvidia}, gpuResources: {totalVram: 190Gi}")
	f.Expect(f.childOf("job").Spec.Template.Spec.Containers[0].Image).To(Equal("for-nvidia"), "although AMD's would waste less")
}

func TestAServiceKeepsItsVendorWhileThatHasAnImage(t *testing.T) {
	f := newFixture(t, fleet.MI300X("amd"), fleet.H100("nvidia"))
	f.must(f.api.Create(f.ctx, &kaiwo.KaiwoService{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}))
	// AMD's GPUs waste less, so any fresh solution takes them.
	for _, step := range []struct {
		images, image string
		vendor        kaiwo.Vendor
	}{
		{"images: {nvidia: one}", "one", kaiwo.NVIDIA},
		{"images: {nvidia: two, amd: three}", "two", kaiwo.NVIDIA},
		{"images: {amd: three}", "three", kaiwo.AMD},
		{"images: {nvidia: four}", "four", kaiwo.NVIDIA},
		{"image: five", "five", kaiwo.AMD},
	} {
		edit(f, "web", &kaiwo.KaiwoService{}, func(service *kaiwo.KaiwoService) {
			service.Spec = kaiwo.KaiwoServiceSpec{}
			f.must(yaml.UnmarshalStrict([]byte("{gpuResources: {totalVram: 190Gi}, "+step.images+"}"), &service.Spec))
		})
		_, err := f.Reconcile(f.ctx, key{jobKey("web").NamespacedName, parent.Service})
		f.must(err)
		f.Expect(get(f, "web", &appsv1.Deployment{}).Spec.Template.Spec.Containers[0].Image).To(Equal(step.image))
		f.Expect(get(f, "web", &kaiwo.KaiwoService{}).Status.GPU.Vendor).To(Equal(step.vendor), step.images)
	}
}
