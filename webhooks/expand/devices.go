package expand

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// claimName is the name of Kaiwo's entry in a pod's resourceClaims.
const claimName = "kaiwo-gpus"

// addResourceRequest gives the container the chosen devices as a request and a limit of the device plugin's resource.
func addResourceRequest(container *corev1.Container, choice kaiwo.Choice) {
	for _, list := range []*corev1.ResourceList{&container.Resources.Requests, &container.Resources.Limits} {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[choice.Resource] = *resource.NewQuantity(int64(choice.Count), resource.DecimalSI)
	}
}

// addResourceClaim gives the container the chosen devices through DRA. The ResourceClaimTemplate that it names need not
// exist yet: the controller in the package claims makes it.
func addResourceClaim(spec *corev1.PodSpec, container *corev1.Container, choice kaiwo.Choice) {
	template := inspect.TemplateName(choice.DeviceClass, int64(choice.Count))
	spec.ResourceClaims = slices.Insert(spec.ResourceClaims, 0, corev1.PodResourceClaim{
		Name: claimName, ResourceClaimTemplateName: &template,
	})
	container.Resources.Claims = slices.Insert(container.Resources.Claims, 0, corev1.ResourceClaim{Name: claimName})
}

// RemoveDevices takes the GPUs from every container, so that a replica holds only what a choice gives it.
// A claim that the user wrote stays, since nothing in the pod says what it is for.
func RemoveDevices(spec *corev1.PodSpec) {
	removeClaims(spec)
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, list := range []corev1.ResourceList{container.Resources.Requests, container.Resources.Limits} {
			maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool { return isGPU(name) })
		}
	}
}

// removeClaims removes Kaiwo's resource claim from the pod and from all its containers.
func removeClaims(spec *corev1.PodSpec) {
	spec.ResourceClaims = slices.DeleteFunc(spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == claimName })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			claims := &containers[i].Resources.Claims
			*claims = slices.DeleteFunc(*claims, func(c corev1.ResourceClaim) bool { return c.Name == claimName })
		}
	}
}

// TolerateOwnDevices gives a pod that requests GPUs by their resource name the tolerations that a choice of those devices would bring.
func TolerateOwnDevices(spec *corev1.PodSpec) {
	devices, _ := podspec.Requests(spec)
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		vendor, _ := inspect.VendorOf(name)
		// A name that may also stand for partitions or shares asks for whole GPUs. Any other name settles the kind by itself.
		anyKind := name != inspect.ResourceOf(vendor) && !inspect.Ambiguous(name) && inspect.ClassOf(name) == ""
		spec.Tolerations = appendMissing(spec.Tolerations, podspec.TolerationsOfAnyEffect(vendor, kaiwo.Whole, anyKind), hasToleration)
	}
}

// OwnVendor returns the vendor of the GPUs that a pod requests, or "" if it requests none, or those of several vendors.
func OwnVendor(spec *corev1.PodSpec) kaiwo.Vendor {
	devices, _ := podspec.Requests(spec)
	var only kaiwo.Vendor
	for name := range devices {
		vendor, _ := inspect.VendorOf(name)
		if only != "" && vendor != only {
			return ""
		}
		only = vendor
	}
	return only
}

func isGPU(name corev1.ResourceName) bool {
	_, known := inspect.VendorOf(name)
	return known
}
