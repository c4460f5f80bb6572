package queueing

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// quotaNode is a ClusterQueue or a cohort in Kueue's tree of quota.
type quotaNode struct {
	name     string
	parent   *quotaNode
	children []*quotaNode
	limits   map[records.FlavorResource]limits
	// record is nil for a cohort.
	record *records.ClusterQueue
	// inCycle is set on a cohort whose parent is also its descendant. The link to that parent is left out of the tree.
	inCycle bool
}

// limits are what an admin, or Kaiwo, has set for one resource in one flavor.
type limits struct {
	nominal int64
	// borrowing and lending are vram.Unlimited where no limit is set.
	borrowing, lending int64
}

// setLimits reads the quotas in the resource groups of a ClusterQueue or a cohort.
func (n *quotaNode) setLimits(groups []kueue.ResourceGroup, config settings.Kueue) {
	n.limits = map[records.FlavorResource]limits{}
	for _, group := range groups {
		for _, entry := range group.Flavors {
			for _, given := range entry.Resources {
				if name := given.Name; !config.Excludes(string(name)) {
					n.limits[records.FlavorResource{Flavor: string(entry.Name), Resource: name}] = limits{
						vram.AmountOf(name, given.NominalQuota), limitOf(name, given.BorrowingLimit), limitOf(name, given.LendingLimit),
					}
				}
			}
		}
	}
}

func limitOf(name corev1.ResourceName, limit *resource.Quantity) int64 {
	if limit == nil {
		return vram.Unlimited
	}
	return vram.AmountOf(name, *limit)
}

func (n *quotaNode) limitsOf(key records.FlavorResource) limits {
	if l, found := n.limits[key]; found {
		return l
	}
	return limits{borrowing: vram.Unlimited, lending: vram.Unlimited}
}

// join puts the node under a parent, or marks it if that would close a cycle.
func (n *quotaNode) join(parent *quotaNode) {
	if parent.root() == n {
		n.inCycle = true
		return
	}
	n.parent, parent.children = parent, append(parent.children, n)
}

func (n *quotaNode) root() *quotaNode {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

// height is the distance to the furthest ClusterQueue or empty cohort below.
func (n *quotaNode) height() int {
	height := 0
	for _, child := range n.children {
		height = max(height, child.height()+1)
	}
	return height
}

// ledger does Kueue's arithmetic of borrowing and lending over the tree, for one set of quotas and usage.
// It follows pkg/cache/scheduler/resource_node.go in Kueue, which does not export it. It is for one goroutine.
type ledger struct {
	limits func(*quotaNode, records.FlavorResource) limits
	// used has the usage of each ClusterQueue, and balances remembers the sums over subtrees.
	used     map[entry]int64
	balances map[entry]balance
}

// entry is one resource of one flavor at one node of the tree.
type entry struct {
	node *quotaNode
	key  records.FlavorResource
}

// balance is the state of a subtree.
type balance struct {
	// quota is the node's own, plus what its children lend. Of that, kept is what it lends to nobody.
	quota, kept int64
	// used is the node's own usage, plus what its children use beyond what they keep.
	used int64
}

func newLedger(limits func(*quotaNode, records.FlavorResource) limits, used map[entry]int64) *ledger {
	return &ledger{limits: limits, used: used, balances: map[entry]balance{}}
}

// charge adds to a ClusterQueue's usage. A negative amount gives quota back.
func (l *ledger) charge(queue *quotaNode, key records.FlavorResource, amount int64) {
	l.used[entry{queue, key}] = vram.Sum(l.used[entry{queue, key}], amount)
	for node := queue; node != nil; node = node.parent {
		delete(l.balances, entry{node, key})
	}
}

// balance sums the quota and the usage of a node's subtree, and caches the result.
func (l *ledger) balance(node *quotaNode, key records.FlavorResource) balance {
	if b, known := l.balances[entry{node, key}]; known {
		return b
	}
	own := l.limits(node, key)
	b := balance{quota: own.nominal, used: l.used[entry{node, key}]}
	for _, child := range node.children {
		below := l.balance(child, key)
		b.quota = vram.Sum(b.quota, below.quota-below.kept)
		b.used = vram.Sum(b.used, max(0, below.used-below.kept))
	}
	b.kept = max(0, b.quota-own.lending)
	l.balances[entry{node, key}] = b
	return b
}

// keptFree is the unused part of the quota that is lent to nobody.
func (b balance) keptFree() int64 {
	return max(0, b.kept-b.used)
}

// available is what a node can grant, from its own quota and by borrowing. It is negative if more than that is in use.
func (l *ledger) available(node *quotaNode, key records.FlavorResource) int64 {
	b := l.balance(node, key)
	if node.parent == nil {
		return b.quota - b.used
	}
	lent, drawn := b.quota-b.kept, max(0, b.used-b.kept)
	fromParent := min(l.available(node.parent, key), vram.Sum(lent, l.limits(node, key).borrowing)-drawn)
	return vram.Sum(b.keptFree(), fromParent)
}

// borrowing says how far up the tree a ClusterQueue must reach for an amount: 0 if its own quota holds it, and else the height of the
// lowest cohort that does. Kueue serves the lower first. Reclaimable is set if the amount is within the quota of something below the
// root, so that it could be taken back from the rest of the tree.
func (l *ledger) borrowing(queue *quotaNode, key records.FlavorResource, amount int64) (height int, reclaimable bool) {
	for node := queue; node != nil; node = node.parent {
		b := l.balance(node, key)
		if b.used+amount <= b.quota {
			return node.height(), node.parent != nil
		}
		amount -= b.keptFree()
	}
	return queue.root().height(), false
}

// unused is all the quota that is left in a subtree, whether it is lent or kept.
func (l *ledger) unused(node *quotaNode, key records.FlavorResource) int64 {
	b := l.balance(node, key)
	return vram.Sum(max(0, b.quota-b.used), l.keptFreeBelow(node, key))
}

// keptFreeBelow sums the unused quota that a node's descendants lend to nobody.
func (l *ledger) keptFreeBelow(node *quotaNode, key records.FlavorResource) int64 {
	var free int64
	for _, child := range node.children {
		free = vram.Sum(free, vram.Sum(l.balance(child, key).keptFree(), l.keptFreeBelow(child, key)))
	}
	return free
}
