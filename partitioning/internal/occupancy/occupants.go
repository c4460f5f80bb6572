// Package occupancy says what keeps a node from being re-partitioned: which pods must leave it, and whether it is idle.
package occupancy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
)

// Occupants are the pods that must leave a node before its layout changes, grouped by how they leave.
type Occupants struct {
	// Services are evicted first, because their controllers replace them elsewhere at no loss.
	Services []corev1.Pod
	// Batch pods are evicted last, because they lose their progress.
	Batch []corev1.Pod
	// RemovedByTaint are left to the manager's taint. Most belong to DaemonSets, and would come straight back after an eviction.
	RemovedByTaint []corev1.Pod
	// Terminating pods are leaving already.
	Terminating []corev1.Pod
	// Blockers has a sentence for each pod that must leave and that we may not remove.
	Blockers []string
}

// Classify finds the occupants among a node's unfinished pods. Force allows the eviction of batch work that Kaiwo would not run again.
// The pods must come from the API server, because the cache drops their tolerations.
func Classify(pods []corev1.Pod, target infra.Target, ownNamespace string, force bool) Occupants {
	var o Occupants
	manager := managers.Of(&target)
	for _, pod := range pods {
		taintRemoves := false
		if manager.Taint != nil {
			_, taintRemoves = driver.Untolerated(&pod.Spec, *manager.Taint)
		}
		static, requests := isStatic(&pod), requestsDevices(&pod)
		// A system pod is part of the node, or of Kaiwo, and is never evicted.
		system := static || driver.DaemonSetOf(&pod) != "" || pod.Namespace == ownNamespace && !requests
		// The vendor's own DaemonSets use GPUs without a request too, but the manager stops those itself.
		usesGPUs := requests || !system && manager.Reaches != nil && manager.Reaches(&pod)
		lostAtReboot := target.MayReboot && !system && !comesBack(&pod)
		switch batch := whyBatch(&pod); {
		case !usesGPUs && !lostAtReboot && (static || !taintRemoves):
			// It may stay.
		case pod.DeletionTimestamp != nil:
			o.Terminating = append(o.Terminating, pod)
		case static || !taintRemoves && (system || comesBack(&pod)):
			o.Blockers = append(o.Blockers, fmt.Sprintf("Pod %s holds GPUs, and is static or would come straight back, "+
				"as it tolerates the node's taints; remove it from the node.", driver.NameOf(&pod)))
		case system:
			o.RemovedByTaint = append(o.RemovedByTaint, pod)
		case batch == "":
			o.Services = append(o.Services, pod)
		case force || pod.Labels[keys.RunID] != "":
			o.Batch = append(o.Batch, pod)
		default:
			o.Blockers = append(o.Blockers,
				fmt.Sprintf("Pod %s %s, so its work could be lost; let it finish, or set drain.force.", driver.NameOf(&pod), batch))
		}
	}
	return o
}

// Evictable returns the pods that a drain evicts.
func (o Occupants) Evictable() []corev1.Pod {
	return slices.Concat(o.Services, o.Batch)
}

// CheckGone returns a *driver.Obstacle while the node has any occupant.
func (o Occupants) CheckGone() error {
	if left := slices.Concat(o.Services, o.Batch, o.RemovedByTaint, o.Terminating); len(left) > 0 {
		return driver.Wait.Because("PodsTerminating", "These pods have yet to end: %s.", report.List(Names(left)))
	}
	if len(o.Blockers) > 0 {
		return driver.Wait.Because("DrainBlocked", "%s", strings.Join(report.FirstFew(o.Blockers), " "))
	}
	return nil
}

// Warnings names the DaemonSets, other than the vendor's, that the manager's taint takes off the node.
func (o Occupants) Warnings(target infra.Target) []string {
	vendorNamespace, _, _ := strings.Cut(target.Manager, "/")
	var daemonSets []string
	for _, pod := range o.RemovedByTaint {
		set := driver.DaemonSetOf(&pod)
		isVendors := slices.Contains(target.Agents, set) || pod.Namespace == vendorNamespace && vendorNamespace != metav1.NamespaceSystem
		if set != "" && !isVendors {
			daemonSets = append(daemonSets, set)
		}
	}
	if len(daemonSets) == 0 {
		return nil
	}
	slices.Sort(daemonSets)
	return []string{fmt.Sprintf("The taint evicts the DaemonSets %s until the GPUs are done. "+
		"Those that the node needs, such as its network, must tolerate it.", report.List(daemonSets))}
}

// Names returns namespace/name of each pod, sorted.
func Names(pods []corev1.Pod) []string {
	var names []string
	for i := range pods {
		names = append(names, driver.NameOf(&pods[i]))
	}
	slices.Sort(names)
	return names
}

func isStatic(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// requestsDevices says whether a pod requests GPUs or has a DRA claim, which may be for GPUs.
func requestsDevices(pod *corev1.Pod) bool {
	devices, _ := inventory.Requests(&pod.Spec)
	return len(devices) > 0 || len(pod.Spec.ResourceClaims) > 0
}

// comesBack says whether the pod's replacement could be placed on a cordoned node.
func comesBack(pod *corev1.Pod) bool {
	_, keptOff := driver.Untolerated(&pod.Spec, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	return !keptOff && metav1.GetControllerOf(pod) != nil
}

// whyBatch says why a pod counts as batch work, which an eviction would lose. It returns "" for any other pod.
func whyBatch(pod *corev1.Pod) string {
	// A service's pods always restart, so any other policy marks batch work, whatever made it.
	runsToCompletion := pod.Spec.RestartPolicy != "" && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	switch owner := metav1.GetControllerOf(pod); {
	case owner == nil:
		return "has no controller"
	case strings.HasSuffix(owner.Kind, "Job") || owner.Kind == "RayCluster" || runsToCompletion:
		return "belongs to " + owner.Kind + " " + owner.Name
	}
	return ""
}
