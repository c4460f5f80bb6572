package flavors

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/limits"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=topologies,verbs=list;watch;create;patch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=cohorts,verbs=list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=resourceflavors,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=clusterqueues,verbs=list;watch;create;patch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=elasticpools,verbs=list;watch
// +kubebuilder:rbac:groups=infrastructure.silogen.ai,resources=elasticpools/status,verbs=patch

const (
	parallelNodeWrites = 16
	// maxProblemLength is the most that the API server takes in an Event.
	maxProblemLength = 1024
)

// flavorController keeps node labels, flavors and quota in step with the nodes. Each pass covers the whole cluster,
// because whether a node needs a new flavor or joins an existing one depends on all the other nodes.
type flavorController struct {
	client client.Client
	// live reads from the API server, bypassing the cache.
	live    client.Reader
	events  events.EventRecorder
	planner *planner
	hasDRA  bool
	// hasPools is set if ElasticPools can be read.
	hasPools bool
	// patched remembers, by node name, the patches that the cache does not show yet.
	patched map[string]patchedMetadata
}

// patchedMetadata is what a patch wrote to a node, with the node's resourceVersion after it.
type patchedMetadata struct {
	nodeMetadata
	resourceVersion string
}

func setupFlavors(ctx context.Context, mgr ctrl.Manager, s settings.Settings) error {
	hasDRA, err := ServesDRA(mgr.GetRESTMapper())
	if err != nil {
		return err
	}
	planner, watches := newPlanner(s), ctrl.NewControllerManagedBy(mgr)
	if hasDRA {
		watches.Watches(&resourcev1.ResourceSlice{}, passWhen(resourceVersionChanged))
	}
	// A watch that cannot list its kind would keep the whole operator from starting.
	unreadable := mgr.GetAPIReader().List(ctx, &infra.ElasticPoolList{}, client.Limit(1))
	switch {
	case unreadable == nil:
		watches.Watches(&infra.ElasticPool{}, passWhen(resourceVersionChanged))
	case meta.IsNoMatchError(unreadable) || apierrors.IsForbidden(unreadable):
		ctrl.Log.Error(unreadable, "ElasticPools are not followed; install their CRD and Kaiwo's roles, and restart the operator")
	default:
		return fmt.Errorf("listing ElasticPools: %w", unreadable)
	}
	return watches.Named("flavors").
		WithOptions(cappedBackoff()).
		Watches(&corev1.Node{}, passWhen(nodeChanged)).
		Watches(&kueue.ClusterQueue{}, passWhen(func(before, after *kueue.ClusterQueue) bool {
			planner.lastSeen.see(after)
			return queueChanged(before, after)
		})).
		Watches(&kueue.Cohort{}, passWhen(func(before, after *kueue.Cohort) bool { return before.Generation != after.Generation })).
		Watches(&kueue.ResourceFlavor{}, passWhen(resourceVersionChanged)).
		Watches(&kueue.Topology{}, passWhen(resourceVersionChanged)).
		// Start with one pass, because an empty cluster sends no event but still needs its default queue.
		WatchesRawSource(source.Func(func(_ context.Context, queue requestQueue) error {
			requestPass(queue)
			return nil
		})).
		Complete(&flavorController{
			client:  mgr.GetClient(),
			live:    mgr.GetAPIReader(),
			events:  mgr.GetEventRecorder("kaiwo-flavors"),
			planner: planner,
			hasDRA:  hasDRA,

			hasPools: unreadable == nil,
		})
}

// Reconcile makes one pass over the cluster. Its writes trigger the next pass, until there is nothing left to write.
func (c *flavorController) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	cluster, err := c.observe(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	err = utilerrors.NewAggregate(c.send(ctx, c.planner.nextWrites(cluster)))
	if err != nil && utilerrors.FilterOut(err, apierrors.IsConflict, apierrors.IsNotFound) == nil {
		// Someone else wrote first. Ask for another pass, because if that write was a node heartbeat, it triggers none.
		return ctrl.Result{RequeueAfter: batchFor}, nil
	}
	return ctrl.Result{}, err
}

