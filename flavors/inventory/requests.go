package inventory

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Requests sums what a pod or a template asks for, as GPUs and as everything else.
func Requests(spec *corev1.PodSpec) (devices, host corev1.ResourceList) {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers:     withDefaultRequests(spec.Containers),
		InitContainers: withDefaultRequests(spec.InitContainers),
		Overhead:       spec.Overhead,
		Resources:      spec.Resources,
	}}
	host = resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
	for name, quantity := range host {
		if _, isGPU := inspect.VendorOf(name); !isGPU {
			continue
		}
		delete(host, name)
		if quantity.Sign() > 0 {
			if devices == nil {
				devices = corev1.ResourceList{}
			}
			devices[name] = quantity
		}
	}
	for _, claim := range spec.ResourceClaims {
		if name, count := Claimed(claim); count > 0 {
			if devices == nil {
				devices = corev1.ResourceList{}
			}
			devices[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	return devices, host
}

// Claimed reads a pod's claim from one of our templates. The count is zero for any other.
func Claimed(claim corev1.PodResourceClaim) (name corev1.ResourceName, count int64) {
	class, count := inspect.ParseTemplateName(ptr.Deref(claim.ResourceClaimTemplateName, ""))
	return inspect.QuotaName(class), count
}

// withDefaultRequests lets a limit stand in for a missing request. The API server does so for pods, but not for templates.
func withDefaultRequests(containers []corev1.Container) []corev1.Container {
	defaulted := make([]corev1.Container, len(containers))
	for i := range containers {
		requests := corev1.ResourceList{}
		maps.Copy(requests, containers[i].Resources.Limits)
		maps.Copy(requests, containers[i].Resources.Requests)
		for name, quantity := range requests {
			// Adding up a quantity such as 1e999999999 would take minutes.
			if vram.AmountOf(name, quantity) == vram.Unlimited {
				requests[name] = *resource.NewQuantity(vram.Unlimited, resource.BinarySI)
			}
		}
		defaulted[i].Resources.Requests, defaulted[i].RestartPolicy = requests, containers[i].RestartPolicy
	}
	return defaulted
}
