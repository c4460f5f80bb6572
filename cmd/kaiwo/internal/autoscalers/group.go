// Package autoscalers finds the groups of nodes that a cluster's autoscalers grow, and drafts an ElasticPool for each.
package autoscalers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Group is what can be seen of one group of nodes, which may have none.
type Group struct {
	// Kind is the autoscaler's word for it, such as NodePool.
	Kind, Name string
	// selector has the labels that only its nodes have. It is empty if none is known.
	selector map[string]string
	// labels are all those that a new node is known to get.
	labels map[string]string
	taints []corev1.Taint
	// capacity is that of one node, as far as the group states it.
	capacity corev1.ResourceList
	// The autoscaler stops at maxNodes, if that is not zero, and at the limits.
	maxNodes int64
	limits   corev1.ResourceList
	// namesGPUs is set if its rules ask for GPUs in some other way.
	namesGPUs bool
	// example is one of its nodes, with GPUs if any has them, or nil.
	example *corev1.Node
}

func (g Group) String() string {
	return g.Kind + " " + g.Name
}

// Found is what a cluster shows of its autoscalers.
type Found struct {
	// Groups are those that have GPUs.
	Groups []Group
	// Incomplete is set if Cluster Autoscaler runs with a cloud whose empty groups cannot be seen from inside the cluster.
	Incomplete bool
}

// Find looks for the groups of Karpenter and of Cluster Autoscaler.
func Find(ctx context.Context, api client.Reader, nodes []corev1.Node, inspector *inspect.Inspector) (Found, error) {
	pools, err := nodePools(ctx, api)
	if err != nil {
		return Found{}, err
	}
	machines, err := machineDeployments(ctx, api)
	if err != nil {
		return Found{}, err
	}
	found := Found{Groups: slices.Concat(pools, machines)}
	if len(machines) == 0 {
		if found.Incomplete, err = clusterAutoscalerRuns(ctx, api); err != nil {
			return Found{}, err
		}
	}
	if found.Incomplete {
		found.Groups = append(found.Groups, cloudGroups(nodes)...)
	}
	for i := range found.Groups {
		found.Groups[i].pickExample(nodes)
	}
	found.Groups = slices.DeleteFunc(found.Groups, func(g Group) bool { return !g.hasGPUs(inspector) })
	return found, nil
}

func (g *Group) pickExample(nodes []corev1.Node) {
	for i := range nodes {
		if node := &nodes[i]; len(g.selector) > 0 && hasAll(node.Labels, g.selector) && (g.example == nil || anyGPU(node.Status.Capacity)) {
			g.example = node
		}
	}
}

func (g Group) hasGPUs(inspector *inspect.Inspector) bool {
	return g.namesGPUs || anyGPU(g.limits) || anyGPU(g.capacity) || g.devices(inspector).Model != "" ||
		g.example != nil && anyGPU(g.example.Status.Capacity) ||
		slices.ContainsFunc(g.taints, func(taint corev1.Taint) bool { return isGPU(corev1.ResourceName(taint.Key)) })
}

// PoolsIn returns those of some ElasticPools that declare the group, or a part of it.
func (g Group) PoolsIn(pools []infra.ElasticPool) []infra.ElasticPool {
	return slices.DeleteFunc(slices.Clone(pools), func(pool infra.ElasticPool) bool {
		wanted := pool.Spec.NodeLabels
		isPart := len(g.selector) > 0 && hasAll(wanted, g.selector)
		return !isPart && !hasAll(g.labels, wanted) && (g.example == nil || !hasAll(g.example.Labels, wanted))
	})
}

// UndeclaredTaint returns a taint that keeps pods off the group's nodes and that a pool lacks, or nil.
func (g Group) UndeclaredTaint(pool infra.ElasticPool) *corev1.Taint {
	for _, taint := range g.lastingTaints() {
		isIt := func(own infra.ElasticTaint) bool {
			return own.Key == taint.Key && own.Value == taint.Value && own.Effect == taint.Effect
		}
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pool.Spec.Node.Taints, isIt) {
			return &taint
		}
	}
	return nil
}

// lastingTaints leaves out Kaiwo's own, and those that a node has while it starts or leaves.
func (g Group) lastingTaints() []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(g.taints), func(taint corev1.Taint) bool {
		return strings.HasPrefix(taint.Key, keys.Prefix) || strings.HasPrefix(taint.Key, "node.kubernetes.io/") ||
			strings.HasSuffix(taint.Key, "ClusterAutoscaler")
	})
}

// MaxNodes returns at how many nodes the autoscaler stops, if each has so many GPUs. It is zero if no limit is known.
func (g Group) MaxNodes(gpus int64) int64 {
	most := g.maxNodes
	for name, limit := range g.limits {
		if isGPU(name) && gpus > 0 && (most == 0 || limit.Value()/gpus < most) {
			most = limit.Value() / gpus
		}
	}
	return most
}

// Unbounded says whether the autoscaler is known to have no limit on the group's nodes or GPUs.
func (g Group) Unbounded() bool {
	return g.Kind == nodePoolKind.Kind && g.maxNodes == 0 && !anyGPU(g.limits)
}

func hasAll(have, wanted map[string]string) bool {
	return labels.ValidatedSetSelector(wanted).Matches(labels.Set(have))
}

func isGPU(name corev1.ResourceName) bool {
	_, is := inspect.VendorOf(name)
	return is
}

func anyGPU(resources corev1.ResourceList) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(resources)), func(name corev1.ResourceName) bool {
		return isGPU(name) && new(resources[name]).Sign() > 0
	})
}

// listAs reads all objects of a kind that Kaiwo has no Go type for. There are none if the cluster does not serve it.
func listAs[T any](ctx context.Context, api client.Reader, kind schema.GroupVersionKind) ([]T, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := api.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
	objects := make([]T, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]); err != nil {
			return nil, fmt.Errorf("reading the %s %s: %w", kind.Kind, item.GetName(), err)
		}
	}
	return objects, nil
}
