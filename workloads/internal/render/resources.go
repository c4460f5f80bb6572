package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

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

// applyDefaults requests the CPU and memory that the workload container leaves unstated. It also limits the memory, which a neighbour
// could not win back. Idle CPU stays free to use, unless the namespace demands a limit.
func (d *Draft) applyDefaults(pods child.PodSet, defaults corev1.ResourceList) {
	container := d.mainContainer(pods)
	for _, name := range unstatedResources(&pods.Template.Spec, container) {
		if quantity, found := defaults[name]; found {
			set(&container.Resources.Requests, name, quantity)
			if name == corev1.ResourceMemory || d.rules.NeedsLimit(name, quantity) {
				set(&container.Resources.Limits, name, quantity)
			}
		}
	}
}

// fitStatedResources gives a generated container the limits that the namespace demands for its requests. A submitter's resources are all
// Kaiwo's own, so those are also brought within the namespace's bounds.
func (d *Draft) fitStatedResources(pods child.PodSet) {
	if d.isGenerated(&pods.Template.Spec) {
		d.fitResources(&d.mainContainer(pods).Resources, pods.Role == child.Submitter)
	}
}

func (d *Draft) fitResources(own *corev1.ResourceRequirements, allOurs bool) {
	for _, name := range burstable {
		if allOurs {
			least, most := d.rules.Bounds(name, 0, d.allPods())
			for _, list := range []corev1.ResourceList{own.Requests, own.Limits} {
				if has(list, name) {
					list[name] = vram.Amounts{name: max(least, min(vram.AmountOf(name, list[name]), most))}.Quantities()[name]
				}
			}
		}
		unlimited := !has(own.Limits, name) || allOurs && d.rules.BoundsRatio(name)
		if request, stated := own.Requests[name]; stated && unlimited && d.rules.NeedsLimit(name, request) {
			set(&own.Limits, name, request)
		}
	}
}

// allPods counts the pods of all the child's sets.
func (d *Draft) allPods() (pods int64) {
	for _, set := range d.Child.PodSets() {
		pods += int64(set.Replicas)
	}
	return pods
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
