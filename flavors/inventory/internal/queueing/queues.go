package queueing

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Queues are a cluster's ClusterQueues, linked into cohorts, with the quota that admitted Workloads hold in them.
type Queues struct {
	ByName map[string]*Queue

	set  *records.Set
	held map[entry]int64
	// heldByPriority splits the same amounts by the priority of the work that holds them.
	heldByPriority map[entry]map[int32]int64
}

// Queue is a ClusterQueue.
type Queue struct {
	*records.ClusterQueue

	// Flavors are those of all its resource groups, in the order in which Kueue tries them.
	Flavors []*Flavor

	groups     [][]*Flavor
	node       *quotaNode
	namespaces labels.Selector
	// allTopology is set if every flavor has a topology. Kueue then places all pods on nodes, also those that do not ask for it.
	allTopology bool
}

// Flavor is a flavor as one queue lists it.
type Flavor struct {
	*pools.Flavor

	// Covers are the resources that the queue hands out in it.
	Covers []corev1.ResourceName

	queue *Queue
}

// NewQueues reads the queues, the cohorts and the admitted Workloads of a cluster.
func NewQueues(set *records.Set, cluster *pools.Cluster) *Queues {
	cohorts := map[kueue.CohortReference]*quotaNode{}
	cohort := func(name kueue.CohortReference) *quotaNode {
		if cohorts[name] == nil {
			cohorts[name] = &quotaNode{name: string(name)}
		}
		return cohorts[name]
	}
	for _, name := range slices.Sorted(maps.Keys(set.Cohorts)) {
		spec, node := set.Cohorts[name], cohort(kueue.CohortReference(name))
		node.setLimits(spec.ResourceGroups, cluster)
		if spec.ParentName != "" {
			node.join(cohort(spec.ParentName))
		}
	}

	qs := &Queues{
		ByName: make(map[string]*Queue, len(set.Queues)), set: set, held: map[entry]int64{}, heldByPriority: map[entry]map[int32]int64{},
	}
	for name, record := range set.Queues {
		queue := newQueue(record, set, cluster)
		if record.Spec.CohortName != "" {
			queue.node.join(cohort(record.Spec.CohortName))
		}
		qs.ByName[name] = queue
	}
	for _, workload := range set.Workloads {
		if admission := workload.Admission; admission != nil && qs.ByName[admission.ClusterQueue] != nil {
			for key, amount := range admission.Quota {
				at := entry{qs.ByName[admission.ClusterQueue].node, key}
				qs.held[at] = vram.Sum(qs.held[at], amount)
				if qs.heldByPriority[at] == nil {
					qs.heldByPriority[at] = map[int32]int64{}
				}
				qs.heldByPriority[at][workload.Priority] = vram.Sum(qs.heldByPriority[at][workload.Priority], amount)
			}
		}
	}
	return qs
}

func newQueue(record *records.ClusterQueue, set *records.Set, cluster *pools.Cluster) *Queue {
	queue := &Queue{ClusterQueue: record, node: &quotaNode{name: record.Name}, namespaces: labels.Nothing(), allTopology: true}
	if selector, err := metav1.LabelSelectorAsSelector(record.Spec.NamespaceSelector); err == nil {
		queue.namespaces = selector
	}
	if record.Share != nil {
		queue.node.share = record.Share.Of
	} else if record.Generated {
		queue.node.share = func(flavor string, total int64) int64 { return leftByTeams(set, flavor, total) }
	}
	queue.node.setLimits(record.Spec.ResourceGroups, cluster)
	for _, group := range record.Spec.ResourceGroups {
		var listed []*Flavor
		for _, quotas := range group.Flavors {
			if flavor := cluster.Flavors[string(quotas.Name)]; flavor != nil {
				listed = append(listed, &Flavor{Flavor: flavor, Covers: group.CoveredResources, queue: queue})
				queue.allTopology = queue.allTopology && flavor.Spec.TopologyName != nil
			}
		}
		if len(listed) > 0 {
			queue.groups, queue.Flavors = append(queue.groups, listed), append(queue.Flavors, listed...)
		}
	}
	return queue
}

// leftByTeams is the part of a flavor's total that no team's share takes, which goes to the default queue.
func leftByTeams(set *records.Set, flavor string, total int64) int64 {
	left := total
	for _, team := range set.Queues {
		if team.Share != nil {
			left = max(0, left-team.Share.Of(flavor, total))
		}
	}
	return left
}

