package cluster

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// FromCache reads a cluster from the operator's cache, whose objects it shares and must not change. The pods of one namespace come from
// the API server, because the cache drops the labels by which a workload's own are found.
func FromCache(ctx context.Context, cache, live client.Reader, s settings.Settings, namespace string) (*State, error) {
	state := &State{Settings: s}
	state.RuntimeClasses, state.PodPriorities = []nodev1.RuntimeClass{}, []schedulingv1.PriorityClass{}
	own, err := list[corev1.Pod](ctx, live, &corev1.PodList{},
		client.InNamespace(namespace), client.MatchingFieldsSelector{Selector: unfinished})
	err = errors.Join(err,
		cached(ctx, cache, &corev1.NodeList{}, &state.Nodes),
		cached(ctx, cache, &corev1.PodList{}, &state.Pods),
		cached(ctx, cache, &corev1.NamespaceList{}, &state.Namespaces),
		cached(ctx, cache, &corev1.LimitRangeList{}, &state.LimitRanges),
		cached(ctx, cache, &corev1.ResourceQuotaList{}, &state.ResourceQuotas),
		cached(ctx, cache, &nodev1.RuntimeClassList{}, &state.RuntimeClasses),
		cached(ctx, cache, &schedulingv1.PriorityClassList{}, &state.PodPriorities),
		cached(ctx, cache, &resourcev1.ResourceSliceList{}, &state.Slices),
		cached(ctx, cache, &resourcev1.ResourceClaimList{}, &state.Claims),
		cached(ctx, cache, &kueue.ResourceFlavorList{}, &state.Flavors),
		cached(ctx, cache, &kueue.TopologyList{}, &state.Topologies),
		cached(ctx, cache, &kueue.ClusterQueueList{}, &state.Queues),
		cached(ctx, cache, &kueue.CohortList{}, &state.Cohorts),
		cached(ctx, cache, &kueue.LocalQueueList{}, &state.LocalQueues),
		cached(ctx, cache, &kueue.WorkloadPriorityClassList{}, &state.Priorities),
		cached(ctx, cache, &kueue.WorkloadList{}, &state.Workloads),
	)
	if !s.DisablePartitioning {
		err = errors.Join(err, cached(ctx, cache, &infra.PartitioningPolicyList{}, &state.Policies))
	}
	if err != nil {
		return nil, err
	}
	state.Pods = append(slices.DeleteFunc(state.Pods, func(pod corev1.Pod) bool { return pod.Namespace == namespace }), own...)
	state.ElasticPoolsUnknown = true // Their flavors say all that is needed.
	state.settle()
	return state, nil
}

// cached appends the objects of a kind, which the cluster need not serve.
func cached[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, cache client.Reader, all client.ObjectList, into *[]T) error {
	if err := cache.List(ctx, all, client.UnsafeDisableDeepCopy); meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return err
	}
	return meta.EachListItem(all, func(object runtime.Object) error {
		if item, ok := object.(P); ok {
			*into = append(*into, *item)
		}
		return nil
	})
}
