package flavors

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// queueIndex says what the ClusterQueues hold of each flavor.
type queueIndex struct {
	// stored is the queue with the default name, whoever made it.
	stored *kueue.ClusterQueue
	// listed, funded and reserved are the flavors with an entry, with quota and with work in our queue.
	listed, funded, reserved sets.Set[string]
	// checked are those that an admission check of our queue names. Kueue refuses to drop them.
	checked sets.Set[string]
	// elsewhere are those that someone else's queue names.
	elsewhere sets.Set[string]
}

func indexQueues(queues []kueue.ClusterQueue, defaultName string) queueIndex {
	index := queueIndex{listed: sets.New[string](), funded: sets.New[string](), checked: sets.New[string](), elsewhere: sets.New[string]()}
	for i := range queues {
		queue := &queues[i]
		if queue.Name == defaultName {
			index.stored = queue
		}
		if queue.Name == defaultName && Managed(queue) {
			index.readOurs(queue)
			continue
		}
		for _, entry := range entries(queue) {
			index.elsewhere.Insert(string(entry.Name))
		}
	}
	return index
}

func (q *queueIndex) readOurs(queue *kueue.ClusterQueue) {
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

func (q *queueIndex) names(flavor string) bool {
	return q.listed.Has(flavor) || q.elsewhere.Has(flavor)
}

// pinned reports whether a flavor's entry cannot be dropped from our queue now.
func (q *queueIndex) pinned(flavor string) bool {
	return q.listed.Has(flavor) && (q.reserved.Has(flavor) || q.checked.Has(flavor))
}

// wants reports whether our queue should have an entry for a flavor.
func (q *queueIndex) wants(g *group) bool {
	switch {
	case q.pinned(g.name):
		return true
	case len(g.members) == 0:
		// Only a status written after the quota reached zero shows that no work slipped in.
		return q.listed.Has(g.name) && (g.carried || q.funded.Has(g.name) || !statusIsCurrent(q.stored))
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

// planDefaultQueue returns the write that the default queue needs, if any, and notes on each group what it lacks there.
func (p *planner) planDefaultQueue(groups []*group, queues queueIndex) []change[kueue.ClusterQueue] {
	name := p.settings.DefaultQueue
	if queues.stored != nil && !Managed(queues.stored) {
		for _, g := range groups {
			g.problem = fmt.Sprintf("Kaiwo did not make the ClusterQueue %s and uses it as it is, so no quota follows the nodes of %s; "+
				"keep its quota yourself, or name another queue in the setting defaultQueue", name, g.name)
		}
		return nil
	}
	queue := queues.stored.DeepCopy()
	if queue == nil {
		queue = p.newDefaultQueue()
	}
	wanted := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !queues.wants(g) })
	queue.Spec.ResourceGroups = fit(name, wanted, queues).resourceGroups()
	if equality.Semantic.DeepEqual(queues.stored, queue) {
		return nil
	}
	return []change[kueue.ClusterQueue]{{from: queues.stored, to: queue}}
}

func (p *planner) newDefaultQueue() *kueue.ClusterQueue {
	return &kueue.ClusterQueue{
		TypeMeta:   kueueKind("ClusterQueue"),
		ObjectMeta: managedMeta(p.settings.DefaultQueue),
		Spec: kueue.ClusterQueueSpec{
			CohortName:        kueue.CohortReference(p.settings.DefaultCohort),
			NamespaceSelector: &metav1.LabelSelector{},
			Preemption: &kueue.ClusterQueuePreemption{
				WithinClusterQueue:  kueue.PreemptionPolicyLowerPriority,
				ReclaimWithinCohort: kueue.PreemptionPolicyAny,
			},
		},
	}
}
