package inventory

import (
	"fmt"
	"maps"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// claim is a number of replicas that wait with one choice.
type claim struct {
	// key is the same for claims on the same devices.
	key      string
	choice   kaiwo.Choice
	replicas int64
}

func newClaim(choice kaiwo.Choice, replicas int32) claim {
	choice = kaiwo.Choice{Resource: choice.Resource, Count: choice.Count, Affinity: onOurLabels(choice.Affinity)}
	return claim{key: fmt.Sprint(choice.Resource, choice.Count, choice.Affinity), choice: choice, replicas: int64(replicas)}
}

// backlog sums claims by queue and choice, so that its size does not grow with the work that waits.
type backlog map[backlogKey]claim

type backlogKey struct {
	queue, choice string
}

// add takes a sign of 1 or -1.
func (b backlog) add(queue string, c claim, sign int64) {
	key := backlogKey{queue, c.key}
	c.replicas = b[key].replicas + sign*c.replicas
	if b[key] = c; c.replicas == 0 {
		delete(b, key)
	}
}

// claimFrom sets devices of the pools aside for the backlog. Work that its own
// queue has no quota for claims nothing, since it could not use the devices.
func (s *Snapshot) claimFrom(pools []vram.Pool) {
	sorted := slices.SortedFunc(maps.Keys(s.waiting), func(a, b backlogKey) int {
		return slices.Compare([]string{a.choice, a.queue}, []string{b.choice, b.queue})
	})
	for _, key := range sorted {
		if c, queue := s.waiting[key], s.queues[key.queue]; queue != nil && queue.stopped() == "" {
			vram.Claim(pools, c.choice, min(c.replicas, queue.grantable(c.choice)))
		}
	}
}

// grantable is how many replicas with the choice the queue has free quota for.
func (q *queue) grantable(choice kaiwo.Choice) int64 {
	var replicas int64
	for _, offer := range q.offers {
		if slices.ContainsFunc(offer.pools, func(p *pool) bool { return vram.Covers(choice, p.Pool) }) {
			replicas = vram.Sum(replicas, offer.quota[choice.Resource].Free/int64(max(choice.Count, 1)))
		}
	}
	return replicas
}