// observe returns the current state of the cluster. Nodes come from the cache, with any of our patches that it does not
// show yet. Kueue's few objects come from the API server: if a cache missed the flavor that we just made, we would
// create a duplicate or drop it from the queue.
func (c *flavorController) observe(ctx context.Context) (Cluster, error) {
	var (
		nodes      corev1.NodeList
		flavors    kueue.ResourceFlavorList
		queues     kueue.ClusterQueueList
		topologies kueue.TopologyList
		cohorts    kueue.CohortList
		published  resourcev1.ResourceSliceList
		pools      infra.ElasticPoolList
	)
	if c.hasPools {
		if err := c.client.List(ctx, &pools); err != nil {
			return Cluster{}, fmt.Errorf("listing ElasticPools: %w", err)
		}
	}
	if c.hasDRA {
		if err := c.client.List(ctx, &published, client.UnsafeDisableDeepCopy); err != nil {
			return Cluster{}, fmt.Errorf("listing ResourceSlices: %w", err)
		}
	}
	if err := errors.Join(
		c.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy),
		c.live.List(ctx, &flavors), c.live.List(ctx, &queues), c.live.List(ctx, &topologies), c.live.List(ctx, &cohorts),
	); err != nil {
		return Cluster{}, fmt.Errorf("listing nodes and Kueue's objects: %w", err)
	}
	unseen := map[string]patchedMetadata{}
	for i := range nodes.Items {
		cached := &nodes.Items[i]
		if patched, found := c.patched[cached.Name]; found && isNewer(patched.resourceVersion, cached.ResourceVersion) {
			*cached, unseen[cached.Name] = *patched.appliedTo(cached), patched
			cached.ResourceVersion = patched.resourceVersion
		}
	}
	c.patched = unseen
	return Cluster{
		Nodes: nodes.Items, Flavors: flavors.Items, Queues: queues.Items, Topologies: topologies.Items, Slices: published.Items,
		Cohorts: cohorts.Items, ElasticPools: pools.Items, ElasticPoolsUnknown: !c.hasPools,
	}, nil
}

// isNewer reports whether resourceVersion a is later than b.
func isNewer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// send makes the writes in order, records an event for each new problem, and returns the errors, some of which may be nil.
func (c *flavorController) send(ctx context.Context, next writes) []error {
	var errs []error
	// One missing Topology or flavor stops a whole queue, so nothing may name one that we failed to create.
	for _, topology := range next.topologies {
		_, err := write(ctx, c.client, "Topology", topology)
		if errs = append(errs, err); err != nil && topology.from == nil {
			return errs
		}
	}
	for _, flavor := range next.flavors {
		saved, err := write(ctx, c.client, "ResourceFlavor", flavor)
		errs = append(errs, err)
		if err != nil && flavor.from == nil {
			if !isRejection(err) {
				return errs
			}
			next.leaveOut(flavor.to.Name, limits.Text(err.Error(), maxProblemLength))
		}
		if err == nil && (flavor.from == nil || problemOf(flavor.from) != problemOf(saved)) {
			c.warn(saved, "QuotaNotManaged", "CoverFlavor")
		}
	}
	errs = append(errs, c.writeNodes(ctx, next.nodes)...)
	for _, queue := range next.queues {
		saved, err := write(ctx, c.client, "ClusterQueue", queue)
		errs = append(errs, err)
		if err == nil && queue.from != nil {
			c.reportQueue(queue.from, saved)
		}
	}
	for _, flavor := range next.retired {
		_, err := write(ctx, c.client, "ResourceFlavor", flavor)
		errs = append(errs, err)
	}
	for _, pool := range next.pools {
		errs = append(errs, c.writeStatus(ctx, pool))
	}
	return errs
}

// writeStatus saves the status of an ElasticPool, and records an event for each new problem in it.
func (c *flavorController) writeStatus(ctx context.Context, pool change[infra.ElasticPool]) error {
	patch := client.MergeFromWithOptions(pool.from, client.MergeFromWithOptimisticLock{})
	if err := c.client.Status().Patch(ctx, pool.to, patch); err != nil {
		return fmt.Errorf("saving the status of the ElasticPool %s: %w", pool.from.Name, err)
	}
	for _, now := range pool.to.Status.Conditions {
		before := meta.FindStatusCondition(pool.from.Status.Conditions, now.Type)
		if now.Status == metav1.ConditionFalse && (before == nil || before.Reason != now.Reason) {
			c.events.Eventf(pool.to, nil, corev1.EventTypeWarning, now.Reason, "FollowPool",
				"%s", limits.Text(now.Message, maxProblemLength))
		}
	}
	return nil
}

