package flavors

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// ownQueue is one of the two ClusterQueues that Kaiwo makes: the default queue, or the queue of the DRA flavors. It
// gets the quota that is left after the teams' queues have taken their shares.
type ownQueue struct {
	name string
	// all selects the flavors that belong in this queue.
	all Share
	// stored is the ClusterQueue of that name in the cluster, whoever made it, or nil.
	stored *kueue.ClusterQueue
}

// desired returns the ClusterQueue as it should be, and notes on each flavor what had to be left out of it. elsewhere
// names the flavors that are in queues which Kaiwo does not manage.
func (o ownQueue) desired(s settings.Settings, groups []*group, elsewhere sets.Set[string], quota remainingQuota) *kueue.ClusterQueue {
	queue := cmp.Or(o.stored.DeepCopy(), &kueue.ClusterQueue{
		TypeMeta:   kueueKind("ClusterQueue"),
		ObjectMeta: managedMeta(o.name),
		Spec: kueue.ClusterQueueSpec{
			CohortName:        kueue.CohortReference(s.DefaultCohort),
			NamespaceSelector: &metav1.LabelSelector{},
			Preemption: &kueue.ClusterQueuePreemption{
				WithinClusterQueue:  kueue.PreemptionPolicyLowerPriority,
				ReclaimWithinCohort: kueue.PreemptionPolicyAny,
			},
		},
	})
	var problem string
	if optsIn(queue) {
		problem = "the default queue keeps what the others leave, and takes no " + keys.QuotaShare
	}
	annotate(&queue.ObjectMeta, keys.Problem, problem)
	covered := coverageOf(o.name, groups, indexQueue(o.stored, elsewhere), o.all)
	for g, problem := range covered.problems {
		g.problem, g.leftOut = problem, !slices.Contains(covered.groups, g)
	}
	queue.Spec.ResourceGroups = covered.resourceGroups(quota, nil)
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
