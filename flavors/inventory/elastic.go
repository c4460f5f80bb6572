package inventory

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
)

// ElasticPool is a pool that an autoscaler grows, as it is now.
type ElasticPool struct {
	Name         string
	StartTimeout time.Duration
	// OwnFlavor is set if the work was admitted to the pool's own flavor, whose quota Kaiwo can take away, and not to an admin's.
	OwnFlavor bool
	// Full is set if it has all its nodes.
	Full bool
	// Picky is set if the pods ask more of a node than that it is in the pool. If they get none, that says nothing of the pool.
	Picky bool
	// PassedOverUntil is zero unless it is not to grow for now.
	PassedOverUntil time.Time
}

// ElasticPoolsOf returns, by the name of each pod set of a Workload that holds quota, the elastic pool in which its pods are to run.
// It leaves out the sets that are in none.
func (s *Snapshot) ElasticPoolsOf(workload *kueue.Workload) map[string]ElasticPool {
	if workload.Status.Admission == nil {
		return nil
	}
	found := map[string]ElasticPool{}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		at := slices.IndexFunc(workload.Spec.PodSets, func(set kueue.PodSet) bool { return set.Name == assignment.Name })
		name := assignment.Flavors[corev1.ResourceCPU]
		for resource, flavor := range assignment.Flavors {
			if _, isGPU := inspect.VendorOf(resource); isGPU || name == "" {
				name = flavor
			}
		}
		flavor := s.solver.Present.Pools.Flavors[string(name)]
		if at < 0 || flavor == nil {
			continue
		}
		if pool, isElastic := s.elasticPoolIn(flavor, &workload.Spec.PodSets[at].Template.Spec); isElastic {
			found[string(assignment.Name)] = pool
		}
	}
	return found
}

// elasticPoolIn returns the elastic pool of a flavor that a pod may use. Of several it takes one that can grow, and then the smallest.
func (s *Snapshot) elasticPoolIn(flavor *pools.Flavor, pod *corev1.PodSpec) (ElasticPool, bool) {
	cluster, filter := s.solver.Present.Pools, pools.NewPodFilter(pod)
	candidates := slices.DeleteFunc(slices.Clone(flavor.Pools), func(pool *pools.Pool) bool {
		mayUse := func(g *pools.Group) bool { return filter.Allows(flavor, g.Members[0].Node) }
		return pool.Elastic == nil || cluster.ElasticPool(pool.Pool).MaxNodes == 0 || !slices.ContainsFunc(pool.Groups, mayUse)
	})
	if len(candidates) == 0 {
		return ElasticPool{}, false
	}
	slices.SortStableFunc(candidates, func(a, b *pools.Pool) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) })
	pool := candidates[max(0, slices.IndexFunc(candidates, (*pools.Pool).CanGrow))]
	declared := cluster.ElasticPool(pool.Pool)
	return ElasticPool{
		Name: declared.Name, StartTimeout: declared.StartTimeout, OwnFlavor: flavor.Elastic != nil,
		Full: !pool.CanGrow(), Picky: asksBeyond(pod, declared.NodeLabels), PassedOverUntil: declared.PassedOverUntil,
	}, true
}

// asksBeyond says whether a pod needs a node with other labels than some, or near or far from other pods.
func asksBeyond(pod *corev1.PodSpec, labels map[string]string) bool {
	wanted := slices.Collect(maps.Keys(pod.NodeSelector))
	for _, term := range podspec.RequiredTerms(pod) {
		for _, requirement := range term.MatchExpressions {
			// A choice has NotIn for the labels of other pools.
			if requirement.Operator != corev1.NodeSelectorOpNotIn {
				wanted = append(wanted, requirement.Key)
			}
		}
	}
	return pod.Affinity != nil && (pod.Affinity.PodAffinity != nil || pod.Affinity.PodAntiAffinity != nil) ||
		!sets.KeySet(labels).HasAll(wanted...)
}

// ElasticPoolCount is the number of pools that an autoscaler grows.
func (s *Snapshot) ElasticPoolCount() (count int) {
	for _, flavor := range s.solver.Present.Pools.Generated {
		if flavor.Elastic != nil {
			count++
		}
	}
	return count
}

// PassedOverPools returns, by the name of each ElasticPool that is passed over, until when.
func (s *Snapshot) PassedOverPools() map[string]time.Time {
	until := map[string]time.Time{}
	for _, flavor := range s.solver.Present.Pools.Generated {
		if pool := flavor.Elastic; pool != nil && pool.PassedOver() {
			until[pool.Name] = pool.PassedOverUntil
		}
	}
	return until
}
