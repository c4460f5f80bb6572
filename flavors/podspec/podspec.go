// Package podspec reads what a pod or a pod template asks of a node, and what its namespace's rules add to that.
// It is pure, with no client, clock or I/O.
package podspec

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Requests sums what a pod or a template asks for, as GPU devices and as everything else. The devices are nil if there are none.
func Requests(spec *corev1.PodSpec) (devices, host corev1.ResourceList) {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers:     withDefaultRequests(spec.Containers),
		InitContainers: withDefaultRequests(spec.InitContainers),
		Overhead:       statedRequests(corev1.ResourceRequirements{Requests: spec.Overhead}),
	}}
	if spec.Resources != nil {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: statedRequests(*spec.Resources)}
	}
	addDevices := func(name corev1.ResourceName, quantity resource.Quantity) {
		if quantity.Sign() <= 0 {
			return
		}
		if devices == nil {
			devices = corev1.ResourceList{}
		}
		devices[name] = quantity
	}
	host = resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
	for name, quantity := range host {
		if _, isGPU := inspect.VendorOf(name); isGPU {
			delete(host, name)
			addDevices(name, quantity)
		}
	}
	for _, claim := range spec.ResourceClaims {
		name, count := Claimed(claim)
		addDevices(name, *resource.NewQuantity(count, resource.DecimalSI))
	}
	return devices, host
}

// Claimed returns the devices that a pod claims through one of Kaiwo's ResourceClaimTemplates, under the name that Kueue's quota
// has for them. The count is zero for any other claim.
func Claimed(claim corev1.PodResourceClaim) (name corev1.ResourceName, count int64) {
	class, count := inspect.ParseTemplateName(ptr.Deref(claim.ResourceClaimTemplateName, ""))
	return inspect.QuotaName(class), count
}

func withDefaultRequests(containers []corev1.Container) []corev1.Container {
	defaulted := make([]corev1.Container, len(containers))
	for i := range containers {
		defaulted[i].Resources.Requests, defaulted[i].RestartPolicy = statedRequests(containers[i].Resources), containers[i].RestartPolicy
	}
	return defaulted
}

// statedRequests lets a limit stand in for a missing request. The API server does so for pods, but not for templates.
func statedRequests(given corev1.ResourceRequirements) corev1.ResourceList {
	if len(given.Limits)+len(given.Requests) == 0 {
		return nil
	}
	requests := corev1.ResourceList{}
	maps.Copy(requests, given.Limits)
	maps.Copy(requests, given.Requests)
	for name, quantity := range requests {
		// Adding up a quantity such as 1e999999999 would take minutes.
		if vram.AmountOf(name, quantity) == vram.Unlimited {
			requests[name] = *resource.NewQuantity(vram.Unlimited, resource.BinarySI)
		}
	}
	return requests
}

// Containers lists a pod's init containers and then its others. They point into the pod.
func Containers(spec *corev1.PodSpec) []*corev1.Container {
	all := make([]*corev1.Container, 0, len(spec.InitContainers)+len(spec.Containers))
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// OnlyResources copies the fields that decide what a pod requests. They stay container by container, as a LimitRange fills them in.
func OnlyResources(spec *corev1.PodSpec) corev1.PodSpec {
	stripped := corev1.PodSpec{
		InitContainers: slices.Clone(spec.InitContainers), Containers: slices.Clone(spec.Containers),
		Resources: spec.Resources, Overhead: spec.Overhead, RuntimeClassName: spec.RuntimeClassName, ResourceClaims: spec.ResourceClaims,
	}
	for _, container := range Containers(&stripped) {
		*container = corev1.Container{Resources: container.Resources, RestartPolicy: container.RestartPolicy}
	}
	return stripped
}

// RequiredTerms returns the terms of a pod's required node affinity, of which a node must match one.
func RequiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return ptr.Deref(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

// Finished says whether a pod has ended for good, and so holds nothing on its node.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
