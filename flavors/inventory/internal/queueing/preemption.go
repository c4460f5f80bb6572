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

// Unused returns how much of its nominal quota a queue's admitted work leaves. It is negative if the queue borrows.
func (f *FreeQuota) Unused(queue *Queue, key records.FlavorResource) int64 {
	return queue.node.limitsOf(key).nominal - f.held[entry{queue.node, key}]
}

// MayPreempt says whether work of some priority in a queue may preempt work of another, in the same queue or in one that borrows.
// It leaves out the preemptions that depend on age, on fair sharing or on borrowWithinCohort.
func (f *FreeQuota) MayPreempt(queue *Queue, key records.FlavorResource, priority int32, otherQueue string, otherPriority int32) bool {
	policies, other := queue.Spec.Preemption, f.ByName[otherQueue]
	if policies == nil || other == nil {
		return false
	}
	policy := policies.WithinClusterQueue
	if other != queue {
		if other.node.root() != queue.node.root() || f.Unused(other, key) >= 0 || f.Unused(queue, key) <= 0 {
			return false
		}
		policy = policies.ReclaimWithinCohort
	}
	return policy == kueue.PreemptionPolicyAny || policy != "" && policy != kueue.PreemptionPolicyNever && otherPriority < priority
}

// preemptible sums what the work holds that MayPreempt allows, in the queue itself and in the others.
func (f *FreeQuota) preemptible(queue *Queue, key records.FlavorResource, priority int32) (own, others int64) {
	for name, other := range f.ByName {
		for otherPriority, amount := range f.heldByPriority[entry{other.node, key}] {
			switch {
			case !f.MayPreempt(queue, key, priority, name, otherPriority):
			case other == queue:
				own = vram.Sum(own, amount)
			default:
				others = vram.Sum(others, amount)
			}
		}
	}
	return own, others
}

// HasVictims says whether MayPreempt allows any admitted work.
func (f *FreeQuota) HasVictims(queue *Queue, key records.FlavorResource, priority int32) bool {
	own, others := f.preemptible(queue, key, priority)
	return own > 0 || others > 0
}

// ByPreempting estimates what a queue could grant to work of some priority, once that had preempted all that it may.
func (f *FreeQuota) ByPreempting(queue *Queue, key records.FlavorResource, priority int32) int64 {
	own, others := f.preemptible(queue, key, priority)
	free := f.Now(queue, key).Queue
	return vram.Sum(max(free, min(f.Unused(queue, key), vram.Sum(free, others))), own)
}
