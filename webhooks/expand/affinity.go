package expand

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func terms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// requireNodes adds the requirements to every term, because terms are ORed.
func requireNodes(spec *corev1.PodSpec, requirements []corev1.NodeSelectorRequirement) {
	if existing := terms(spec); len(existing) > 0 {
		for i := range existing {
			// An empty term matches no node, and would match many once it had ours.
			if !isEmpty(existing[i]) {
				existing[i].MatchExpressions = appendMissing(existing[i].MatchExpressions, requirements)
			}
		}
		return
	}
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: slices.Clone(requirements)}},
	}
}

// requireAny makes of each term one for every alternative, unless it has one already.
func requireAny(spec *corev1.PodSpec, alternatives [][]corev1.NodeSelectorRequirement) {
	if len(alternatives) == 0 {
		return
	}
	var multiplied []corev1.NodeSelectorTerm
	for _, term := range terms(spec) {
		if isEmpty(term) || slices.ContainsFunc(alternatives, func(wanted []corev1.NodeSelectorRequirement) bool { return hasAll(term, wanted) }) {
			multiplied = append(multiplied, term)
			continue
		}
		for _, alternative := range alternatives {
			variant := term.DeepCopy()
			variant.MatchExpressions = appendMissing(variant.MatchExpressions, alternative)
			multiplied = append(multiplied, *variant)
		}
	}
	spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms = multiplied
}

func hasAll(term corev1.NodeSelectorTerm, requirements []corev1.NodeSelectorRequirement) bool {
	return !slices.ContainsFunc(requirements, func(wanted corev1.NodeSelectorRequirement) bool { return !contains(term.MatchExpressions, wanted) })
}

// keepFirst takes out the terms that requireAny made for all alternatives but the first.
func keepFirst(spec *corev1.PodSpec, alternatives [][]corev1.NodeSelectorRequirement) {
	kept := slices.DeleteFunc(slices.Clone(terms(spec)), func(term corev1.NodeSelectorTerm) bool {
		return slices.IndexFunc(alternatives, func(wanted []corev1.NodeSelectorRequirement) bool { return hasAll(term, wanted) }) > 0
	})
	if len(kept) > 0 {
		spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms = kept
	}
}

// releaseNodes undoes requireNodes.
func releaseNodes(spec *corev1.PodSpec, requirements []corev1.NodeSelectorRequirement) {
	existing, unbound := terms(spec), false
	for i := range existing {
		wasEmpty := isEmpty(existing[i])
		existing[i].MatchExpressions = slices.DeleteFunc(existing[i].MatchExpressions, func(requirement corev1.NodeSelectorRequirement) bool {
			return contains(requirements, requirement)
		})
		unbound = unbound || !wasEmpty && isEmpty(existing[i])
	}
	if !unbound {
		return
	}
	// A term that held only ours allows any node without them.
	nodeAffinity := spec.Affinity.NodeAffinity
	nodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
	if len(nodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		spec.Affinity.NodeAffinity = nil
	}
	if *spec.Affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

func isEmpty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions) == 0 && len(term.MatchFields) == 0
}
