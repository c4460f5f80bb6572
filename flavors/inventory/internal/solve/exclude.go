package solve

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// narrowChoice adds to a choice's affinity what keeps Kueue off the queue's flavors that did not win. If strict is set, that goes
// also for those in which Kueue would find no nodes by itself.
func narrowChoice(choice *kaiwo.Choice, queue *queueing.Queue, strict bool) {
	covered := func(pool *pools.Pool) bool { return vram.Covers(*choice, pool.Pool) }
	isImplied := func(exclusion corev1.NodeSelectorRequirement) bool {
		return vram.IsElastic(choice) && slices.ContainsFunc(choice.Affinity, func(own corev1.NodeSelectorRequirement) bool {
			return own.Key == exclusion.Key && own.Operator == corev1.NodeSelectorOpIn &&
				!sets.New(own.Values...).HasAny(exclusion.Values...)
		})
	}
	exclusions := excludeLosers(queue, choice.Flavors, choice.Resource, covered, strict)
	choice.Affinity = append(choice.Affinity, slices.DeleteFunc(exclusions, isImplied)...)
}

// excludeLosers returns the node requirements that rule out the flavors in which a queue has a resource, other than the winners. The
// pools that the pod's affinity allows so far are covered.
//
// Without these the pod could hold quota in a flavor whose nodes it cannot use, in two cases. An admin's or an elastic flavor lacks
// Kaiwo's labels, so Kueue takes it as a match. And a DRA flavor has no topology, so Kueue does not see that its nodes are too small.
func excludeLosers(
	queue *queueing.Queue, winners []string, resource corev1.ResourceName, covered func(*pools.Pool) bool, strict bool,
) []corev1.NodeSelectorRequirement {
	// A flavor can be excluded only by a label that none of the winning nodes has.
	onWinners := map[pools.Label]bool{}
	var losers []*queueing.Flavor
	for _, flavor := range queue.Flavors {
		if slices.Contains(winners, flavor.Name) {
			for _, pool := range flavor.Pools {
				if covered(pool) {
					maps.Copy(onWinners, pool.AdminLabels)
				}
			}
		} else if slices.Contains(flavor.Covers, resource) {
			losers = append(losers, flavor)
		}
	}
	excluded := map[string][]string{}
	for _, loser := range losers {
		if loser.Shape != nil && loser.Elastic == nil {
			misleads := func(pool *pools.Pool) bool { return (strict || pool.Device.Class != "") && covered(pool) }
			if slices.ContainsFunc(loser.Pools, misleads) {
				excluded[keys.NodePool] = append(excluded[keys.NodePool], loser.Name)
			}
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(loser.Spec.NodeLabels)) {
			if value := loser.Spec.NodeLabels[key]; !onWinners[pools.Label{Key: key, Value: value}] {
				excluded[key] = append(excluded[key], value)
				break
			}
		}
	}
	return notIn(excluded)
}

// notIn returns the requirements that rule out some values of some labels, in a fixed order.
func notIn(excluded map[string][]string) []corev1.NodeSelectorRequirement {
	var requirements []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(excluded)) {
		values := slices.Compact(slices.Sorted(slices.Values(excluded[key])))
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values})
	}
	return requirements
}
