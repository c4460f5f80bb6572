package workloads

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// checkSpec checks the plain fields.
func checkSpec(w *workload) field.ErrorList {
	spec, path := w.spec, field.NewPath("spec")
	errs := slices.Concat(
		checkName(w.GetName(), field.NewPath("metadata", "name")),
		checkName(spec.ClusterQueue, path.Child("clusterQueue")),
		checkName(spec.PriorityClass, path.Child("priorityClass")),
		metavalidation.ValidateLabels(spec.PodTemplateSpecLabels, path.Child("podTemplateSpecLabels")),
	)
	for name, level := range map[string]string{"preferredTopologyLabel": spec.PreferredTopologyLabel, "requiredTopologyLabel": spec.RequiredTopologyLabel} {
		if level != "" && len(validation.IsQualifiedName(level)) > 0 {
			errs = append(errs, field.Invalid(path.Child(name), level, "must be the key of a node label, such as "+keys.TopologyRack))
		}
	}
	if strings.ContainsAny(spec.Image, " \t\r\n") {
		errs = append(errs, field.Invalid(path.Child("image"), spec.Image, "must not hold spaces or line breaks"))
	}
	if spec.Resources == nil {
		return errs
	}
	path = path.Child("resources")
	if len(spec.Resources.Claims) > 0 {
		errs = append(errs, field.Forbidden(path.Child("claims"), "is not supported here; put claims on a container of spec."+w.embeddedField))
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Resources.Limits)) {
		if limit, request := spec.Resources.Limits[name], spec.Resources.Requests[name]; limit.Cmp(request) < 0 {
			errs = append(errs, field.Invalid(path.Child("limits").Key(string(name)), limit.String(), "must be at least the request, "+request.String()))
		}
	}
	return errs
}

// checkQuantities comes before any arithmetic, which would take minutes over a quantity such as 1e999999999.
func checkQuantities(given *corev1.ResourceRequirements, c child) field.ErrorList {
	all := []*corev1.ResourceRequirements{given}
	for _, set := range c.podSets() {
		pod := &set.template.Spec
		all = append(all, pod.Resources, &corev1.ResourceRequirements{Requests: pod.Overhead})
		for _, container := range containersOf(pod) {
			all = append(all, &container.Resources)
		}
	}
	for _, resources := range slices.DeleteFunc(all, func(r *corev1.ResourceRequirements) bool { return r == nil }) {
		for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
			for name, quantity := range list {
				if size := quantity.AsApproximateFloat64(); !(size >= 0 && size < vram.Unlimited) {
					return field.ErrorList{field.Invalid(field.NewPath("spec", "resources").Key(string(name)), field.OmitValueType{}, "must be from 0 to 2Ei, here and in every container")}
				}
			}
		}
	}
	return nil
}

// checkName checks a name that also becomes a label value.
func checkName(name string, path *field.Path) field.ErrorList {
	if name != "" && (len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0) {
		return field.ErrorList{field.Invalid(path, name, fmt.Sprintf("must be at most %d lower-case letters, digits, '-' and '.'", validation.LabelValueMaxLength))}
	}
	return nil
}

// checkEdit refuses an edit that the child could not take.
func checkEdit(stored, edited *draft) field.ErrorList {
	path := field.NewPath("spec")
	switch {
	case stored.onRay != edited.onRay:
		return field.ErrorList{field.Forbidden(path.Child("ray"), "cannot change; delete the "+stored.kind+" and submit it again")}
	case stored.typ == jobType && stored.started() && stored.specHash() != edited.specHash():
		return field.ErrorList{field.Forbidden(path, "this KaiwoJob has started, so only duration and version can change; delete it and submit it again")}
	case stored.status.Status.Finished() && stored.specHash() != edited.specHash():
		return field.ErrorList{field.Forbidden(path, "this KaiwoService has ended; delete it and submit it again")}
	case stored.status.Child == nil:
		return nil
	}
	for _, before := range stored.claims {
		if slices.ContainsFunc(edited.claims, func(after corev1.PersistentVolumeClaim) bool {
			return after.Name == before.Name && !equality.Semantic.DeepEqual(before.Spec, after.Spec)
		}) {
			return field.ErrorList{field.Forbidden(path.Child("storage"), "the size, class and access mode cannot change here; edit the PersistentVolumeClaim "+before.Name)}
		}
	}
	if stored.child.gang() {
		return nil
	}
	var errs field.ErrorList
	if before, ok := stored.child.(deployment); ok {
		if after, ok := edited.child.(deployment); ok && !equality.Semantic.DeepEqual(before.Spec.Selector, after.Spec.Selector) {
			errs = append(errs, field.Forbidden(path.Child("deployment", "spec", "selector"), "cannot change; delete the KaiwoService and submit it again"))
		}
	}
	if stored.status.Status == kaiwo.StateRunning && replicasOf(stored.child) > 0 {
		const fix = "cannot change while pods run; scale to zero first"
		if stored.localQueue != edited.localQueue || stored.status.GPU != nil && stored.status.GPU.DeviceClass != "" && edited.draQueue != stored.draQueue {
			errs = append(errs, field.Forbidden(path.Child("clusterQueue"), fix))
		}
		if stored.spec.PriorityClass == "" && edited.spec.PriorityClass != "" {
			errs = append(errs, field.Forbidden(path.Child("priorityClass"), fix))
		}
	}
	if stored.spec.PriorityClass != "" && edited.spec.PriorityClass == "" {
		errs = append(errs, field.Forbidden(path.Child("priorityClass"), "Kueue does not let it be removed; name another class"))
	}
	return errs
}
