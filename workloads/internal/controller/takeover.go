package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// In a take-over, the Workload of a service's new pods is given the quota and the nodes of its old ones, before those end. The GPUs are
// never free, so nothing that waits can get them.
//
// A higher priority would not do. While the old pods run it makes Kueue preempt other people's work, and after them it comes too late.

// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads/status,verbs=patch

// The reasons of the condition Ready while an edit of a service goes ahead, and while its old pods run on because it cannot.
const (
	reasonUpdating    = "Updating"
	reasonEditWaiting = "EditWaiting"
)

const (
	// kueueAdmission is the field manager of a Workload's admission. Kueue evicts by applying a status without one, which would leave
	// another manager's in place.
	kueueAdmission = "kueue-admission"
	// untriedPatience is how long Kueue has for a first look at a Workload. It never tries one behind the head of a StrictFIFO queue, or
	// one like another that it has just turned away.
	untriedPatience = 2 * time.Second
)

// prospect is what can be expected of Kueue for the Workload of a service's new pods.
type prospect int

const (
	// kueuesTurn means that Kueue may admit it beside the old pods, which is the best that can happen.
	kueuesTurn prospect = iota
	// noRoomBeside means that it cannot start while the old pods hold their GPUs.
	noRoomBeside
	// notTried means that Kueue would not admit it whatever was free, as in a queue that is stopped.
	notTried
)

func (p *pass) prospectOf(next *kueue.Workload) prospect {
	age, attempt := p.Clock.Since(next.CreationTimestamp.Time), p.snapshot.LastAttempt(next)
	pending, inLine := p.snapshot.Waiting(next.Namespace, next.Name)
	switch {
	case attempt == inventory.Preempting:
		return kueuesTurn
	case attempt == inventory.Refused:
		return notTried
	case inLine && !pending.Starts && (attempt == inventory.NoRoom || age >= untriedPatience):
		return noRoomBeside
	case age < passedOverPatience:
		p.wakeIn(time.Second)
		return kueuesTurn
	case !inLine:
		return notTried
	case attempt == inventory.NoRoom:
		return noRoomBeside // The model's room has proved false.
	}
	return kueuesTurn
}

// whyEditWaits explains why the old pods run on, given the Workload of the new ones.
func (p *pass) whyEditWaits(next *kueue.Workload, outlook prospect) explanation {
	const intro = "The old pods keep running, and the last edit waits. "
	if outlook == notTried {
		return explanation{reasonEditWaiting, intro + "Kueue does not take the new ones. " + whyWaiting(nil, next, p.childKind()).message}
	}
	return explanation{reasonEditWaiting, intro + "There is no room beside them, and the new ones cannot take their place: they need " +
		"more, or other nodes, and ending the old ones would not be sure to start them. It goes ahead when there is room. " +
		"Undo the edit, or scale to zero and back to give the GPUs up and queue afresh."}
}

// takeOverMessage is that of the condition QuotaReserved after a take-over. It is also the record of which Workload has to go, so that
// one write does both.
func takeOverMessage(old *kueue.Workload) string {
	return "Kaiwo passed on the quota of Workload " + old.Name
}

// tookOver says whether a Workload holds quota that another still holds too.
func tookOver(next, old *kueue.Workload) bool {
	if !holds(next) || old == nil || old.DeletionTimestamp != nil {
		return false
	}
	reserved := meta.FindStatusCondition(next.Status.Conditions, kueue.WorkloadQuotaReserved)
	return reserved != nil && reserved.Message == takeOverMessage(old)
}

// admissionInPlaceOf returns what a pending Workload would be given in place of an admitted one with some pods, or nil if it cannot run
// there.
func (p *pass) admissionInPlaceOf(ctx context.Context, next, old *kueue.Workload, pods ...corev1.Pod) (*kueue.Admission, error) {
	admission := inheritedAdmission(old, next)
	if admission == nil {
		return nil, nil
	}
	for i, assignment := range admission.PodSetAssignments {
		newPod := &corev1.Pod{Spec: *next.Spec.PodSets[i].Template.Spec.DeepCopy()}
		var flavorTaints []corev1.Taint
		for _, name := range slices.Compact(slices.Sorted(maps.Values(assignment.Flavors))) {
			var flavor kueue.ResourceFlavor
			if err := p.Client.Get(ctx, client.ObjectKey{Name: string(name)}, &flavor); err != nil {
				return nil, client.IgnoreNotFound(err)
			}
			newPod.Spec.Tolerations = append(newPod.Spec.Tolerations, flavor.Spec.Tolerations...)
			flavorTaints = append(flavorTaints, flavor.Spec.NodeTaints...)
		}
		for _, pod := range pods {
			if set := pod.Labels[keys.KueuePodSet]; pod.Spec.NodeName == "" || set != string(assignment.Name) && len(pods) > 1 {
				continue
			}
			var node corev1.Node
			if err := p.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); err != nil {
				return nil, client.IgnoreNotFound(err)
			}
			if !takesPod(&node, flavorTaints, newPod) {
				return nil, nil
			}
		}
	}
	return admission, nil
}

// takesPod says whether the scheduler would put a new pod on a node that has room. A pod that runs there may predate a cordon or a taint.
func takesPod(node *corev1.Node, flavorTaints []corev1.Taint, pod *corev1.Pod) bool {
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	taints := slices.Concat(node.Spec.Taints, flavorTaints)
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Spec.Tolerations, repels, false)
	selected, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return selected && err == nil && !repelled && !node.Spec.Unschedulable
}

// takeOver reserves an admitted Workload's quota for a pending one. Kueue then marks that as admitted, which shows that it counts the
// quota as taken, and only then may the old pods end.
func (p *pass) takeOver(ctx context.Context, next, old *kueue.Workload, admission *kueue.Admission) error {
	// The quota may just have gone to other work, which the cache would be the last to know.
	var present kueue.Workload
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(old), &present); err != nil || present.UID != old.UID || !holds(&present) {
		return client.IgnoreNotFound(err)
	}
	patch, _ := json.Marshal(map[string]any{ // API types always encode.
		"apiVersion": kueue.GroupVersion.String(), "kind": "Workload",
		"metadata": map[string]string{"namespace": next.Namespace, "name": next.Name, "resourceVersion": next.ResourceVersion},
		"status": kueue.WorkloadStatus{Admission: admission, Conditions: []metav1.Condition{{
			Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionTrue, Reason: kueue.WorkloadQuotaReserved,
			Message: takeOverMessage(old), ObservedGeneration: next.Generation, LastTransitionTime: p.now(),
		}}},
	})
	err := p.Client.Status().Patch(ctx, next.DeepCopy(), client.RawPatch(types.ApplyPatchType, patch),
		client.FieldOwner(kueueAdmission), client.ForceOwnership)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("passing the quota of Workload %s on to %s: %w", old.Name, next.Name, err)
	}
	return nil
}

// timeToStop is how long a service's new pod may have to wait for its node, while the old pod whose quota it has taken over stops.
func (p *pass) timeToStop(state childState) time.Duration {
	if p.Type != parent.Service {
		return 0
	}
	var seconds int64
	for _, set := range state.child.PodSets() {
		seconds = max(seconds, ptr.Deref(set.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	}
	const longest = 24 * 60 * 60
	return time.Duration(min(seconds, longest)) * time.Second
}
