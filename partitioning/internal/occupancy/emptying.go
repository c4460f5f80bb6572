package occupancy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get

// Starts returns when each pod that keeps a node busy was made. It returns false if one of them is a service's, which never ends.
func Starts(ctx context.Context, cached client.Reader, node *corev1.Node, manager driver.Manager) ([]time.Time, bool, error) {
	var pods corev1.PodList
	busy := client.MatchingFields{byWork: busyKey(manager, node.Name)}
	if err := cached.List(ctx, &pods, busy, client.UnsafeDisableDeepCopy); err != nil {
		return nil, false, err
	}
	starts := make([]time.Time, len(pods.Items))
	for i := range pods.Items {
		pod := &pods.Items[i]
		isService := whyBatch(pod) == "" || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways || pod.Labels[keys.Type] == "service"
		if isService || isStatic(pod) {
			return nil, false, nil
		}
		starts[i] = pod.CreationTimestamp.Time
	}
	return starts, true, nil
}

// CordonCheck finds the Workloads that a cordon would harm. Any number of goroutines may use it.
//
// Kueue pins each new pod of a Workload to the node that it has booked, and fails the pod if that node is cordoned, which counts against
// a Job's backoffLimit. It books another node only once the Workload has no live pod on this one. So a cordon is safe only for a Workload
// of one pod in all, which has reached the node. If that pod fails, Kueue moves the Workload while the Job waits to retry.
type CordonCheck struct {
	cached, live client.Reader
	// completions remembers spec.completions by the Job's UID. The cache has only Kaiwo's own Jobs, and a Workload does not show it.
	completions *lru.Cache
}

// rememberedJobs is more than the Jobs on the nodes that policies consider at one time.
const rememberedJobs = 1 << 14

// NewCordonCheck takes a reader of the cache and one of the API server.
func NewCordonCheck(cached, live client.Reader) *CordonCheck {
	return &CordonCheck{cached, live, lru.New(rememberedJobs)}
}

// Harmed names a Workload that may need a new pod on a node, or returns "". It may ask the API server about each Job there.
func (c *CordonCheck) Harmed(ctx context.Context, node *corev1.Node) (string, error) {
	return c.find(ctx, node, true)
}

// SeemsSafe asks the API server nothing, and so is cheap enough for every node. It takes a Job that Harmed has not read to have one
// completion.
func (c *CordonCheck) SeemsSafe(ctx context.Context, node *corev1.Node) (bool, error) {
	harmed, err := c.find(ctx, node, false)
	return harmed == "" && err == nil, err
}

func (c *CordonCheck) find(ctx context.Context, node *corev1.Node, mayAsk bool) (string, error) {
	var pods corev1.PodList
	var workloads kueue.WorkloadList
	if err := errors.Join(
		c.cached.List(ctx, &pods, client.MatchingFields{driver.ByNode: node.Name}, client.UnsafeDisableDeepCopy),
		c.cached.List(ctx, &workloads, client.MatchingFields{byWork: node.Labels[corev1.LabelHostname]}, client.UnsafeDisableDeepCopy),
	); err != nil {
		return "", err
	}
	for i := range workloads.Items {
		switch needs, err := c.mayNeedPod(ctx, &workloads.Items[i], pods.Items, mayAsk); {
		case err != nil:
			return "", fmt.Errorf("reading the owner of Workload %s: %w", driver.NameOf(&workloads.Items[i]), err)
		case needs:
			return "Workload " + driver.NameOf(&workloads.Items[i]), nil
		}
	}
	return "", nil
}

// mayNeedPod says whether a Workload may start another pod, given the pods on its node, the finished ones included.
func (c *CordonCheck) mayNeedPod(ctx context.Context, workload *kueue.Workload, onNode []corev1.Pod, mayAsk bool) (bool, error) {
	if workload.DeletionTimestamp != nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadEvicted) {
		return false, nil
	}
	var count int32
	for _, set := range workload.Spec.PodSets {
		count += set.Count
	}
	owner := metav1.GetControllerOfNoCopy(workload)
	if count > 1 || owner == nil {
		return true, nil
	}
	key := client.ObjectKey{Namespace: workload.Namespace, Name: owner.Name}
	switch owner.APIVersion + " " + owner.Kind {
	case "v1 Pod":
		var pod corev1.Pod
		err := c.cached.Get(ctx, key, &pod, client.UnsafeDisableDeepCopy)
		return err == nil && pod.Spec.NodeName == "", client.IgnoreNotFound(err)
	case "batch/v1 Job":
		hasPod := slices.ContainsFunc(onNode, func(pod corev1.Pod) bool {
			controller := metav1.GetControllerOfNoCopy(&pod)
			return controller != nil && controller.UID == owner.UID
		})
		if completions, known := c.completions.Get(owner.UID); known && hasPod || !mayAsk {
			count, _ = completions.(int32)
			return count > 1 || !hasPod, nil
		}
		// A Job without a pod is read each time, since it may just have been deleted.
		var job batchv1.Job
		if err := c.live.Get(ctx, key, &job); err != nil || job.UID != owner.UID || job.DeletionTimestamp != nil {
			return false, client.IgnoreNotFound(err)
		}
		count = ptr.Deref(job.Spec.Completions, 1)
		c.completions.Add(owner.UID, count)
		return count > 1 || !hasPod, nil
	}
	// Nothing tells how many pods another kind of owner will make.
	return true, nil
}
