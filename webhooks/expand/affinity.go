package expand

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// RequireNodes adds the requirements to the pod's required node affinity. They go into every term, because terms are ORed.
func RequireNodes(spec *corev1.PodSpec, requirements []corev1.NodeSelectorRequirement) {
	if len(requirements) == 0 {
		return
	}
	if existing := podspec.RequiredTerms(spec); len(existing) > 0 {
		for i := range existing {
			// An empty term matches no node, and would match many once it had ours.
			if !isEmpty(existing[i]) {
				existing[i].MatchExpressions = appendMissing(existing[i].MatchExpressions, requirements, hasRequirement)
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

// requireAny makes the pod require one of several sets of requirements. Terms are ORed, so it replaces each term with
// one copy for each alternative, unless the term has an alternative already. The pod must have a required node
// affinity.
func requireAny(spec *corev1.PodSpec, alternatives [][]corev1.NodeSelectorRequirement) {
	if len(alternatives) == 0 {
		return
	}
	var multiplied []corev1.NodeSelectorTerm
	for _, term := range podspec.RequiredTerms(spec) {
		inTerm := func(wanted []corev1.NodeSelectorRequirement) bool { return hasAll(term, wanted) }
		if isEmpty(term) || slices.ContainsFunc(alternatives, inTerm) {
			multiplied = append(multiplied, term)
			continue
		}
		for _, alternative := range alternatives {
			variant := term.DeepCopy()
			variant.MatchExpressions = appendMissing(variant.MatchExpressions, alternative, hasRequirement)
			multiplied = append(multiplied, *variant)
		}
	}
	spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms = multiplied
}

func hasAll(term corev1.NodeSelectorTerm, requirements []corev1.NodeSelectorRequirement) bool {
	return !slices.ContainsFunc(requirements, func(wanted corev1.NodeSelectorRequirement) bool {
		return !hasRequirement(term.MatchExpressions, wanted)
	})
}

// keepFirstAlternative removes the copies of each term that requireAny made for all alternatives but the first.
func keepFirstAlternative(spec *corev1.PodSpec, alternatives [][]corev1.NodeSelectorRequirement) {
	kept := slices.DeleteFunc(slices.Clone(podspec.RequiredTerms(spec)), func(term corev1.NodeSelectorTerm) bool {
		return slices.IndexFunc(alternatives, func(wanted []corev1.NodeSelectorRequirement) bool { return hasAll(term, wanted) }) > 0
	})
	if len(kept) > 0 {
		spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms = kept
	}
}

// removeRequirements undoes RequireNodes: it removes the requirements from every term.
func removeRequirements(spec *corev1.PodSpec, requirements []corev1.NodeSelectorRequirement) {
	isOurs := func(requirement corev1.NodeSelectorRequirement) bool {
		return hasRequirement(requirements, requirement)
	}
	existing, unbound := podspec.RequiredTerms(spec), false
	for i := range existing {
		wasEmpty := isEmpty(existing[i])
		existing[i].MatchExpressions = slices.DeleteFunc(existing[i].MatchExpressions, isOurs)
		unbound = unbound || !wasEmpty && isEmpty(existing[i])
	}
	if !unbound {
		return
	}
	// A term that held only our requirements should now allow every node. An empty term allows none, so remove the
	// required affinity altogether.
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
