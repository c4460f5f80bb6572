package partitioning

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// byWork indexes pods by their node and admitted Workloads by the hostnames that they were given, as far as either is work.
const byWork = "work"

// cordonSettles is how long Kueue and the scheduler are given to see a cordon, and we to see what they did before.
const cordonSettles = 3 * time.Second

// isWork is true for the pods that a policy never evicts.
func isWork(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	devices, _ := inventory.Requests(&pod.Spec)
	return len(devices) > 0 || len(pod.Spec.ResourceClaims) > 0 || pod.Labels[keys.RunID] != "" || pod.Labels[keys.KueuePodSet] != "" ||
		batchWork(pod) != "" && !metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

func assignedHosts(object client.Object) []string {
	workload, _ := object.(*kueue.Workload)
	if workload.Status.Admission == nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
		return nil
	}
	var hosts []string
	for _, set := range workload.Status.Admission.PodSetAssignments {
		if assigned := set.TopologyAssignment; assigned != nil && slices.Contains(assigned.Levels, corev1.LabelHostname) {
			for _, slice := range assigned.Slices {
				hosts = append(hosts, valuesOf(slice.ValuesPerLevel[len(slice.ValuesPerLevel)-1])...)
			}
		}
	}
	return hosts
}

// valuesOf undoes Kueue's compression. Its own decoder would bring its feature gates and test packages along.
func valuesOf(level kueue.TopologyAssignmentSliceLevelValues) []string {
	if level.Individual == nil {
		return []string{ptr.Deref(level.Universal, "")}
	}
	values := make([]string, len(level.Individual.Roots))
	for i, root := range level.Individual.Roots {
		values[i] = ptr.Deref(level.Individual.Prefix, "") + root + ptr.Deref(level.Individual.Suffix, "")
	}
	return values
}

// userOf names a pod or an admitted Workload that keeps a node from being idle, as the cache has them.
func userOf(ctx context.Context, cached client.Reader, node *corev1.Node) (string, error) {
	var pods corev1.PodList
	if err := cached.List(ctx, &pods, client.MatchingFields{byWork: node.Name}, client.Limit(1), client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	} else if len(pods.Items) > 0 {
		return "Pod " + nameOf(&pods.Items[0]), nil
	}
	var workloads kueue.WorkloadList
	err := cached.List(ctx, &workloads, client.MatchingFields{byWork: node.Labels[corev1.LabelHostname]}, client.Limit(1), client.UnsafeDisableDeepCopy)
	if err != nil || len(workloads.Items) == 0 {
		return "", err
	}
	return "Workload " + client.ObjectKeyFromObject(&workloads.Items[0]).String(), nil
}

// checkIdle withdraws a policy's change from a node that has work, as long as the node can still be given back.
func (r *run) checkIdle(ctx context.Context, pods []corev1.Pod) error {
	if h, _ := holdOn(r.node); r.part.Spec.PolicyRef == nil || h.Touched {
		return nil
	}
	user, err := userOf(ctx, r.client, r.node)
	reaches := managerOf(r.part.Status.Target).Reaches
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return isWork(&pod) || reaches != nil && driver.DaemonSetOf(&pod) == "" && reaches(&pod)
	}); i >= 0 {
		user = "Pod " + nameOf(&pods[i])
	}
	if err != nil || user == "" {
		return err
	}
	return driver.Skip.Because("NodeInUse", "%s is on the node, and a policy evicts no work.", user)
}

// awaitCordon gives work that was placed just before the cordon the time to show.
func (r *run) awaitCordon() error {
	left := cordonSettles - time.Since(r.part.Status.Since.Time)
	if h, _ := r.hold(); r.part.Spec.PolicyRef == nil || h.Touched || left <= 0 {
		return nil
	}
	obstacle := driver.Wait.Because(string(infra.NodeDraining), "The node is cordoned, and is watched for work that was on its way.")
	obstacle.Recheck = left
	return obstacle
}
