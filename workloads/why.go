package workloads

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

var uncoveredResource = regexp.MustCompile(`resource (\S+) unavailable in ClusterQueue`)

// waitingFor says why a child waits. Kueue's own message comes last, because it
// often names only the last flavor that was tried. Either argument may be nil.
func waitingFor(lacks *vram.Refusal, queued *kueue.Workload, waiting child) explanation {
	why := explanation{string(vram.Queued), "It waits for Kueue to take up the " + waiting.gvk().Kind + ". If that lasts, see that Kueue runs and manages this namespace."}
	if lacks != nil {
		why = explanation{string(lacks.Reason), lacks.Message}
	}
	if queued == nil || lacks != nil && (lacks.Reason == inventory.QueueStopped || lacks.Reason == inventory.WaitingForPartitioning) {
		return why
	}

	condition := func(typ string) metav1.Condition {
		return ptr.Deref(meta.FindStatusCondition(queued.Status.Conditions, typ), metav1.Condition{})
	}
	reserved, evicted := condition(kueue.WorkloadQuotaReserved), condition(kueue.WorkloadEvicted)
	switch uncovered := uncoveredResource.FindStringSubmatch(reserved.Message); {
	case !ptr.Deref(queued.Spec.Active, true):
		return explanation{reasonDeactivated, strings.TrimSpace(fmt.Sprintf("Workload %s is deactivated; set its spec.active to true to go on. %s", queued.Name, evicted.Message))}
	case uncovered != nil:
		return explanation{reasonResourceNotCovered, fmt.Sprintf(
			"The pods request %s, for which the queue has no quota. Drop the request (a LimitRange may add it), or have an admin cover it.", uncovered[1])}
	case reserved.Status == metav1.ConditionTrue && evicted.Status != metav1.ConditionTrue:
		return explanation{reasonAdmissionChecks, "It holds quota, and waits for the queue's admission checks."}
	case lacks == nil && reserved.Status == metav1.ConditionFalse:
		why.message = "It waits in the queue. Kueue says: " + reserved.Message
	}

	switch {
	case evicted.Status != metav1.ConditionTrue:
		return why
	case evicted.Reason == kueue.WorkloadEvictedByPreemption:
		return explanation{reasonPreempted, "Other work preempted it, and it is back in the queue. " + why.message}
	}
	return explanation{reasonEvicted, fmt.Sprintf("Kueue put it back in the queue (%s). %s", evicted.Reason, why.message)}
}

// ordinaryWaits are what a container passes through on any start.
var ordinaryWaits = []string{"", "ContainerCreating", "PodInitializing"}

// podTrouble describes the first pod that will not start by itself, if there is one.
func podTrouble(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := container.State.Waiting; waiting != nil && !slices.Contains(ordinaryWaits, waiting.Reason) {
				return strings.TrimSpace(fmt.Sprintf("Container %s of pod %s is in %s. %s", container.Name, pod.Name, waiting.Reason, waiting.Message))
			}
		}
		if condition := unschedulable(pod); condition != nil {
			return fmt.Sprintf("Pod %s finds no node: %s", pod.Name, condition.Message)
		}
	}
	return ""
}

// podFailure describes the first container that failed, if there is one.
func podFailure(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
				return fmt.Sprintf("Container %s of pod %s exited with code %d (%s).", container.Name, pod.Name, ended.ExitCode, ended.Reason)
			}
		}
	}
	return ""
}
