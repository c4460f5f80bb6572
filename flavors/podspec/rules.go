package podspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Rules are what a namespace and the cluster add to a pod, and demand of it, on its way from a template to a node.
// The zero value adds and demands nothing.
type Rules struct {
	// Limits are the entries of the namespace's LimitRanges, in order of their names.
	Limits []Limit
	// Quotas are the hard limits of the namespace's ResourceQuotas that apply to every pod.
	Quotas []corev1.ResourceList
	// RuntimeClasses are the cluster's, by name.
	RuntimeClasses map[string]*nodev1.RuntimeClass

	// Restricted is set if the namespace enforces the Pod Security level restricted.
	Restricted bool
	// UID and Group are the first of the ranges that OpenShift has given the namespace, and nil on other clusters.
	UID, Group *int64
}

// Limit is one entry of a LimitRange.
type Limit struct {
	corev1.LimitRangeItem

	// Name is that of the LimitRange.
	Name string
}

// RuntimeClassOf returns the RuntimeClass that a pod names, or nil if it names none or one that does not exist.
func (r Rules) RuntimeClassOf(spec *corev1.PodSpec) *nodev1.RuntimeClass {
	return r.RuntimeClasses[ptr.Deref(spec.RuntimeClassName, "")]
}

// WithResources returns the pod with its RuntimeClass's overhead and the LimitRanges' defaults, as Kueue completes it. The pod itself
// is not changed, and is returned if no rule applies.
func (r Rules) WithResources(spec *corev1.PodSpec) *corev1.PodSpec {
	class := r.RuntimeClassOf(spec)
	if len(r.Limits) == 0 && class == nil {
		return spec
	}
	completed := *spec
	if class != nil && class.Overhead != nil && len(spec.Overhead) == 0 {
		completed.Overhead = class.Overhead.PodFixed
	}
	completed.InitContainers, completed.Containers = slices.Clone(spec.InitContainers), slices.Clone(spec.Containers)
	for _, limit := range r.Limits {
		for _, container := range Containers(&completed) {
			if own := &container.Resources; limit.Type == corev1.LimitTypeContainer {
				own.Limits, own.Requests = filled(own.Limits, limit.Default), filled(own.Requests, limit.DefaultRequest)
			}
		}
	}
	return &completed
}

// WithScheduling returns the pod with the node selector and the tolerations of its RuntimeClass. The pod itself is not changed, and is
// returned if there is nothing to add.
func (r Rules) WithScheduling(spec *corev1.PodSpec) *corev1.PodSpec {
	class := r.RuntimeClassOf(spec)
	if class == nil || class.Scheduling == nil {
		return spec
	}
	completed := *spec
	completed.NodeSelector, completed.Tolerations = filled(spec.NodeSelector, class.Scheduling.NodeSelector), slices.Clone(spec.Tolerations)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&toleration) }) {
			completed.Tolerations = append(completed.Tolerations, toleration)
		}
	}
	return &completed
}

// filled returns a map with the entries of own, and those of defaults that it lacks. It changes neither.
func filled[M ~map[K]V, K comparable, V any](own, defaults M) M {
	if len(defaults) == 0 {
		return own
	}
	all := maps.Clone(defaults)
	maps.Copy(all, own)
	return all
}

// Violation says why Kueue would not admit a pod under the LimitRanges, and is empty if it would. It takes the result of WithResources.
// A request of zero is passed over, since it stands for a default that has yet to be worked out.
func (r Rules) Violation(spec *corev1.PodSpec) string {
	for _, limit := range r.Limits {
		if limit.Type == corev1.LimitTypePod {
			devices, all := Requests(spec)
			maps.Copy(all, devices)
			if found := limit.outOfBounds("A pod", all); found != "" {
				return found
			}
		}
		for _, container := range Containers(spec) {
			own, subject := container.Resources, "Container "+container.Name
			if limit.Type != corev1.LimitTypeContainer {
				break
			}
			if found := cmp.Or(limit.outOfBounds(subject, own.Requests), limit.outOfBounds(subject, own.Limits),
				limit.aboveDefault(subject, own)); found != "" {
				return found
			}
		}
	}
	return ""
}

