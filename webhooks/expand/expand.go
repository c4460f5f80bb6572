// Package expand writes the solver's choice of GPUs into a pod template, as resources, node affinity and tolerations,
// and takes it out again. It does no I/O.
package expand

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// Apply gives the workload container the chosen devices and binds the pod to
// nodes that have them. Applying the same record again changes nothing.
func Apply(template *corev1.PodTemplateSpec, record Record) error {
	spec := &template.Spec
	container, err := record.container(spec)
	if err != nil {
		return err
	}
	RemoveDevices(spec)
	if record.DeviceClass == "" {
		addResourceRequest(container, record.Choice)
	} else {
		addResourceClaim(spec, container, record.Choice)
	}
	if record.setsCount() {
		setCount(container, record.Count)
	}
	RequireNodes(spec, record.Affinity)
	requireAny(spec, record.alternatives())
	spec.Tolerations = appendMissing(spec.Tolerations, record.tolerations(), hasToleration)
	if record.Protected {
		Protect(template)
	}
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, keys.GPUChoice, record.encode())
	return nil
}

// ApplyNone leaves the pod without GPUs. It is still marked as expanded, so that its pods need no webhook.
func ApplyNone(template *corev1.PodTemplateSpec) {
	RemoveDevices(&template.Spec)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, keys.GPUChoice, keys.None)
}

// Binds reports whether a template still has the node affinity that Apply added for the record. It does not if a client
// has sent the template afresh from its manifest.
func Binds(template *corev1.PodTemplateSpec, record Record) bool {
	return slices.ContainsFunc(podspec.RequiredTerms(&template.Spec), func(term corev1.NodeSelectorTerm) bool {
		return hasAll(term, record.Affinity)
	})
}

// Remove takes out what Apply added for the record, as far as it is still there.
func Remove(template *corev1.PodTemplateSpec, record Record) {
	spec := &template.Spec
	delete(template.Annotations, keys.GPUChoice)
	if record.Protected {
		unprotect(template, record.Had.Annotations)
	}
	if container, err := record.For(template).container(spec); err == nil && record.setsCount() {
		removeCount(container, record.Count)
	}
	removeClaims(spec)
	for i := range spec.Containers {
		resources := &spec.Containers[i].Resources
		for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
			if given := list[record.Resource]; given.CmpInt64(int64(record.Count)) == 0 {
				delete(list, record.Resource)
			}
		}
	}
	ours := record.tolerations()
	spec.Tolerations = slices.DeleteFunc(spec.Tolerations, func(toleration corev1.Toleration) bool {
		return hasToleration(ours, toleration) && !slices.Contains(record.Had.Tolerations, toleration.Key)
	})
	had := func(requirement corev1.NodeSelectorRequirement) bool {
		return slices.Contains(record.Had.Affinity, requirement.Key)
	}
	if alternatives := record.alternatives(); len(alternatives) > 0 && !slices.ContainsFunc(alternatives[0], had) {
		keepFirstAlternative(spec, alternatives)
	}
	removeRequirements(spec, slices.DeleteFunc(slices.Concat(record.Affinity, slices.Concat(record.alternatives()...)), had))
}

func hasRequirement(list []corev1.NodeSelectorRequirement, wanted corev1.NodeSelectorRequirement) bool {
	return slices.ContainsFunc(list, func(item corev1.NodeSelectorRequirement) bool {
		return item.Key == wanted.Key && item.Operator == wanted.Operator && slices.Equal(item.Values, wanted.Values)
	})
}

func hasToleration(list []corev1.Toleration, wanted corev1.Toleration) bool {
	return slices.ContainsFunc(list, func(item corev1.Toleration) bool {
		return item.MatchToleration(&wanted) && ptr.Equal(item.TolerationSeconds, wanted.TolerationSeconds)
	})
}

// appendMissing appends each wanted item that the list does not have yet.
func appendMissing[T any](list, wanted []T, has func([]T, T) bool) []T {
	for _, item := range wanted {
		if !has(list, item) {
			list = append(list, item)
		}
	}
	return list
}
