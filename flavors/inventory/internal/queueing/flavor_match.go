package queueing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// Accepts says whether Kueue would consider the flavor for a pod set at all, going by its topology, its taints and its labels.
func (f *Flavor) Accepts(set *records.PodSet) bool {
	wantsTopology := set.AsksForTopology || f.queue.allTopology
	if wantsTopology != (f.Spec.TopologyName != nil) || !f.HasLevel(set.Topology.Level) {
		return false
	}
	filter := pools.NewPodFilter(onLabelsOf(set.Pod, f.Spec.NodeLabels))
	labelled := &records.Node{Labels: f.Spec.NodeLabels, Taints: f.Spec.NodeTaints}
	return filter.Allows(f.Flavor, labelled)
}

// onLabelsOf returns a pod without its constraints on labels that a flavor lacks, since Kueue ignores those when it picks a flavor.
func onLabelsOf(pod *corev1.PodSpec, flavorLabels map[string]string) *corev1.PodSpec {
	lacks := func(key string) bool {
		_, found := flavorLabels[key]
		return !found
	}
	reduced := &corev1.PodSpec{NodeSelector: maps.Clone(pod.NodeSelector), Tolerations: pod.Tolerations}
	maps.DeleteFunc(reduced.NodeSelector, func(key, _ string) bool { return lacks(key) })
	var terms []corev1.NodeSelectorTerm
	for _, term := range podspec.RequiredTerms(pod) {
		kept := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool { return lacks(r.Key) })
		if len(kept) == 0 {
			// Terms are ORed, so one that says nothing about this flavor accepts it.
			return reduced
		}
		terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: kept})
	}
	if len(terms) > 0 {
		required := &corev1.NodeSelector{NodeSelectorTerms: terms}
		reduced.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	return reduced
}
