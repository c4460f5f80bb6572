package queueing

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// OwnQuota is Quota without what the queue would have to borrow.
func (s Supply) OwnQuota(flavor *Flavor) map[corev1.ResourceName]vram.Quota {
	queue, quota, cloned := flavor.queue, s.Quota(flavor), false
	for _, name := range flavor.Covers {
		at := entry{queue.node, records.FlavorResource{Flavor: flavor.Name, Resource: name}}
		// What this supply gives back is the queue's own to take again.
		returned := quota[name].Free - s.model.left[flavor][name].Free
		unused := max(0, vram.Sum(queue.node.limitsOf(at.key).nominal-s.model.next.quota.used[at], returned))
		if unused >= quota[name].Free {
			continue
		}
		if !cloned {
			quota, cloned = maps.Clone(quota), true
		}
		quota[name] = vram.Quota{Limit: quota[name].Limit, Free: unused}
	}
	return quota
}

// QuotaByPreempting is Quota once the queue has reclaimed what it has lent, and preempted its own work below a priority, as far as its
// policies allow. It is an estimate for ranking pools, and does not look at who the borrowers are.
func (s Supply) QuotaByPreempting(flavor *Flavor, priority int32) map[corev1.ResourceName]vram.Quota {
	queue, quota := flavor.queue, s.Quota(flavor)
	policy := queue.Spec.Preemption
	if policy == nil {
		return quota
	}
	allows := func(given kueue.PreemptionPolicy) bool { return given != "" && given != kueue.PreemptionPolicyNever }
	quota = maps.Clone(quota)
	for _, name := range flavor.Covers {
		at := entry{queue.node, records.FlavorResource{Flavor: flavor.Name, Resource: name}}
		free := quota[name].Free
		if allows(policy.ReclaimWithinCohort) {
			free = max(free, queue.node.limitsOf(at.key).nominal-s.model.next.quota.used[at])
		}
		for below, amount := range s.model.heldByPriority[at] {
			if below < priority && allows(policy.WithinClusterQueue) {
				free = vram.Sum(free, amount)
			}
		}
		quota[name] = vram.Quota{Limit: quota[name].Limit, Free: free}
	}
	return quota
}
