package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
)

var unfinished = fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")

// FromAPI reads a cluster. Only the Nodes are a must: what else is missing or forbidden becomes a note.
// If given is nil, the settings are the operator's own.
func FromAPI(ctx context.Context, api client.Reader, given *settings.Settings, mentions Mentions) (*State, error) {
	r := &reader{State: &State{}, api: api, mentions: mentions}
	var err error
	if r.Nodes, err = list[corev1.Node](ctx, api, &corev1.NodeList{}); apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; ask an admin for that right, or for the output of `kubectl get nodes -o yaml` to pass as --nodes",
			err)
	} else if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w; to work without a cluster, pass --nodes FILE", err)
	}
	if given != nil {
		r.Settings = *given
	} else if err := r.readSettings(ctx); err != nil {
		return nil, err
	}

	if !everywhere(ctx, r, &corev1.PodList{}, &r.Pods, client.MatchingFieldsSelector{Selector: unfinished}) {
		r.note("you may not list Pods in all namespaces; counting the GPUs of those you cannot see as free")
	}
	if !permitted(ctx, r, &corev1.NamespaceList{}, &r.Namespaces) && len(mentions.Namespaces) > 0 {
		r.note("you may not list Namespaces; assuming that the queue admits %s", strings.Join(mentions.Namespaces, ", "))
	}
	r.readRules(ctx)
	r.readOptionalKinds(ctx)
	seesQueues := r.readKueue(ctx)
	if r.err != nil {
		return nil, r.err
	}
	r.settle()
	if !seesQueues {
		r.assumeQueues(mentions.Queues)
	}
	return r.State, nil
}

// reader fills a State from an API server. It keeps its first error, and reads nothing after it.
type reader struct {
	*State

	api      client.Reader
	mentions Mentions
	err      error
}

// readRules reads what adds to a pod or could refuse it. A class that the user may not list is taken to exist.
func (r *reader) readRules(ctx context.Context) {
	everywhere(ctx, r, &corev1.LimitRangeList{}, &r.LimitRanges)
	everywhere(ctx, r, &corev1.ResourceQuotaList{}, &r.ResourceQuotas)
	r.RuntimeClasses, r.PodPriorities = []nodev1.RuntimeClass{}, []schedulingv1.PriorityClass{}
	if !permitted(ctx, r, &nodev1.RuntimeClassList{}, &r.RuntimeClasses) {
		r.RuntimeClasses = nil
	}
	if !permitted(ctx, r, &schedulingv1.PriorityClassList{}, &r.PodPriorities) {
		r.PodPriorities = nil
	}
}

// readOptionalKinds reads the ElasticPools, the policies and the objects of DRA. A kind that the cluster does not serve is passed over.
func (r *reader) readOptionalKinds(ctx context.Context) {
	check := func(seen bool, note string) {
		if meta.IsNoMatchError(r.err) {
			r.err = nil
		} else if !seen {
			r.note("%s", note)
		}
	}
	// Their flavors say all that is needed, so a user who may not list them loses nothing.
	pools, err := list[infra.ElasticPool](ctx, r.api, &infra.ElasticPoolList{})
	r.ElasticPools, r.ElasticPoolsUnknown = pools, err != nil
	check(permitted(ctx, r, &infra.PartitioningPolicyList{}, &r.Policies),
		"you may not list PartitioningPolicies; assuming that the nodes keep their layouts")
	if slices.ContainsFunc(r.Nodes, func(node corev1.Node) bool {
		return node.Labels[keys.NodePool] == "" || node.Annotations[keys.Claimable] != ""
	}) {
		check(permitted(ctx, r, &resourcev1.ResourceSliceList{}, &r.Slices),
			"you may not list ResourceSlices; nodes with DRA seem to have no GPUs")
	}
	if len(r.Slices) > 0 {
		check(everywhere(ctx, r, &resourcev1.ResourceClaimList{}, &r.Claims),
			"you may not list ResourceClaims in all namespaces; counting the GPUs of those you cannot see as free")
	}
}

