package flavors

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// queueIndex says what one of the queues that follow the nodes holds of each flavor.
type queueIndex struct {
	// stored is nil for a default queue that is yet to be made.
	stored *kueue.ClusterQueue
	// listed, funded and reserved are the flavors with an entry, with quota and with work in the queue.
	listed, funded, reserved sets.Set[string]
	// checked are those that an admission check of the queue names. Kueue refuses to drop them.
	checked sets.Set[string]
	// elsewhere are those that a queue names whose flavors are not ours to change.
	elsewhere sets.Set[string]
}

func indexQueue(queue *kueue.ClusterQueue, elsewhere sets.Set[string]) queueIndex {
	index := queueIndex{stored: queue, listed: sets.New[string](), funded: sets.New[string](), checked: sets.New[string](), elsewhere: elsewhere}
	if queue != nil {
		index.read(queue)
	}
	return index
}

// namedBy lists the flavors that those queues name which pass the test.
func namedBy(queues []kueue.ClusterQueue, test func(*kueue.ClusterQueue) bool) sets.Set[string] {
	names := sets.New[string]()
	for i := range queues {
		for _, entry := range entries(&queues[i]) {
			if test(&queues[i]) {
				names.Insert(string(entry.Name))
			}
		}
	}
	return names
}

func (q *queueIndex) read(queue *kueue.ClusterQueue) {
	q.reserved = reservedFlavors(queue)
	for _, entry := range entries(queue) {
		q.listed.Insert(string(entry.Name))
		if slices.ContainsFunc(entry.Resources, func(r kueue.ResourceQuota) bool { return !r.NominalQuota.IsZero() }) {
			q.funded.Insert(string(entry.Name))
		}
	}
	if strategy := queue.Spec.AdmissionChecksStrategy; strategy != nil {
		for _, check := range strategy.AdmissionChecks {
			for _, name := range check.OnFlavors {
				q.checked.Insert(string(name))
			}
		}
	}
}

// pinned reports whether a flavor's entry cannot be dropped from the queue now.
func (q *queueIndex) pinned(flavor string) bool {
	return q.listed.Has(flavor) && (q.reserved.Has(flavor) || q.checked.Has(flavor))
}

// wants reports whether the queue should have an entry for a flavor, which its share may not cover.
func (q *queueIndex) wants(g *group, covered bool) bool {
	switch {
	case q.pinned(g.name):
		return true
	case len(g.members) == 0 || !covered:
		// Only a status written after the quota reached zero shows that no work slipped in.
		return q.listed.Has(g.name) && (g.carried && covered || q.funded.Has(g.name) || !statusIsCurrent(q.stored))
	case g.terminating():
		// Kueue holds a deleted flavor while any queue names it. Letting go frees the name for a
		// new flavor, which is no use while another queue holds on or no node could found one.
		return q.elsewhere.Has(g.name) || q.listed.Has(g.name) && !slices.ContainsFunc(g.members, (*member).readable)
	}
	return true
}

func entries(queue *kueue.ClusterQueue) []kueue.FlavorQuotas {
	var all []kueue.FlavorQuotas
	for _, resourceGroup := range queue.Spec.ResourceGroups {
		all = append(all, resourceGroup.Flavors...)
	}
	return all
}

func reservedFlavors(queue *kueue.ClusterQueue) sets.Set[string] {
	reserved := sets.New[string]()
	for _, usage := range queue.Status.FlavorsReservation {
		if slices.ContainsFunc(usage.Resources, func(r kueue.ResourceUsage) bool { return !r.Total.IsZero() }) {
			reserved.Insert(string(usage.Name))
		}
	}
	return reserved
}

func statusIsCurrent(queue *kueue.ClusterQueue) bool {
	var observed int64
	if active := meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive); active != nil {
		observed = active.ObservedGeneration
	}
	return observed >= queue.Generation
}

// planQueues returns the writes that the teams' queues and our own need, and notes on each group what it lacks in the latter.
func (p *planner) planQueues(groups []*group, queues []kueue.ClusterQueue) []change[kueue.ClusterQueue] {
	var changes []change[kueue.ClusterQueue]
	write := func(from, to *kueue.ClusterQueue) {
		if !equality.Semantic.DeepEqual(from, to) {
			changes = append(changes, change[kueue.ClusterQueue]{from: from, to: to})
		}
	}
	own := []ownQueue{{name: p.settings.DefaultQueue}, {name: DRAQueue(p.settings), all: Share{flavors: []string{draPrefix + "*"}}}}
	var asking, following []*kueue.ClusterQueue
	for i := range queues {
		queue := &queues[i]
		at := slices.IndexFunc(own, func(o ownQueue) bool { return o.name == queue.Name })
		if at >= 0 {
			own[at].stored = queue
		}
		switch {
		case at >= 0 && Managed(queue):
			following = append(following, queue)
		case optsIn(queue):
			asking = append(asking, queue)
		case queue.Annotations[keys.QuotaApplied] != "":
			write(queue, recorded(queue, team{}))
		}
	}
	teams := settleShares(asking, groups)
	for _, t := range teams {
		if t.share != nil {
			following = append(following, t.stored)
		}
	}
	elsewhere, quota := namedBy(queues, func(queue *kueue.ClusterQueue) bool { return !slices.Contains(following, queue) }), ledger{}
	for _, t := range teams {
		queue := recorded(t.stored, *t)
		if t.share != nil {
			queue.Spec.ResourceGroups = coverageOf(t.stored.Name, groups, indexQueue(t.stored, elsewhere), *t.share).resourceGroups(quota, t.share)
			keepBorrowingLimits(t.stored, queue)
		}
		write(t.stored, queue)
	}
	for _, o := range own {
		covered := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !o.all.Covers(g.name) })
		switch {
		case o.stored == nil && len(covered) == 0 && o.name != p.settings.DefaultQueue:
		case o.stored == nil || Managed(o.stored):
			write(o.stored, o.holding(p.settings, covered, elsewhere, quota))
		case !slices.Contains(following, o.stored):
			o.reportStranger(covered)
		}
	}
	return changes
}

func coverageOf(name string, groups []*group, index queueIndex, share Share) coverage {
	return fit(name, slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !index.wants(g, share.Covers(g.name)) }), index)
}

// recorded returns a copy of a queue that says how its share stands.
func recorded(stored *kueue.ClusterQueue, t team) *kueue.ClusterQueue {
	queue, applied := stored.DeepCopy(), ""
	if t.share != nil {
		applied = t.share.String()
	}
	annotate(&queue.ObjectMeta, keys.QuotaApplied, applied)
	annotate(&queue.ObjectMeta, keys.Problem, t.problem)
	return queue
}

// keepBorrowingLimits carries an admin's over. A lendingLimit is not: Kueue would refuse a quota that falls below it.
func keepBorrowingLimits(from, to *kueue.ClusterQueue) {
	limits := map[string]*resource.Quantity{}
	for _, entry := range entries(from) {
		for _, quota := range entry.Resources {
			limits[string(entry.Name)+" "+string(quota.Name)] = quota.BorrowingLimit
		}
	}
	for _, entry := range entries(to) {
		for i, quota := range entry.Resources {
			entry.Resources[i].BorrowingLimit = limits[string(entry.Name)+" "+string(quota.Name)]
		}
	}
}
