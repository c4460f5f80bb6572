package inventory

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
)

// +kubebuilder:rbac:groups="",resources=nodes;pods;namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=limitranges;resourcequotas,verbs=list;watch
// +kubebuilder:rbac:groups=node.k8s.io,resources=runtimeclasses,verbs=list;watch
// +kubebuilder:rbac:groups=scheduling.k8s.io,resources=priorityclasses,verbs=list;watch
// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaims,verbs=list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=resourceflavors;topologies;clusterqueues;cohorts;localqueues;workloadpriorityclasses;workloads,verbs=get;list;watch

// Objects is what a snapshot is made from where nothing is watched, as in the command line.
type Objects struct {
	flavors.Cluster

	Pods        []corev1.Pod
	Namespaces  []corev1.Namespace
	Cohorts     []kueue.Cohort
	LocalQueues []kueue.LocalQueue
	Priorities  []kueue.WorkloadPriorityClass
	Workloads   []kueue.Workload
	Policies    []infra.PartitioningPolicy
	Claims      []resourcev1.ResourceClaim

	LimitRanges    []corev1.LimitRange
	ResourceQuotas []corev1.ResourceQuota
	// If one of these lists is nil, and not just empty, any class of its kind that a pod names is taken to exist.
	RuntimeClasses []nodev1.RuntimeClass
	PodPriorities  []schedulingv1.PriorityClass
}

// kinds lists what a snapshot is made from. The informers and NewSnapshot both go by it, so they cannot read different things.
var kinds = []kind{
	kindOf(records.OfNode, func(o *Objects, s *records.Set) ([]corev1.Node, *map[string]*records.Node) {
		return o.Nodes, &s.Nodes
	}),
	kindOf(records.OfPod, func(o *Objects, s *records.Set) ([]corev1.Pod, *map[string]*records.Pod) {
		return o.Pods, &s.Pods
	}),
	kindOf(records.OfClaim, func(o *Objects, s *records.Set) ([]resourcev1.ResourceClaim, *map[string]*records.Pod) {
		return o.Claims, &s.Claims
	}),
	kindOf(records.OfNamespace, func(o *Objects, s *records.Set) ([]corev1.Namespace, *map[string]*records.Namespace) {
		return o.Namespaces, &s.Namespaces
	}),
	kindOf(records.OfLimitRange, func(o *Objects, s *records.Set) ([]corev1.LimitRange, *map[string]*records.LimitRange) {
		return o.LimitRanges, &s.LimitRanges
	}),
	kindOf(records.OfResourceQuota, func(o *Objects, s *records.Set) ([]corev1.ResourceQuota, *map[string]*records.ResourceQuota) {
		return o.ResourceQuotas, &s.ResourceQuotas
	}),
	kindOf(records.OfRuntimeClass, func(o *Objects, s *records.Set) ([]nodev1.RuntimeClass, *map[string]*nodev1.RuntimeClass) {
		return o.RuntimeClasses, &s.RuntimeClasses
	}),
	kindOf(records.OfPodPriorityClass,
		func(o *Objects, s *records.Set) ([]schedulingv1.PriorityClass, *map[string]*records.PodPriorityClass) {
			return o.PodPriorities, &s.PodPriorities
		}),
	kindOf(records.OfFlavor, func(o *Objects, s *records.Set) ([]kueue.ResourceFlavor, *map[string]*records.Flavor) {
		return o.Flavors, &s.Flavors
	}),
	kindOf(records.OfTopology, func(o *Objects, s *records.Set) ([]kueue.Topology, *map[string]*records.KueueTopology) {
		return o.Topologies, &s.Topologies
	}),
	kindOf(records.OfClusterQueue, func(o *Objects, s *records.Set) ([]kueue.ClusterQueue, *map[string]*records.ClusterQueue) {
		return o.Queues, &s.Queues
	}),
	kindOf(records.OfCohort, func(o *Objects, s *records.Set) ([]kueue.Cohort, *map[string]*records.Cohort) {
		return o.Cohorts, &s.Cohorts
	}),
	kindOf(records.OfLocalQueue, func(o *Objects, s *records.Set) ([]kueue.LocalQueue, *map[string]*records.LocalQueue) {
		return o.LocalQueues, &s.LocalQueues
	}),
	kindOf(records.OfPriorityClass, func(o *Objects, s *records.Set) ([]kueue.WorkloadPriorityClass, *map[string]*records.PriorityClass) {
		return o.Priorities, &s.Priorities
	}),
	kindOf(records.OfWorkload, func(o *Objects, s *records.Set) ([]kueue.Workload, *map[string]*records.Workload) {
		return o.Workloads, &s.Workloads
	}),
	kindOf(records.OfPolicy, func(o *Objects, s *records.Set) ([]infra.PartitioningPolicy, *map[string]*records.Policy) {
		return o.Policies, &s.Policies
	}),
}

// kind keeps the records of one kind of object.
type kind struct {
	// empty is an object of the kind, by which its informer is found.
	empty client.Object
	// store puts an object's record into a set, or removes it for nil, and says whether that changed the set.
	store func(set *records.Set, key string, object client.Object) (changed bool)
	// load stores all objects of the kind.
	load func(*records.Set, *Objects)
	// unshare gives a copied set its own map of the kind's records.
	unshare func(*records.Set)
}

// kindOf takes the function that makes a kind's record, and one that finds the kind among the objects and among the records.
func kindOf[T, R any, P interface {
	*T
	client.Object
}](recordOf func(P) *R, fields func(*Objects, *records.Set) ([]T, *map[string]*R)) kind {
	recordsIn := func(set *records.Set) *map[string]*R {
		_, all := fields(&Objects{}, set)
		if *all == nil {
			*all = map[string]*R{}
		}
		return all
	}
	k := kind{empty: P(new(T))}
	k.store = func(set *records.Set, key string, object client.Object) bool {
		var record *R
		if typed, ok := object.(P); ok {
			record = recordOf(typed)
		}
		all := *recordsIn(set)
		changed := !reflect.DeepEqual(all[key], record)
		// An equal record is stored too, because the old one points into an object that could otherwise be collected.
		all[key] = record
		if record == nil {
			delete(all, key)
		}
		return changed
	}
	k.load = func(set *records.Set, objects *Objects) {
		all, _ := fields(objects, set)
		recordsIn(set)
		for i := range all {
			k.store(set, cache.MetaObjectToName(P(&all[i])).String(), P(&all[i]))
		}
	}
	k.unshare = func(set *records.Set) {
		all := recordsIn(set)
		*all = maps.Clone(*all)
	}
	return k
}