// readKueue reads Kueue's objects, and says whether the ClusterQueues are known.
func (r *reader) readKueue(ctx context.Context) (seesQueues bool) {
	if r.err != nil {
		return false
	}
	seesQueues = permitted(ctx, r, &kueue.ResourceFlavorList{}, &r.Flavors)
	if meta.IsNoMatchError(r.err) {
		r.err = nil
		r.note("the cluster has no Kueue that serves %s; assuming the default queue as Kaiwo would make it", kueue.GroupVersion)
		return true
	}
	// A queue says nothing without its flavors.
	seesQueues = seesQueues && permitted(ctx, r, &kueue.ClusterQueueList{}, &r.Queues)
	if !seesQueues {
		r.note("you may not list ResourceFlavors and ClusterQueues; assuming that a queue has quota for every node")
	} else if !permitted(ctx, r, &kueue.CohortList{}, &r.Cohorts) {
		r.note("you may not list Cohorts; assuming that they have no quota of their own")
	}
	if seesQueues && !permitted(ctx, r, &kueue.TopologyList{}, &r.Topologies) {
		r.note("you may not list Topologies; assuming that only Kaiwo's own has any levels")
	}
	if !everywhere(ctx, r, &kueue.WorkloadList{}, &r.Workloads) {
		r.note("you may not list Workloads in all namespaces; counting the quota of those you cannot see as free")
	}
	if !everywhere(ctx, r, &kueue.LocalQueueList{}, &r.LocalQueues) {
		r.note("you may not list LocalQueues in all namespaces; assuming that those you cannot see are named after their ClusterQueue")
	}
	if !permitted(ctx, r, &kueue.WorkloadPriorityClassList{}, &r.Priorities) {
		r.assumePriorities(r.mentions.Priorities)
	}
	return seesQueues
}

// everywhere lists a kind in all namespaces. If that is forbidden it tries those mentioned, and returns false.
func everywhere[T any](ctx context.Context, r *reader, empty client.ObjectList, into *[]T, options ...client.ListOption) bool {
	if permitted(ctx, r, empty, into, options...) {
		return true
	}
	for _, namespace := range r.mentions.Namespaces {
		permitted(ctx, r, empty, into, append(options, client.InNamespace(namespace))...)
	}
	return false
}

// permitted appends the objects of a kind, and returns false if that is forbidden.
func permitted[T any](ctx context.Context, r *reader, empty client.ObjectList, into *[]T, options ...client.ListOption) bool {
	if r.err != nil {
		return true
	}
	items, err := list[T](ctx, r.api, empty, options...)
	if apierrors.IsForbidden(err) {
		r.Partial = true
		return false
	}
	*into = append(*into, items...)
	if err != nil {
		r.err = fmt.Errorf("reading the cluster: %w", err)
	}
	return true
}

// list reads a kind page by page, and keeps of each object only what the operator's cache does.
func list[T any](ctx context.Context, api client.Reader, empty client.ObjectList, options ...client.ListOption) ([]T, error) {
	pages := pager.New(func(ctx context.Context, paging metav1.ListOptions) (runtime.Object, error) {
		page, _ := empty.DeepCopyObject().(client.ObjectList)
		return page, api.List(ctx, page, append(options, client.Limit(paging.Limit), client.Continue(paging.Continue))...)
	})
	var items []T
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		stripped, err := strip(object)
		item, ok := stripped.(*T)
		if err != nil || !ok {
			return errors.Join(fmt.Errorf("cannot read a %T", object), err)
		}
		items = append(items, *item)
		return nil
	})
	return items, err
}

// strip is the cache's transform, except that a Pod keeps its labels, by which `kaiwo explain` finds a workload's own pods.
func strip(object runtime.Object) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		labels := pod.Labels
		defer func() { pod.Labels = labels }()
	}
	return inventory.Strip(object)
}
