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

// ownQueue is the default queue, or that of the DRA flavors. It gets what the teams leave.
type ownQueue struct {
	name string
	// all picks its flavors.
	all Share
	// stored is whichever queue has the name, or nil.
	stored *kueue.ClusterQueue
}

// holding returns the queue as it should be.
func (o ownQueue) holding(s settings.Settings, groups []*group, elsewhere sets.Set[string], quota ledger) *kueue.ClusterQueue {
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

func (o ownQueue) reportStranger(groups []*group) {
	for _, g := range groups {
		g.problem = fmt.Sprintf("Kaiwo did not make the ClusterQueue %s and uses it as it is, so no quota follows the nodes of %s; "+
			"keep its quota yourself, or name another queue in the setting defaultQueue", o.name, g.name)
	}
}