func (l Limit) outOfBounds(subject string, given corev1.ResourceList) string {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		quantity := given[name]
		amount := vram.AmountOf(name, quantity)
		if most, bounded := l.Max[name]; bounded && amount > vram.AmountOf(name, most) {
			return fmt.Sprintf("%s asks for %s %s, and LimitRange %s allows at most %s.", subject, &quantity, name, l.Name, &most)
		}
		if least := l.Min[name]; amount > 0 && amount < vram.AmountOf(name, least) {
			return fmt.Sprintf("%s asks for %s %s, and LimitRange %s demands at least %s.", subject, &quantity, name, l.Name, &least)
		}
	}
	return ""
}

// aboveDefault finds a request that is above its limit, because that limit is this entry's default.
func (l Limit) aboveDefault(subject string, own corev1.ResourceRequirements) string {
	for _, name := range slices.Sorted(maps.Keys(l.Default)) {
		if request, limit := own.Requests[name], own.Limits[name]; vram.AmountOf(name, request) > vram.AmountOf(name, limit) {
			return fmt.Sprintf("%s requests %s %s, which is above the limit of %s that it has under LimitRange %s. "+
				"State a request and a limit that agree.", subject, &request, name, &limit, l.Name)
		}
	}
	return ""
}

// OverQuota says why so many pods with these requests could never exist together under the ResourceQuotas. It is empty if they could.
func (r Rules) OverQuota(each vram.Amounts, pods int64) string {
	for _, hard := range r.Quotas {
		for _, key := range slices.Sorted(maps.Keys(hard)) {
			name, quantity := corev1.ResourceName(strings.TrimPrefix(strings.TrimPrefix(string(key), "requests."), "count/")), hard[key]
			if each[name] > 0 && vram.AmountOf(name, quantity)/each[name] < pods {
				return fmt.Sprintf("A ResourceQuota limits %s to %s, which holds %d of its pods, and it needs %d at once.",
					key, &quantity, vram.AmountOf(name, quantity)/each[name], pods)
			}
		}
	}
	return ""
}

// Bounds returns the least and the most of CPU or memory that one container may be given. Its pod's other containers request others of
// it, and so many pods share the namespace's quota.
func (r Rules) Bounds(name corev1.ResourceName, others, pods int64) (least, most int64) {
	most = vram.Unlimited
	for _, limit := range r.Limits {
		var taken int64
		if limit.Type == corev1.LimitTypePod {
			taken = others
		}
		least = max(least, vram.AmountOf(name, limit.Min[name])-taken)
		if quantity, bounded := limit.Max[name]; bounded {
			most = min(most, vram.AmountOf(name, quantity)-taken)
		}
	}
	for _, hard := range r.Quotas {
		for _, key := range []corev1.ResourceName{name, "requests." + name, "limits." + name} {
			if quantity, bounded := hard[key]; bounded {
				most = min(most, vram.AmountOf(name, quantity)/max(pods, 1)-others)
			}
		}
	}
	return least, most
}

// NeedsLimit says whether a container with this request of CPU or memory is refused unless it states a limit too.
func (r Rules) NeedsLimit(name corev1.ResourceName, request resource.Quantity) bool {
	for _, hard := range r.Quotas {
		// A default limit might do, but could take more of the quota than there is.
		if _, counted := hard["limits."+name]; counted {
			return true
		}
	}
	return slices.ContainsFunc(r.Limits, func(limit Limit) bool {
		given, hasDefault := limit.Default[name]
		_, hasMax := limit.Max[name]
		return r.BoundsRatio(name) || hasMax && !hasDefault || hasDefault && vram.AmountOf(name, given) < vram.AmountOf(name, request)
	})
}

// BoundsRatio says whether a LimitRange bounds how far a limit may be above its request.
func (r Rules) BoundsRatio(name corev1.ResourceName) bool {
	return slices.ContainsFunc(r.Limits, func(limit Limit) bool {
		_, bounded := limit.MaxLimitRequestRatio[name]
		return bounded
	})
}
