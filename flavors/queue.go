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

// queueIndex says how each flavor is used in one ClusterQueue whose quota Kaiwo manages. It decides when a flavor may
// leave the queue.
type queueIndex struct {
	// stored is the queue as it is in the cluster. It is nil for one of Kaiwo's own queues that is yet to be made.
	stored *kueue.ClusterQueue
	// listed are the flavors that have an entry in the queue, withQuota those whose quota is above zero, and reserved
	// those in which work holds quota.
	listed, withQuota, reserved sets.Set[string]
	// checked are the flavors that an admission check of the queue names. Kueue refuses to drop them.
	checked sets.Set[string]
	// elsewhere are the flavors that are listed by queues which Kaiwo does not manage.
	elsewhere sets.Set[string]
}

func indexQueue(queue *kueue.ClusterQueue, elsewhere sets.Set[string]) queueIndex {
	index := queueIndex{
		stored: queue, listed: sets.New[string](), withQuota: sets.New[string](), checked: sets.New[string](), elsewhere: elsewhere,
	}
	if queue != nil {
		index.read(queue)
	}
	return index
}

// namedBy returns the flavors that are listed by the queues for which test is true.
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
			q.withQuota.Insert(string(entry.Name))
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

// wants reports whether the queue should have an entry for a flavor. covered says whether the queue's share includes that flavor.
func (q *queueIndex) wants(g *group, covered bool) bool {
	switch {
	case q.pinned(g.name):
		return true
	case len(g.members) == 0 || !covered:
		// An entry that is no longer needed first goes to zero quota, and is dropped later. Only a status written after
		// that shows that no work was admitted in between.
		return q.listed.Has(g.name) && (g.labelled && covered || q.withQuota.Has(g.name) || !statusIsCurrent(q.stored))
	case g.terminating():
		// Kueue keeps a deleted flavor for as long as any queue lists it. Dropping the entry frees the name for a new
		// flavor, but that is of no use while another queue lists it, or while no node is readable enough to make the
		// flavor again.
		return q.elsewhere.Has(g.name) || q.listed.Has(g.name) && !slices.ContainsFunc(g.members, (*member).readable)
	}
	return true
}

// entries returns the flavor entries of all the queue's resource groups.
func entries(queue *kueue.ClusterQueue) []kueue.FlavorQuotas {
	var all []kueue.FlavorQuotas
	for _, resourceGroup := range queue.Spec.ResourceGroups {
		all = append(all, resourceGroup.Flavors...)
	}
	return all
}

// reservedFlavors returns the flavors in which work holds some of the queue's quota.
func reservedFlavors(queue *kueue.ClusterQueue) sets.Set[string] {
	reserved := sets.New[string]()
	for _, usage := range queue.Status.FlavorsReservation {
		if slices.ContainsFunc(usage.Resources, func(r kueue.ResourceUsage) bool { return !r.Total.IsZero() }) {
			reserved.Insert(string(usage.Name))
		}
	}
	return reserved
}

// statusIsCurrent reports whether Kueue has updated the queue's status since its spec last changed.
func statusIsCurrent(queue *kueue.ClusterQueue) bool {
	var observed int64
	if active := meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive); active != nil {
		observed = active.ObservedGeneration
	}
	return observed >= queue.Generation
}

// queueWrites returns the changes that the teams' ClusterQueues and Kaiwo's own need. The teams take their shares
// first, and Kaiwo's queues get the rest. It also notes on each flavor what Kaiwo's queues had to leave out.
func (p *planner) queueWrites(groups []*group, queues []kueue.ClusterQueue) []change[kueue.ClusterQueue] {
	var changes []change[kueue.ClusterQueue]
	write := func(from, to *kueue.ClusterQueue) {
		if !equality.Semantic.DeepEqual(from, to) {
			changes = append(changes, change[kueue.ClusterQueue]{from: from, to: to})
		}
	}
	own := []ownQueue{{name: p.settings.DefaultQueue}, {name: DRAQueue(p.settings), all: Share{flavors: []string{draPrefix + "*"}}}}
	var optedIn, managed []*kueue.ClusterQueue
	for i := range queues {
		queue := &queues[i]
		at := slices.IndexFunc(own, func(o ownQueue) bool { return o.name == queue.Name })
		if at >= 0 {
			own[at].stored = queue
		}
		switch {
		case at >= 0 && Managed(queue):
			managed = append(managed, queue)
		case optsIn(queue):
			optedIn = append(optedIn, queue)
		case queue.Annotations[keys.QuotaApplied] != "":
			write(queue, withShareStatus(queue, team{}))
		}
	}
	teams := grantShares(optedIn, groups)
	for _, t := range teams {
		if t.share != nil {
			managed = append(managed, t.stored)
		}
	}
	elsewhere := namedBy(queues, func(queue *kueue.ClusterQueue) bool { return !slices.Contains(managed, queue) })
	quota := remainingQuota{}
	for _, t := range teams {
		queue := withShareStatus(t.stored, *t)
		if t.share != nil {
			covered := coverageOf(t.stored.Name, groups, indexQueue(t.stored, elsewhere), *t.share)
			queue.Spec.ResourceGroups = covered.resourceGroups(quota, t.share)
			keepBorrowingLimits(t.stored, queue)
		}
		write(t.stored, queue)
	}
	for _, o := range own {
		covered := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !o.all.Covers(g.name) })
		switch {
		case o.stored == nil && len(covered) == 0 && o.name != p.settings.DefaultQueue:
			// The DRA queue is not made until there is a DRA flavor.
		case o.stored == nil || Managed(o.stored):
			write(o.stored, o.desired(p.settings, covered, elsewhere, quota))
		case !slices.Contains(managed, o.stored):
			o.reportUnmanaged(covered)
		}
	}
	return changes
}

// coverageOf returns the flavors and resources that the named queue should list, given its share.
func coverageOf(name string, groups []*group, index queueIndex, share Share) coverage {
	wanted := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !index.wants(g, share.Covers(g.name)) })
	return fitWithinLimits(name, wanted, index)
}

// withShareStatus returns a copy of a team's queue, annotated with the share that is in force and with any problem.
func withShareStatus(stored *kueue.ClusterQueue, t team) *kueue.ClusterQueue {
	queue, applied := stored.DeepCopy(), ""
	if t.share != nil {
		applied = t.share.String()
	}
	annotate(&queue.ObjectMeta, keys.QuotaApplied, applied)
	annotate(&queue.ObjectMeta, keys.Problem, t.problem)
	return queue
}

// keepBorrowingLimits copies the borrowing limits that an admin set to the regenerated queue. It does not copy a
// lendingLimit, because Kueue would refuse a quota that falls below it.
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
