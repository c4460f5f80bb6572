package queueing

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// cheapRetry is the most Workloads that Kueue is made to try again for the sake of an answer. With more, it may simply be behind, and
// starting over would keep it from ever reaching the end of the line.
const cheapRetry = 200

// Overlooked is a Workload that Kueue should try again, with a node whose change would make it do so.
type Overlooked struct {
	UID          types.UID
	Flavor, Node string
}

// Overlooked lists the Workloads that Kueue would admit to a flavor with a topology, if only it tried them again. It adds those that
// want GPUs and have no answer from Kueue, without which they get no standbys and no overdue job is ended for them.
func (m *Model) Overlooked() []Overlooked {
	var all []Overlooked
	add := func(pending *Pending, node *pools.Node) {
		all = append(all, Overlooked{UID: pending.UID, Flavor: node.Labels[keys.NodePool], Node: node.Name})
	}
	for pending, a := range m.next.admitted {
		for _, b := range a.bookings {
			if b.byKueue && pending.LastAttempt == records.NoRoom {
				add(pending, b.node)
				break
			}
		}
	}
	if node := m.nodeInTopology(); node != nil && m.untried.answered <= cheapRetry {
		for _, pending := range m.untried.unanswered {
			if pending.WantsGPUs() {
				add(pending, node)
			}
		}
	}
	return all
}

// nodeInTopology returns a node of a generated flavor with a topology, or nil. When any such node changes, Kueue retries every queue.
func (m *Model) nodeInTopology() *pools.Node {
	for _, flavor := range m.cluster.Generated {
		if len(flavor.Levels) > 0 {
			return flavor.Nodes[0]
		}
	}
	return nil
}
