package queueing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Queues are a cluster's ClusterQueues, linked into cohorts, with the quota that admitted Workloads hold in them.
type Queues struct {
	ByName map[string]*Queue

	set     *records.Set
	cluster *pools.Cluster
	held    map[entry]int64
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
	config     settings.Kueue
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
		node.setLimits(spec.ResourceGroups, set.Kueue)
		if spec.ParentName != "" {
			node.join(cohort(spec.ParentName))
		}
	}

	qs := &Queues{
		ByName: make(map[string]*Queue, len(set.Queues)), set: set, cluster: cluster,
		held: map[entry]int64{}, heldByPriority: map[entry]map[int32]int64{},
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
	node := &quotaNode{name: record.Name, record: record}
	queue := &Queue{ClusterQueue: record, node: node, namespaces: labels.Nothing(), config: set.Kueue, allTopology: true}
	if selector, err := metav1.LabelSelectorAsSelector(record.Spec.NamespaceSelector); err == nil {
		queue.namespaces = selector
	}
	node.setLimits(record.Spec.ResourceGroups, set.Kueue)
	for _, group := range record.Spec.ResourceGroups {
		var listed []*Flavor
		covers := slices.DeleteFunc(slices.Clone(group.CoveredResources), func(name corev1.ResourceName) bool {
			return set.Kueue.Excludes(string(name))
		})
		for _, quotas := range group.Flavors {
			if flavor := cluster.Flavors[string(quotas.Name)]; flavor != nil {
				listed = append(listed, &Flavor{Flavor: flavor, Covers: covers, queue: queue})
				queue.allTopology = queue.allTopology && flavor.Spec.TopologyName != nil
			}
		}
		if len(listed) > 0 {
			queue.groups, queue.Flavors = append(queue.groups, listed), append(queue.Flavors, listed...)
		}
	}
	return queue
}

// Covers says whether the queue has quota, even of zero, for a resource.
func (q *Queue) Covers(name corev1.ResourceName) bool {
	return slices.ContainsFunc(q.groups, func(group []*Flavor) bool { return slices.Contains(group[0].Covers, name) })
}

// HasChecks says whether the flavor's queue has admission checks.
func (f *Flavor) HasChecks() bool {
	return f.queue.Spec.AdmissionChecksStrategy != nil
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

// MakesLocalQueuesFor says whether Kaiwo makes a LocalQueue for a queue when work needs one.
func (qs *Queues) MakesLocalQueuesFor(queue *Queue) bool {
	for _, topology := range qs.set.Topologies {
		if topology.Closed {
			return queue.Generated
		}
	}
	return true
}

// LocalQueueFor returns the LocalQueue through which a namespace reaches a ClusterQueue. That is the one of the same name, unless it
// neither exists nor would be made, and an admin has made another.
func (qs *Queues) LocalQueueFor(namespace, clusterQueue string) string {
	usual := flavors.LocalQueueName(clusterQueue)
	if queue := qs.ByName[clusterQueue]; queue == nil || qs.MakesLocalQueuesFor(queue) || qs.set.LocalQueues[namespace+"/"+usual] != nil {
		return usual
	}
	var others []string
	for key, local := range qs.set.LocalQueues {
		if name, inNamespace := strings.CutPrefix(key, namespace+"/"); inNamespace && local.ClusterQueue == clusterQueue {
			others = append(others, name)
		}
	}
	if len(others) == 0 {
		return usual
	}
	return slices.Min(others)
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

// RootCohort returns the name of the cohort at the top of the queue's tree. It is empty if the queue is in none.
func (q *Queue) RootCohort() string {
	if q.node.parent == nil {
		return ""
	}
	return q.node.root().name
}
