package flavors

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads,verbs=list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=localqueues,verbs=list;watch;create

// pendingByQueue is the cache index of pending Workloads by the name of their LocalQueue.
const pendingByQueue = "flavors.waitsIn"

// localQueueController creates a missing LocalQueue when a pending Workload names it, so that users need not make one
// in each namespace. It never changes or deletes a LocalQueue.
type localQueueController struct {
	client   client.Client
	settings settings.Settings
}

// awaitedQueueNames gives a Workload's values in that index.
func awaitedQueueNames(workload client.Object) []string {
	var names []string
	for _, request := range awaitedQueueOf(context.Background(), workload) {
		names = append(names, request.Name)
	}
	return names
}

func setupLocalQueues(ctx context.Context, mgr ctrl.Manager, s settings.Settings) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &kueue.Workload{}, pendingByQueue, awaitedQueueNames); err != nil {
		return err
	}
	c := &localQueueController{client: mgr.GetClient(), settings: s}
	return ctrl.NewControllerManagedBy(mgr).
		Named("localqueues").
		WithOptions(cappedBackoff()).
		For(&kueue.LocalQueue{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&kueue.Workload{}, handler.EnqueueRequestsFromMapFunc(awaitedQueueOf)).
		Watches(&kueue.ClusterQueue{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, queue client.Object) []ctrl.Request {
			return c.awaitedQueues(ctx, client.MatchingFields{pendingByQueue: LocalQueueName(queue.GetName())})
		}), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&kueue.Topology{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []ctrl.Request {
			return c.awaitedQueues(ctx, client.InNamespace(metav1.NamespaceAll))
		}), builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, namespace client.Object) []ctrl.Request {
			return c.awaitedQueues(ctx, client.InNamespace(namespace.GetName()))
		}), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(c)
}

// awaitedQueueOf returns a reconcile request for the LocalQueue of a pending Workload, and nothing for any other Workload.
func awaitedQueueOf(_ context.Context, object client.Object) []ctrl.Request {
	workload := object.(*kueue.Workload)
	if workload.Spec.QueueName == "" || workload.DeletionTimestamp != nil ||
		meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadQuotaReserved) ||
		meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
		return nil
	}
	return []ctrl.Request{{NamespacedName: types.NamespacedName{Namespace: workload.Namespace, Name: string(workload.Spec.QueueName)}}}
}

// awaitedQueues returns a reconcile request for each LocalQueue in which one of the selected Workloads waits.
func (c *localQueueController) awaitedQueues(ctx context.Context, selection client.ListOption) []ctrl.Request {
	var workloads kueue.WorkloadList
	if err := c.client.List(ctx, &workloads, selection, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing pending Workloads")
		return nil
	}
	requests := sets.New[ctrl.Request]()
	for i := range workloads.Items {
		requests.Insert(awaitedQueueOf(ctx, &workloads.Items[i])...)
	}
	return requests.UnsortedList()
}

// Reconcile creates the LocalQueue if it is missing, a Workload waits for it, and the ClusterQueue after which it is
// named admits the namespace.
func (c *localQueueController) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if err := c.client.Get(ctx, request.NamespacedName, &kueue.LocalQueue{}); !apierrors.IsNotFound(err) {
		return ctrl.Result{}, err
	}
	var waiting kueue.WorkloadList
	err := c.client.List(ctx, &waiting, client.InNamespace(request.Namespace), client.MatchingFields{pendingByQueue: request.Name},
		client.Limit(1))
	if err != nil || len(waiting.Items) == 0 {
		return ctrl.Result{}, err
	}
	target, err := c.clusterQueueFor(ctx, request.NamespacedName)
	if err != nil || target == "" {
		return ctrl.Result{}, err
	}
	queue := &kueue.LocalQueue{ObjectMeta: managedMeta(request.Name), Spec: kueue.LocalQueueSpec{ClusterQueue: target}}
	queue.Namespace = request.Namespace
	err = c.client.Create(ctx, queue)
	if client.IgnoreAlreadyExists(err) != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ctrl.Result{}, fmt.Errorf("creating the LocalQueue %s: %w", request, err)
	}
	return ctrl.Result{}, nil
}

// clusterQueueFor returns the ClusterQueue after which a LocalQueue is named. It returns "" if there is none, if it
// does not admit the namespace, or if an admin may grant access to it by making LocalQueues. That goes for a team's queue too:
// whoever writes its quota, its selector may admit more namespaces than have been given a LocalQueue.
func (c *localQueueController) clusterQueueFor(ctx context.Context, local types.NamespacedName) (kueue.ClusterQueueReference, error) {
	var namespace corev1.Namespace
	if err := c.client.Get(ctx, types.NamespacedName{Name: local.Namespace}, &namespace); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	for _, name := range []string{local.Name, "default"} {
		if LocalQueueName(name) != local.Name {
			continue
		}
		var queue kueue.ClusterQueue
		if err := c.client.Get(ctx, types.NamespacedName{Name: name}, &queue); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", err
		}
		// As in Kueue, a missing selector admits no namespace.
		selector, err := metav1.LabelSelectorAsSelector(queue.Spec.NamespaceSelector)
		if err != nil {
			return "", fmt.Errorf("reading the namespaceSelector of the ClusterQueue %s: %w", name, err)
		}
		if !selector.Matches(labels.Set(namespace.Labels)) {
			continue
		}
		if open, err := c.isOpen(ctx); err != nil || open || Managed(&queue) {
			return kueue.ClusterQueueReference(name), err
		}
	}
	return "", nil
}

// isOpen says whether the access Open is in force.
func (c *localQueueController) isOpen(ctx context.Context) (bool, error) {
	var (
		topologies kueue.TopologyList
		queues     kueue.ClusterQueueList
		cohorts    kueue.CohortList
	)
	err := errors.Join(c.client.List(ctx, &topologies), c.client.List(ctx, &queues), c.client.List(ctx, &cohorts))
	return AccessIn(c.settings, Cluster{Topologies: topologies.Items, Queues: queues.Items, Cohorts: cohorts.Items}) == settings.Open, err
}
