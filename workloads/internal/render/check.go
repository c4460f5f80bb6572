package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/vram"

	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// checkSpec checks the fields of a parent that can be checked without its child.
func checkSpec(p *parent.Parent) field.ErrorList {
	spec, path := p.Spec, field.NewPath("spec")
	errs := slices.Concat(
		checkName(p.GetName(), field.NewPath("metadata", "name")),
		checkName(spec.ClusterQueue, path.Child("clusterQueue")),
		checkName(spec.PriorityClass, path.Child("priorityClass")),
		metavalidation.ValidateLabels(spec.PodTemplateSpecLabels, path.Child("podTemplateSpecLabels")),
	)
	levels := map[string]string{"preferredTopologyLabel": spec.PreferredTopologyLabel, "requiredTopologyLabel": spec.RequiredTopologyLabel}
	for name, level := range levels {
		if level != "" && len(validation.IsQualifiedName(level)) > 0 {
			errs = append(errs, field.Invalid(path.Child(name), level, "must be the key of a node label, such as "+keys.TopologyRack))
		}
	}
	if spec.Duration != nil && spec.Duration.Duration < 0 {
		errs = append(errs, field.Invalid(path.Child("duration"), spec.Duration.Duration.String(),
			"must not be negative; give a time such as 90m, 48h or 2d"))
	}
	if name := spec.ServiceAccountName; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, field.Invalid(path.Child("serviceAccountName"), name, "must be lower-case letters, digits, '-' and '.'"))
	}
	if p.Nodes < 0 {
		errs = append(errs, field.Invalid(path.Child("nodes"), p.Nodes, "must be a number of pods, such as 2"))
	}
	if strings.ContainsAny(spec.Image, " \t\r\n") {
		errs = append(errs, field.Invalid(path.Child("image"), spec.Image, "must not hold spaces or line breaks"))
	}
	if spec.Resources == nil {
		return errs
	}
	path = path.Child("resources")
	if len(spec.Resources.Claims) > 0 {
		errs = append(errs, field.Forbidden(path.Child("claims"),
			"is not supported here; put claims on a container of spec."+p.Embedded.Field))
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Resources.Limits)) {
		if limit, request := spec.Resources.Limits[name], spec.Resources.Requests[name]; limit.Cmp(request) < 0 {
			errs = append(errs, field.Invalid(path.Child("limits").Key(string(name)), limit.String(),
				"must be at least the request, "+request.String()))
		}
	}
	return errs
}

// checkQuantities bounds every request and limit. It must come before any arithmetic, which would take minutes on 1e999999999.
func checkQuantities(given *corev1.ResourceRequirements, c child.Child) field.ErrorList {
	all := []*corev1.ResourceRequirements{given}
	for _, set := range c.PodSets() {
		pod := &set.Template.Spec
		all = append(all, pod.Resources, &corev1.ResourceRequirements{Requests: pod.Overhead})
		for _, container := range podspec.Containers(pod) {
			all = append(all, &container.Resources)
		}
	}
	for _, resources := range slices.DeleteFunc(all, func(r *corev1.ResourceRequirements) bool { return r == nil }) {
		for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
			for name, quantity := range list {
				if size := quantity.AsApproximateFloat64(); !(size >= 0 && size < vram.Unlimited) {
					return field.ErrorList{field.Invalid(field.NewPath("spec", "resources").Key(string(name)), field.OmitValueType{},
						"must be from 0 to 2Ei, here and in every container")}
				}
			}
		}
	}
	return nil
}

// checkName checks a name that also becomes a label value.
func checkName(name string, path *field.Path) field.ErrorList {
	if name != "" && (len(name) > validation.LabelValueMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0) {
		return field.ErrorList{field.Invalid(path, name,
			fmt.Sprintf("must be at most %d lower-case letters, digits, '-' and '.'", validation.LabelValueMaxLength))}
	}
	return nil
}
