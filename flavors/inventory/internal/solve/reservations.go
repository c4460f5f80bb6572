package solve

import (
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Reservation is replicas that have been sent to a queue with a choice, but whose Kueue Workloads cannot be seen yet.
type Reservation struct {
	ClusterQueue string
	Choice       kaiwo.Choice
	Replicas     int64
}

// WithReservations returns the cluster with devices set aside for some reservations.
func (c Cluster) WithReservations(reserved []Reservation) Cluster {
	c.reserved = reserved
	return c
}

// setAsideReserved marks the free devices that the reservations will take, as far as their queues have the quota.
func (c Cluster) setAsideReserved(seen []vram.Pool) {
	for _, r := range c.reserved {
		if queue := c.Model.ByName[r.ClusterQueue]; queue != nil {
			vram.Claim(seen, r.Choice, min(r.Replicas, c.replicasInQuota(queue, r.Choice)))
		}
	}
}

// replicasInQuota is how many replicas with a choice a queue has free quota of devices for.
func (c Cluster) replicasInQuota(queue *queueing.Queue, choice kaiwo.Choice) int64 {
	var replicas int64
	for _, flavor := range queue.Flavors {
		if slices.ContainsFunc(flavor.Pools, func(pool *pools.Pool) bool { return vram.Covers(choice, pool.Pool) }) {
			replicas = vram.Sum(replicas, c.supply.Quota(flavor)[choice.Resource].Free/int64(max(choice.Count, 1)))
		}
	}
	return replicas
}