// Covers says whether the queue has quota, even of zero, for a resource.
func (q *Queue) Covers(name corev1.ResourceName) bool {
	return slices.ContainsFunc(q.groups, func(group []*Flavor) bool { return slices.Contains(group[0].Covers, name) })
}

// Strict says whether the queue admits nothing behind a Workload that has to wait.
func (q *Queue) Strict() bool {
	return q.Spec.QueueingStrategy == kueue.StrictFIFO
}

// ClusterQueueOf returns the name of the ClusterQueue behind a LocalQueue, and whether that LocalQueue exists.
// One that does not is made on demand, for the ClusterQueue of the same name.
func (qs *Queues) ClusterQueueOf(namespace, localQueue string) (name string, exists bool) {
	if local := qs.set.LocalQueues[namespace+"/"+localQueue]; local != nil {
		return local.ClusterQueue, true
	}
	if localQueue == flavors.LocalQueueName(metav1.NamespaceDefault) {
		return metav1.NamespaceDefault, false
	}
	return localQueue, false
}

// Admits says whether a queue's namespaceSelector lets a namespace in. One that is too new to be known is let in.
func (qs *Queues) Admits(queue *Queue, namespace string) bool {
	known := qs.set.Namespaces[namespace]
	return known == nil || queue.namespaces.Matches(labels.Set(known.Labels))
}

// Stopped says why a queue admits nothing from a LocalQueue for now. It is empty if the way is open.
func (qs *Queues) Stopped(queue *Queue, namespace, localQueue string) string {
	local, policy := qs.set.LocalQueues[namespace+"/"+localQueue], ptr.Deref(queue.Spec.StopPolicy, kueue.None)
	switch root := queue.node.root(); {
	case local != nil && local.StopPolicy != kueue.None:
		return fmt.Sprintf("An admin has stopped LocalQueue %s (stopPolicy: %s).", localQueue, local.StopPolicy)
	case policy != kueue.None:
		return fmt.Sprintf("An admin has stopped ClusterQueue %s (stopPolicy: %s).", queue.Name, policy)
	case queue.Inactive != "":
		return fmt.Sprintf("ClusterQueue %s is not active. %s", queue.Name, queue.Inactive)
	case root.inCycle:
		return fmt.Sprintf("Kueue admits nothing through ClusterQueue %s, because the Cohort %s above it is its own ancestor. "+
			"Have an admin change that Cohort's parentName.", queue.Name, root.name)
	}
	return ""
}

// FreeQuota answers what the queues could grant, now or if a flavor had other nodes. It is for one goroutine.
type FreeQuota struct {
	queues  *Queues
	now     *ledger
	byTotal map[int64]*ledger
}

// Free is the quota that is left of one resource in one flavor.
type Free struct {
	// Queue is what one queue could grant, borrowing included. Cohort is what all queues under its root could grant together.
	Queue, Cohort int64
}

// FreeQuota counts only the admitted Workloads, and not those that are about to be.
func (qs *Queues) FreeQuota() *FreeQuota {
	return &FreeQuota{queues: qs, now: newLedger(nominalQuota, qs.held), byTotal: map[int64]*ledger{}}
}

// Now returns what is free with the quotas as they are written.
func (f *FreeQuota) Now(queue *Queue, key records.FlavorResource) Free {
	return freeIn(f.now, queue, key)
}

// WithTotal returns what would be free if the flavor's nodes had this total, once Kaiwo had rewritten the quotas that follow the nodes.
func (f *FreeQuota) WithTotal(queue *Queue, key records.FlavorResource, total int64) Free {
	if f.byTotal[total] == nil {
		f.byTotal[total] = newLedger(func(node *quotaNode, key records.FlavorResource) int64 {
			if node.share != nil {
				return node.share(key.Flavor, total)
			}
			return nominalQuota(node, key)
		}, f.queues.held)
	}
	return freeIn(f.byTotal[total], queue, key)
}

func freeIn(l *ledger, queue *Queue, key records.FlavorResource) Free {
	return Free{Queue: max(0, l.available(queue.node, key)), Cohort: l.unused(queue.node.root(), key)}
}

// RootCohort returns the name of the cohort at the top of the queue's tree. It is empty if the queue is in none.
func (q *Queue) RootCohort() string {
	if q.node.parent == nil {
		return ""
	}
	return q.node.root().name
}
