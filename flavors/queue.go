package flavors

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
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
		fromNodes := func(r kueue.ResourceQuota) bool {
			return !r.NominalQuota.IsZero() && r.NominalQuota.CmpInt64(noLimit) != 0
		}
		if slices.ContainsFunc(entry.Resources, fromNodes) {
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
	case g.empty() || !covered:
		// An entry that is no longer needed first goes to zero quota, and is dropped later. Only a status written after
		// that shows that no work was admitted in between.
		return q.listed.Has(g.name) && (g.labelled && covered || q.withQuota.Has(g.name) || !statusIsCurrent(q.stored))
	case g.terminating():
		// Kueue keeps a deleted flavor for as long as any queue lists it. Dropping the entry frees the name for a new
		// flavor, but that is of no use while another queue lists it, or while no node is readable enough to make the
		// flavor again.
		return q.elsewhere.Has(g.name) || q.listed.Has(g.name) && !g.canGrow() && !slices.ContainsFunc(g.members, (*member).readable)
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

// queueWrites returns the changes that the teams' ClusterQueues and Kaiwo's own need. It also notes on each flavor what Kaiwo's queues
// had to leave out, and whether admins have booked more of it than there is.
func (p *planner) queueWrites(groups []*group, c Cluster, own []ownQueue) []change[kueue.ClusterQueue] {
	var changes []change[kueue.ClusterQueue]
	write := func(from, to *kueue.ClusterQueue) {
		if !equality.Semantic.DeepEqual(from, to) {
			changes = append(changes, change[kueue.ClusterQueue]{from: from, to: to})
		}
	}
	var asking, managed []*kueue.ClusterQueue
	for i := range c.Queues {
		switch queue := &c.Queues[i]; {
		case Managed(queue) && slices.ContainsFunc(own, func(o ownQueue) bool { return o.stored == queue }):
			managed = append(managed, queue)
		case quota.Asks(queue):
			asking = append(asking, queue)
		case queue.Annotations[keys.QuotaApplied] != "":
			write(queue, withTerms(queue, nil, ""))
		}
	}
	slices.SortFunc(asking, func(a, b *kueue.ClusterQueue) int { return byAge(&a.ObjectMeta, &b.ObjectMeta) })
	var names []string
	for _, g := range slices.SortedFunc(slices.Values(groups), bySize) {
		names = append(names, g.name)
	}
	grants := quota.GrantAll(asking, names)
	var teams []quota.Team
	for _, grant := range grants {
		if queue := grant.Queue; grant.Terms != nil {
			// A deferred queue's part is still set aside, since its work runs on the same nodes through the admin's flavor.
			teams = append(teams, teamOf(grant))
			if !grant.Deferred {
				managed = append(managed, queue)
			}
		}
	}
	division := divide(groups, c, managed, teams)

	elsewhere := namedBy(c.Queues, func(queue *kueue.ClusterQueue) bool { return !slices.Contains(managed, queue) })
	for _, grant := range grants {
		if queue := grant.Queue; grant.Terms == nil || grant.Deferred {
			write(queue, withTerms(queue, grant.Terms, grant.Problem))
		} else {
			covered := p.coverageOf(queue.Name, groups, indexQueue(queue, elsewhere), grant.Terms.Share.Covers)
			write(queue, teamQueue(grant, division, covered))
		}
	}
	for _, o := range own {
		covered := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !o.covers(g.name) })
		switch {
		case o.stored == nil && len(covered) == 0 && o.family != quota.Usual:
			// Such a queue is not made until it has a flavor.
		case o.stored == nil || Managed(o.stored):
			write(o.stored, p.desired(o, covered, elsewhere, division.Left))
		case !slices.Contains(managed, o.stored):
			o.reportUnmanaged(covered)
		}
	}
	return changes
}

func teamOf(grant *quota.Grant) quota.Team {
	has := quota.ByFlavor{}.Add(grant.Queue.Spec.ResourceGroups)
	idle := sets.KeySet(has).Difference(reservedFlavors(grant.Queue))
	return quota.Team{Terms: *grant.Terms, Queue: grant.Queue.Name, Has: has, Idle: idle}
}

// divide hands out the flavors' quota. What Cohorts and the queues that are not managed hold comes off first, except for a default
// queue that was left behind under an earlier name, which would leave nothing for the new one.
func divide(groups []*group, c Cluster, managed []*kueue.ClusterQueue, teams []quota.Team) quota.Division {
	fixed := quota.ByFlavor{}
	for i := range c.Queues {
		if queue := &c.Queues[i]; !Managed(queue) && !slices.Contains(managed, queue) {
			fixed.Add(queue.Spec.ResourceGroups)
		}
	}
	for _, cohort := range c.Cohorts {
		fixed.Add(cohort.Spec.ResourceGroups)
	}
	supplies := make([]quota.Supply, len(groups))
	for i, g := range groups {
		supplies[i] = g.supply()
		if over := supplies[i].Overbooked(fixed[g.name]); len(over) > 0 && !g.empty() && (g.pool == nil || !g.pool.PassedOver()) {
			name := over[0]
			g.problem = fmt.Sprintf("ClusterQueues and Cohorts whose quota Kaiwo does not write have %s of %s in the flavor %s, and its "+
				"nodes in service have %s; lower their quota, or let it follow the nodes with the annotation %s",
				new(quantityOf(name, fixed[g.name][name])), name, g.name, new(quantityOf(name, supplies[i].Total[name])), keys.QuotaGPUs)
		}
	}
	return quota.Divide(supplies, fixed, teams)
}

// coverageOf returns the flavors and resources that the named queue should list, given which flavors it covers.
func (p *planner) coverageOf(name string, groups []*group, index queueIndex, covers func(flavor string) bool) coverage {
	wanted := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !index.wants(g, covers(g.name)) })
	return fitWithinLimits(name, wanted, index, p.settings.Kueue)
}
