package clustertest

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/test/sandbox"
)

// syncDelay is how long Kubernetes and the flavor controller take to react to a change.
const syncDelay = 100 * time.Millisecond

// playKubernetes stands in for the other controllers that a rollout depends on, until the context ends.
func (c *Cluster) playKubernetes(ctx context.Context) {
	for ctx.Err() == nil {
		c.lock.Lock()
		changed := c.store.changed
		c.syncPods(ctx)
		c.syncFlavors()
		c.collectGarbage(ctx)
		c.lock.Unlock()
		select {
		case <-changed:
			time.Sleep(syncDelay)
		case <-ctx.Done():
		}
	}
}

// syncPods plays the DaemonSet controller, the eviction of pods by NoExecute taints, and the kubelets.
func (c *Cluster) syncPods(ctx context.Context) {
	nodes, pods := listOf[corev1.Node](c.store), listOf[corev1.Pod](c.store)
	for _, set := range listOf[appsv1.DaemonSet](c.store) {
		for _, node := range nodes {
			at := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
				return pod.Spec.NodeName == node.Name && metav1.IsControlledBy(&pod, &set)
			})
			_, barred := driver.Untolerated(&set.Spec.Template.Spec, node.Spec.Taints...)
			switch selects := driver.Selects(&set.Spec.Template.Spec, &node); {
			case at < 0 && selects && !barred:
				template := set.Spec.Template.DeepCopy()
				pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
				pod.Namespace, pod.Name, pod.Spec.NodeName = set.Namespace, fmt.Sprint(set.Name, "-", len(c.store.history)), node.Name
				pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&set, set.GroupVersionKind())}
				c.runContainers(pod)
			case at >= 0 && !selects:
				c.remove(ctx, &pods[at])
			}
		}
	}
	nodeByName := state.ByName(nodes)
	for _, pod := range listOf[corev1.Pod](c.store) {
		switch node := nodeByName[pod.Spec.NodeName]; {
		case pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil:
		case node == nil || evictedByTaint(&pod, node):
			c.remove(ctx, &pod)
		case pod.Status.Phase == "" || pod.Status.Phase == corev1.PodPending:
			c.runContainers(&pod)
		}
	}
}

func evictedByTaint(pod *corev1.Pod, node *corev1.Node) bool {
	evicting := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectNoExecute
	})
	_, evicted := driver.Untolerated(&pod.Spec, evicting...)
	return evicted
}

// runContainers saves a pod as ready, or as pending while a simulator has yet to start its container.
func (c *Cluster) runContainers(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{}}}
	if !metav1.HasAnnotation(pod.ObjectMeta, sandbox.StuckAnnotation) {
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	c.store.put(pod)
}

// syncFlavors labels the nodes, and keeps their flavors and quota, with the flavor controller's own planner.
func (c *Cluster) syncFlavors() {
	present := c.flavorObjects()
	wanted, _ := flavors.Preview(c.settings, present)
	replaceAll(c.store, present.Nodes, wanted.Nodes)
	replaceAll(c.store, present.Flavors, wanted.Flavors)
	replaceAll(c.store, present.Queues, wanted.Queues)
	replaceAll(c.store, present.Topologies, wanted.Topologies)
}

func (c *Cluster) flavorObjects() flavors.Cluster {
	return flavors.Cluster{
		Nodes: listOf[corev1.Node](c.store), Flavors: listOf[kueue.ResourceFlavor](c.store),
		Queues: listOf[kueue.ClusterQueue](c.store), Topologies: listOf[kueue.Topology](c.store),
	}
}

func replaceAll[T any, P pointerTo[T]](s *store, present, wanted []T) {
	outdated := state.ByName[T, P](present)
	for i := range wanted {
		object := P(&wanted[i])
		if !reflect.DeepEqual(outdated[object.GetName()], &wanted[i]) {
			s.put(object)
		}
		delete(outdated, object.GetName())
	}
	for name, object := range outdated {
		_ = s.Delete(kindOf(P(object)).resource, "", name) // It was there a moment ago, under the same lock.
	}
}

// collectGarbage deletes the NodePartitionings whose plan or policy is gone.
func (c *Cluster) collectGarbage(ctx context.Context) {
	owners := sets.New[types.UID]()
	for _, v := range slices.Concat(c.store.versions(kinds["partitioningplans"]), c.store.versions(kinds["partitioningpolicies"])) {
		owners.Insert(v.object.GetUID())
	}
	for _, np := range listOf[infra.NodePartitioning](c.store) {
		if owner := metav1.GetControllerOf(&np); owner != nil && !owners.Has(owner.UID) && np.DeletionTimestamp == nil {
			c.remove(ctx, &np)
		}
	}
}

// remove deletes an object, which stays for as long as it has finalizers.
func (c *Cluster) remove(ctx context.Context, object client.Object) {
	if err := c.fake.Delete(ctx, object); err != nil {
		c.t.Errorf("deleting %s: %v", object.GetName(), err)
	}
}

// Quota returns the default ClusterQueue's nominal quota of a resource in a flavor.
func (c *Cluster) Quota(flavor string, name corev1.ResourceName) int64 {
	queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "kaiwo"}}
	c.Get(queue)
	for _, group := range queue.Spec.ResourceGroups {
		for _, quotas := range group.Flavors {
			at := slices.IndexFunc(quotas.Resources, func(quota kueue.ResourceQuota) bool { return quota.Name == name })
			if string(quotas.Name) == flavor && at >= 0 {
				return quotas.Resources[at].NominalQuota.Value()
			}
		}
	}
	return 0
}
