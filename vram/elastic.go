package vram

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// An autoscaler brings a node only for labels that it knows, and Kaiwo adds its own after a node has joined. So the affinity of a choice
// in an elastic pool names that pool's labels, and none of Kaiwo's.

// Elastic names a pool that an autoscaler grows.
type Elastic struct {
	// Name is that of the ElasticPool, and NodeLabels are those that its nodes have from birth.
	Name       string
	NodeLabels map[string]string
}

// IsElastic says whether a choice is of pools that an autoscaler grows.
func IsElastic(choice *kaiwo.Choice) bool {
	return choice != nil && slices.ContainsFunc(choice.Affinity, namesElasticPool)
}

func namesElasticPool(requirement corev1.NodeSelectorRequirement) bool {
	return requirement.Operator == corev1.NodeSelectorOpIn && !strings.HasPrefix(requirement.Key, keys.Prefix+"node.")
}

// labelKeys is equal for the pools that one affinity can name together. It is empty for a pool that is not elastic.
func (p Pool) labelKeys() string {
	if p.Elastic == nil {
		return ""
	}
	return strings.Join(slices.Sorted(maps.Keys(p.Elastic.NodeLabels)), " ")
}

// OnlyIn returns a choice of elastic pools for just some of them, of which there must be at least one.
func OnlyIn(choice kaiwo.Choice, pools []Pool) kaiwo.Choice {
	trials := make([]*trial, len(pools))
	for i := range pools {
		trials[i] = &trial{Pool: &pools[i]}
	}
	choice.Flavors, choice.Affinity = flavorsOf(trials), elasticAffinity(trials)
	return choice
}

// elasticAffinity returns the node requirements for some elastic pools, whose labels have the same keys.
func elasticAffinity(trials []*trial) []corev1.NodeSelectorRequirement {
	var affinity []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(trials[0].Elastic.NodeLabels)) {
		affinity = append(affinity, In(key, collect(trials, func(t *trial) string { return t.Elastic.NodeLabels[key] })...))
	}
	return affinity
}

// keepsOff says whether a requirement of a choice rules the pool out for being elastic, or for not being the elastic pool that it names.
func (p Pool) keepsOff(requirement corev1.NodeSelectorRequirement) bool {
	if !namesElasticPool(requirement) {
		// Every choice of other pools names their vendor or their flavor.
		return p.Elastic != nil && requirement.Operator == corev1.NodeSelectorOpIn &&
			(requirement.Key == keys.NodeVendor || requirement.Key == keys.NodePool)
	}
	if p.Elastic == nil {
		return true
	}
	value, found := p.Elastic.NodeLabels[requirement.Key]
	return !found || !slices.Contains(requirement.Values, value)
}
