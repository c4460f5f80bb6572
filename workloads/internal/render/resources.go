package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// withoutGPUs is what a workload container requests by default if it has no GPUs. With GPUs, the solver works that out.
var withoutGPUs = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("16Gi")}

// burstable are the resources whose request may be below their limit.
var burstable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// fillResources adds what a container lacks, key by key, and never leaves a limit below a request.
func fillResources(container *corev1.Container, given corev1.ResourceRequirements, isWorkload bool) {
	own := container.Resources.DeepCopy()
	wanted := func(name corev1.ResourceName, have, other corev1.ResourceList) bool {
		_, isGPU := inspect.VendorOf(name)
		return !has(have, name) && (isWorkload || !isGPU) && (!has(other, name) || slices.Contains(burstable, name))
	}
	for name, request := range given.Requests {
		if limit, limited := own.Limits[name]; wanted(name, own.Requests, own.Limits) && (!limited || request.Cmp(limit) <= 0) {
			set(&container.Resources.Requests, name, request)
		}
	}
	for name, limit := range given.Limits {
		if request := own.Requests[name]; request.Cmp(limit) > 0 {
			limit = request
		}
		if wanted(name, own.Limits, own.Requests) {
			set(&container.Resources.Limits, name, limit)
		}
	}
}

// unstatedResources lists those of CPU and memory that get a default.
// A limit counts as stated, since it stands in for the request.
func unstatedResources(pod *corev1.PodSpec, container *corev1.Container) []corev1.ResourceName {
	whole := ptr.Deref(pod.Resources, corev1.ResourceRequirements{})
	return slices.DeleteFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		return has(container.Resources.Requests, name) || has(container.Resources.Limits, name) ||
			has(whole.Requests, name) || has(whole.Limits, name)
	})
}

// applyDefaults requests the CPU and memory that a container leaves unstated. It also limits the memory, which a neighbour could not
// win back, and leaves idle CPU free to use.
func applyDefaults(pod *corev1.PodSpec, container *corev1.Container, defaults corev1.ResourceList) {
	for _, name := range unstatedResources(pod, container) {
		if quantity, found := defaults[name]; found {
			set(&container.Resources.Requests, name, quantity)
			if name == corev1.ResourceMemory {
				set(&container.Resources.Limits, name, quantity)
			}
		}
	}
}

func has(list corev1.ResourceList, name corev1.ResourceName) bool {
	_, found := list[name]
	return found
}

func set(list *corev1.ResourceList, name corev1.ResourceName, quantity resource.Quantity) {
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = quantity.DeepCopy()
}
