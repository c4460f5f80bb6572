// Package flavors turns nodes into Kueue's ResourceFlavors and ClusterQueue quota. Nodes with the same hardware (their
// shape) share a flavor, and a flavor's quota is the sum of its usable nodes.
//
// A planner compares a Cluster with what it should be and lists the next writes. The controller sends them to the API
// server and Preview applies them in memory, so the two cannot disagree.
package flavors

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic"
)

// Cluster holds the objects that this package reads and writes: nodes and their ResourceSlices, and Kueue's flavors,
// queues and topologies.
type Cluster struct {
	Nodes      []corev1.Node
	Flavors    []kueue.ResourceFlavor
	Queues     []kueue.ClusterQueue
	Topologies []kueue.Topology
	Slices     []resourcev1.ResourceSlice
	// Cohorts are read for the quota that they hold themselves.
	Cohorts      []kueue.Cohort
	ElasticPools []infra.ElasticPool
	// ElasticPoolsUnknown is set if those could not be read. The pools are then taken to be as their flavors record them.
	ElasticPoolsUnknown bool
}

// Managed reports whether Kaiwo made an object. An admin's copy of one of Kaiwo's flavors has the managed-by label too,
// so a flavor must also select nodes by its own name, or be named after its ElasticPool.
func Managed(object metav1.Object) bool {
	if flavor, is := object.(*kueue.ResourceFlavor); is && flavor.Spec.NodeLabels[keys.NodePool] != flavor.Name {
		return elastic.IsOurs(flavor)
	}
	return object.GetLabels()[keys.ManagedBy] == keys.Kaiwo
}

// managedMeta returns the metadata of a new object, labelled as made by Kaiwo.
func managedMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{keys.ManagedBy: keys.Kaiwo}}
}

// Usable reports whether a node is Ready and uncordoned, and so takes new work.
func Usable(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && isReady(node)
}

// countsTowardsQuota is true for a usable node, and for one that a policy is emptying. The work that is left there still holds quota, which
// would otherwise be missing for the free GPUs of other nodes. Kueue's topology keeps new work off it all the same.
func countsTowardsQuota(node *corev1.Node) bool {
	return Usable(node) || metav1.HasAnnotation(node.ObjectMeta, keys.Emptying) && isReady(node)
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// LocalQueueName returns the name of the LocalQueue that leads to a ClusterQueue.
func LocalQueueName(clusterQueue string) string {
	// Kueue sends every unlabelled pod of a namespace to a LocalQueue called default.
	if clusterQueue == "default" {
		return "default-queue"
	}
	return clusterQueue
}

// Preview returns the cluster as the operator would leave it. The map says, by node name, why a node has no flavor or
// no quota. Preview does not change its argument, but the result shares unchanged objects with it.
func Preview(s settings.Settings, c Cluster) (Cluster, map[string]string) {
	planner := newPlanner(s)
	for {
		next := planner.nextWrites(c)
		if next.empty() {
			return c, next.problems
		}
		nodes := make([]change[corev1.Node], len(next.nodes))
		for i, m := range next.nodes {
			nodes[i] = change[corev1.Node]{from: m.node, to: m.appliedTo(m.node)}
		}
		c = Cluster{
			Nodes:      applied(c.Nodes, nodes),
			Flavors:    applied(c.Flavors, slices.Concat(next.flavors, next.retired)),
			Queues:     applied(c.Queues, next.queues),
			Topologies: applied(c.Topologies, next.topologies),
			Slices:     c.Slices,
			Cohorts:    c.Cohorts,

			ElasticPools: applied(c.ElasticPools, next.pools), ElasticPoolsUnknown: c.ElasticPoolsUnknown,
		}
	}
}

// applied returns a copy of objects with the changes made, and new objects at its end.
func applied[T any](objects []T, changes []change[T]) []T {
	replaced := make(map[*T]*T, len(changes))
	var created []T
	for _, c := range changes {
		if c.from == nil {
			created = append(created, *c.to)
		} else {
			replaced[c.from] = c.to
		}
	}
	var result []T
	for i := range objects {
		if to, changed := replaced[&objects[i]]; !changed {
			result = append(result, objects[i])
		} else if to != nil {
			result = append(result, *to)
		}
	}
	return append(result, created...)
}