// reportQueue records an event for the quota that a write has dropped from a queue, and one for a new problem.
func (c *flavorController) reportQueue(before, after *kueue.ClusterQueue) {
	if dropped := DroppedQuota(before, after); dropped != "" {
		c.events.Eventf(after, nil, corev1.EventTypeWarning, "QuotaReplaced", "ReplaceQuota", "%s", limits.Text(dropped, maxProblemLength))
	}
	if problemOf(before) != problemOf(after) {
		reason := "ShareNotApplied"
		if strings.HasPrefix(problemOf(after), guaranteeShort) {
			reason = "GuaranteeNotMet"
		}
		c.warn(after, reason, "ShareQuota")
	}
}

// isRejection says whether the API server refuses this very object, and is not just failing for now.
func isRejection(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// writeNodes patches the nodes in parallel, and remembers each patch that succeeded.
func (c *flavorController) writeNodes(ctx context.Context, updates []nodeUpdate) []error {
	versions, errs := make([]string, len(updates)), make([]error, len(updates))
	workqueue.ParallelizeUntil(ctx, parallelNodeWrites, len(updates), func(i int) {
		versions[i], errs[i] = c.patchNode(ctx, updates[i])
	})
	for i, m := range updates {
		if versions[i] == "" {
			continue
		}
		c.patched[m.node.Name] = patchedMetadata{m.nodeMetadata, versions[i]}
		if problemOf(m.node) != m.problem {
			c.warn(m.appliedTo(m.node), "Unreadable", "InspectNode")
		}
		if m.degraded != "" && m.degraded != m.node.Annotations[keys.Degraded] {
			c.events.Eventf(m.node, nil, corev1.EventTypeWarning, "HardwareLost", "InspectNode", "%s", m.degraded)
		}
	}
	return errs
}

// patchNode writes Kaiwo's labels, annotations and taint to a node. To stay cheap, it compares only those fields and
// asks for only metadata back, since most of a Node is its status.
func (c *flavorController) patchNode(ctx context.Context, m nodeUpdate) (resourceVersion string, err error) {
	before := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: m.node.ResourceVersion, Labels: ourKeys(m.node.Labels), Annotations: ourKeys(m.node.Annotations),
		},
		Spec: corev1.NodeSpec{Taints: m.node.Spec.Taints},
	}
	patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(m.appliedTo(before))
	if err != nil {
		return "", err
	}
	answer := &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: m.node.Name},
	}
	if err := c.client.Patch(ctx, answer, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return "", fmt.Errorf("patching the Node %s: %w", m.node.Name, err)
	}
	ctrl.LoggerFrom(ctx).V(1).Info("Done patching", "kind", "Node", "object", m.node.Name)
	return answer.ResourceVersion, nil
}

// ourKeys returns the labels or annotations that have Kaiwo's prefix. It adds a key that never changes, because a merge
// patch that empties a map would delete the whole map, with everyone else's keys.
func ourKeys(all map[string]string) map[string]string {
	ours := map[string]string{"unchanged": ""}
	for key, value := range all {
		if strings.HasPrefix(key, keys.Prefix) {
			ours[key] = value
		}
	}
	return ours
}

func problemOf(object client.Object) string { return object.GetAnnotations()[keys.Problem] }

// warn records the object's problem, if it has one, as a Warning event. Callers use it only when the problem changes,
// and since that is stored in an annotation, a restart repeats no event.
func (c *flavorController) warn(object client.Object, reason, action string) {
	if problem := problemOf(object); problem != "" {
		c.events.Eventf(object, nil, corev1.EventTypeWarning, reason, action, "%s", limits.Text(problem, maxProblemLength))
	}
}

// write creates, patches or deletes one object, and returns what was saved. It fails if the object has changed since it was read.
func write[T any, P interface {
	*T
	client.Object
}](ctx context.Context, api client.Client, kind string, c change[T]) (saved P, err error) {
	from, action := P(c.from), "patching"
	if c.to == nil {
		action, saved = "deleting", from
		err = api.Delete(ctx, from, client.Preconditions{UID: new(from.GetUID()), ResourceVersion: new(from.GetResourceVersion())})
	} else {
		// The answer is decoded into the object, which must not share memory with the cache.
		saved = P(c.to).DeepCopyObject().(P)
		if c.from == nil {
			action, err = "creating", api.Create(ctx, saved)
		} else {
			err = api.Patch(ctx, saved, client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s the %s %s: %w", action, kind, saved.GetName(), err)
	}
	ctrl.LoggerFrom(ctx).V(1).Info("Done "+action, "kind", kind, "object", saved.GetName())
	return saved, nil
}
