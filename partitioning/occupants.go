package partitioning

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// occupants sorts the pods that must leave a node by how they do.
type occupants struct {
	// services and batch are evicted. A service's pod is replaced elsewhere at no loss.
	services, batch []corev1.Pod
	// swept are removed by the manager's taint: evicted, a DaemonSet's pod would come straight back.
	swept []corev1.Pod
	// terminating are on their way.
	terminating []corev1.Pod
	// blockers says why each remaining pod may not be removed.
	blockers []string
}

func (r *run) occupants(ctx context.Context) (occupants, error) {
	pods, err := driver.PodsOn(ctx, r.live, r.node.Name)
	if err != nil {
		return occupants{}, fmt.Errorf("listing the node's pods: %w", err)
	}
	return sortOccupants(pods, *r.part.Status.Target, r.ownNamespace, r.part.Spec.Drain.Force), r.checkIdle(ctx, pods)
}

func sortOccupants(pods []corev1.Pod, target infra.Target, ownNamespace string, force bool) occupants {
	var o occupants
	manager := managerOf(&target)
	for _, pod := range pods {
		devices, _ := inventory.Requests(&pod.Spec)
		holdsGPUs := len(devices) > 0 || len(pod.Spec.ResourceClaims) > 0
		sweptAway := false
		if manager.Taint != nil {
			_, sweptAway = driver.Untolerated(&pod.Spec, *manager.Taint)
		}
		static := metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
		resident := static || driver.DaemonSetOf(&pod) != "" || pod.Namespace == ownNamespace && !holdsGPUs
		// The vendor's own DaemonSets reach the GPUs too, and are the manager's to stop.
		holdsGPUs = holdsGPUs || !resident && manager.Reaches != nil && manager.Reaches(&pod)
		endangered := target.MayReboot && !resident && !comesBack(&pod)
		switch work := batchWork(&pod); {
		case !holdsGPUs && !endangered && (static || !sweptAway):
		case pod.DeletionTimestamp != nil:
			o.terminating = append(o.terminating, pod)
		case static || !sweptAway && (resident || comesBack(&pod)):
			o.blockers = append(o.blockers, fmt.Sprintf("Pod %s holds GPUs, and is static or would come straight back, as it tolerates the node's taints; remove it from the node.", nameOf(&pod)))
		case resident:
			o.swept = append(o.swept, pod)
		case work == "":
			o.services = append(o.services, pod)
		case force || pod.Labels[keys.RunID] != "":
			o.batch = append(o.batch, pod)
		default:
			o.blockers = append(o.blockers, fmt.Sprintf("Pod %s %s, so its work could be lost; let it finish, or set drain.force.", nameOf(&pod), work))
		}
	}
	return o
}

// comesBack says whether the pod's replacement could be placed on a cordoned node.
func comesBack(pod *corev1.Pod) bool {
	_, keptOff := driver.Untolerated(&pod.Spec, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	return !keptOff && metav1.GetControllerOf(pod) != nil
}

// batchWork says why a pod counts as batch work, if it does.
func batchWork(pod *corev1.Pod) string {
	switch owner := metav1.GetControllerOf(pod); {
	case owner == nil:
		return "has no controller"
	case strings.HasSuffix(owner.Kind, "Job") || owner.Kind == "RayCluster":
		return "belongs to " + owner.Kind + " " + owner.Name
	}
	return ""
}

// warnings names the DaemonSets, other than the vendor's, that the taint takes off the node.
func (o occupants) warnings(target infra.Target) []string {
	vendors, _, _ := strings.Cut(target.Manager, "/")
	var sets []string
	for _, pod := range o.swept {
		set := driver.DaemonSetOf(&pod)
		if set != "" && !slices.Contains(target.Agents, set) && (pod.Namespace != vendors || vendors == metav1.NamespaceSystem) {
			sets = append(sets, set)
		}
	}
	if len(sets) == 0 {
		return nil
	}
	slices.Sort(sets)
	return []string{fmt.Sprintf("The taint evicts the DaemonSets %s until the GPUs are done. Those that the node needs, such as its network, must tolerate it.", listed(sets))}
}

func nameOf(pod *corev1.Pod) string {
	return client.ObjectKeyFromObject(pod).String()
}

func namesOf(pods []corev1.Pod) []string {
	var names []string
	for i := range pods {
		names = append(names, nameOf(&pods[i]))
	}
	slices.Sort(names)
	return names
}
