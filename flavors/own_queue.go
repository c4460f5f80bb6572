package flavors

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
)

// ownQueue is one of the ClusterQueues that Kaiwo makes: the default queue, or that of the DRA or of the elastic flavors. It
// gets the quota that is left after all other queues have had theirs.
type ownQueue struct {
	name   string
	family quota.Family
	// stored is the ClusterQueue of that name in the cluster, whoever made it, or nil.
	stored *kueue.ClusterQueue
	// fresh is what the queue is made from if there is none.
	fresh  rememberedQueue
	access settings.Access
}

// ownQueues returns all three, given those that are in the cluster and those that Kaiwo remembers.
func (p *planner) ownQueues(stored []kueue.ClusterQueue, access settings.Access, remembered map[string]rememberedQueue) []ownQueue {
	own := []ownQueue{{name: p.settings.DefaultQueue}, {name: DRAQueue(p.settings), family: quota.DRA}}
	own = append(own, ownQueue{name: ElasticQueue(p.settings), family: quota.Elastic})
	for i := range own {
		o := &own[i]
		if at := slices.IndexFunc(stored, func(queue kueue.ClusterQueue) bool { return queue.Name == o.name }); at >= 0 {
			o.stored = &stored[at]
		}
		var known bool
		o.access = access
		if o.fresh, known = remembered[o.name]; !known {
			o.fresh = rememberedQueue{access, kueue.ClusterQueueSpec{
				CohortName:        kueue.CohortReference(p.settings.DefaultCohort),
				NamespaceSelector: selectorFor(access),
				Preemption: &kueue.ClusterQueuePreemption{
					WithinClusterQueue:  kueue.PreemptionPolicyLowerPriority,
					ReclaimWithinCohort: kueue.PreemptionPolicyAny,
				},
			}}
		}
		// Whoever an admin has kept out of the default queue must not be able to buy nodes.
		if usual := own[0].stored; !known && o.family == quota.Elastic && usual != nil {
			o.fresh.Spec.NamespaceSelector = usual.Spec.NamespaceSelector
		}
	}
	return own
}

// covers says whether a flavor belongs in this queue.
func (o ownQueue) covers(flavor string) bool {
	return quota.FamilyOf(flavor) == o.family
}

// desired returns one of Kaiwo's own queues as it should be, and notes on each flavor what had to be left out of it. elsewhere
// names the flavors that are in queues which Kaiwo does not manage.
func (p *planner) desired(o ownQueue, groups []*group, elsewhere sets.Set[string], left quota.ByFlavor) *kueue.ClusterQueue {
	queue := o.stored.DeepCopy()
	if queue == nil {
		queue = &kueue.ClusterQueue{TypeMeta: kueueKind("ClusterQueue"), ObjectMeta: managedMeta(o.name), Spec: *o.fresh.Spec.DeepCopy()}
		recordAccess(&queue.ObjectMeta, o.fresh.Access)
	}
	applyAccess(queue, o.access)
	var problem string
	if quota.Asks(queue) {
		problem = "the default queue keeps what the others leave, and takes no share, guarantee or limit; remove its quota annotations"
	}
	annotate(&queue.ObjectMeta, keys.Problem, problem)
	covered := p.coverageOf(o.name, groups, indexQueue(o.stored, elsewhere), o.covers)
	for g, problem := range covered.problems {
		g.problem, g.leftOut = problem, !slices.Contains(covered.groups, g)
	}
	queue.Spec.ResourceGroups = covered.resourceGroups(left, false)
	if o.stored == nil {
		dropChecksOfOtherFlavors(queue)
	}
	return queue
}

// reportUnmanaged notes on each flavor that it gets no quota from Kaiwo, because someone else made a ClusterQueue with
// this queue's name.
func (o ownQueue) reportUnmanaged(groups []*group) {
	for _, g := range groups {
		g.problem = fmt.Sprintf("Kaiwo did not make the ClusterQueue %s and uses it as it is, so no quota follows the nodes of %s; "+
			"keep its quota yourself, or name another queue in the setting defaultQueue", o.name, g.name)
	}
}
