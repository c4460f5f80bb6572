package inventory

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
)

// ElasticPool is a pool that an autoscaler grows, as it is now.
type ElasticPool struct {
	Name         string
	StartTimeout time.Duration
	// OwnFlavor is set if the work was admitted to the pool's own flavor, whose quota Kaiwo can take away, and not to an admin's.
	OwnFlavor bool
	// Full is set if it has all its nodes, and PassedOver if it is not to grow for now.
	Full, PassedOver bool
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
		return pool.Elastic == nil || !slices.ContainsFunc(pool.Groups, func(g *pools.Group) bool { return filter.Selects(g.Members[0].Node) })
	})
	if len(candidates) == 0 {
		return ElasticPool{}, false
	}
	slices.SortStableFunc(candidates, func(a, b *pools.Pool) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) })
	pool := candidates[max(0, slices.IndexFunc(candidates, (*pools.Pool).CanGrow))]
	declared := cluster.ElasticPool(pool.Pool)
	return ElasticPool{
		Name: declared.Name, StartTimeout: declared.StartTimeout, OwnFlavor: flavor.Elastic != nil,
		Full: !pool.CanGrow(), PassedOver: declared.PassedOver(),
	}, true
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
