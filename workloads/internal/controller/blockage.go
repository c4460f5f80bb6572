package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/podspec"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
)

// How long each kind of blockage may last before the quota is given back.
const (
	// refusedPatience is for a pod that the API server will not create, and stuckPatience for one that the kubelet cannot start.
	refusedPatience = 10 * time.Second
	stuckPatience   = time.Minute
	// noNodePatience leaves time for other pods to end, and scaleUpPatience for an autoscaler to bring a node.
	noNodePatience  = 2 * time.Minute
	scaleUpPatience = 20 * time.Minute
	// crashLoopPatience is reached by the kubelet's pause after the fifth crash in a row.
	crashLoopPatience = 2 * time.Minute
)

// podsNode is the field by which the API server selects the pods of a node.
const podsNode = "spec.nodeName"

// blockage is what keeps a pod of a child from being created or from starting.
type blockage struct {
	message string
	// awaitsNodes is set if nothing is wrong until giveUpAt, since an autoscaler is at work. It then says so.
	awaitsNodes string
	// pod is nil if it could not be created.
	pod *corev1.Pod
	// giveUpAt is when the quota should go back to the queue. It is zero if the blockage is only to be reported.
	giveUpAt time.Time
}

// stuckPod remembers since when a pod's container has been stuck, which the pod's status does not say.
type stuckPod struct {
	uid   types.UID
	since time.Time
}

// findBlockage looks for what keeps a child's pods from starting: in their status, and then in Events. It returns nil if it finds nothing.
func (p *pass) findBlockage(ctx context.Context, state childState) (*blockage, error) {
	for i := range state.pods {
		pod := &state.pods[i]
		if stuckContainer(pod) != nil {
			return p.containerBlockage(ctx, pod, state)
		}
		if unschedulable(pod) != nil {
			return p.schedulingBlockage(ctx, pod, state)
		}
	}
	p.stuck.forget(p.key)
	if b := p.provisioningBlockage(state); b != nil {
		return b, nil
	}
	if !state.RefusedSince.IsZero() {
		return &blockage{message: p.withAdvice(state.Message), giveUpAt: state.RefusedSince.Add(refusedPatience)}, nil
	}
	unfinished := state.unfinished()
	if !state.Suspended && !state.Finishing && len(unfinished) < int(state.Expected) {
		if b, err := p.creationBlockage(ctx, state); b != nil || err != nil {
			return b, err
		}
	}
	if i := slices.IndexFunc(unfinished, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }); i >= 0 && !state.waiting() {
		if holder := foreignScheduling(state.child); holder != "" {
			message := fmt.Sprintf("Pod %s has no node, and waits for %s.", unfinished[i].Name, holder)
			return &blockage{message: message, pod: &unfinished[i], giveUpAt: p.lastProgress(state).Add(noNodePatience)}, nil
		}
	}
	if starting := slices.DeleteFunc(unfinished, func(pod corev1.Pod) bool { return !beingSetUp(pod) }); len(starting) > 0 {
		oldest := slices.MinFunc(starting, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		return p.setUpBlockage(ctx, &oldest)
	}
	return nil, nil
}

func (p *pass) containerBlockage(ctx context.Context, pod *corev1.Pod, state childState) (*blockage, error) {
	since := p.stuck.update(p.key, func(known stuckPod) stuckPod {
		if known.uid != pod.UID || known.since.IsZero() {
			return stuckPod{pod.UID, p.Clock.Now()}
		}
		return known
	}).since
	b := &blockage{message: podTrouble(pod, state.child), pod: pod, giveUpAt: since.Add(stuckPatience)}
	if stuckContainer(pod).State.Waiting.Reason == crashLoop {
		b.giveUpAt = since.Add(crashLoopPatience)
		if p.Type == parent.Job && !p.OnRay {
			b.giveUpAt = time.Time{} // The Job's backoffLimit ends it.
		}
		return b, nil
	}
	if p.Clock.Now().Before(b.giveUpAt) {
		return b, nil
	}
	// The status keeps a pull's error while the kubelet tries again, and that attempt may be a long and good one.
	events, err := p.eventsOf(ctx, pod.Name, pod.CreationTimestamp.Time)
	if len(events) > 0 && events[len(events)-1].reason == "Pulling" {
		b.giveUpAt = time.Time{}
		p.wakeIn(firstLook)
	}
	return b, err
}

func (p *pass) schedulingBlockage(ctx context.Context, pod *corev1.Pod, state childState) (*blockage, error) {
	if b := p.scaleUpBlockage(pod, state); b != nil {
		return b, nil
	}
	since := unschedulable(pod).LastTransitionTime.Add(p.timeToStop(state))
	b := &blockage{message: podTrouble(pod, state.child), pod: pod, giveUpAt: since.Add(noNodePatience)}
	node, clearBy, err := p.nodeBeingCleared(ctx, pod)
	if err != nil {
		return nil, err
	}
	if clearBy.After(since) {
		b.giveUpAt = clearBy.Add(noNodePatience)
		b.message = fmt.Sprintf("Pod %s waits for another pod on node %s to stop, whose grace period ends at %s.",
			pod.Name, node, clearBy.UTC().Format(time.RFC3339))
	}
	if p.Clock.Now().Before(b.giveUpAt) {
		return b, nil
	}
	events, err := p.eventsOf(ctx, pod.Name, pod.CreationTimestamp.Time)
	// Cluster Autoscaler and Karpenter say with these that a node is on its way.
	nodeComes := func(e seenEvent) bool { return e.reason == "TriggeredScaleUp" || e.reason == "Nominated" }
	if pod.Status.NominatedNodeName != "" || slices.ContainsFunc(events, nodeComes) {
		b.giveUpAt = since.Add(scaleUpPatience)
	}
	return b, err
}

// nodeBeingCleared returns the node that Kueue has given a pod, and when the grace period ends of the last GPU pod that is stopping there.
// Kueue hands on the quota of preempted work before its pods have gone. The time is zero if there is no such pod.
func (p *pass) nodeBeingCleared(ctx context.Context, pod *corev1.Pod) (node string, clearBy time.Time, err error) {
	// The cache keeps no node selectors.
	var whole corev1.Pod
	err = p.Live.Get(ctx, client.ObjectKeyFromObject(pod), &whole)
	hostname := whole.Spec.NodeSelector[corev1.LabelHostname]
	if hostname == "" {
		return "", clearBy, client.IgnoreNotFound(err)
	}
	var nodes corev1.NodeList
	err = p.Client.List(ctx, &nodes, client.MatchingLabels{corev1.LabelHostname: hostname}, client.UnsafeDisableDeepCopy)
	if err != nil || len(nodes.Items) == 0 {
		return "", clearBy, err
	}
	node = nodes.Items[0].Name
	var pods corev1.PodList
	if err := p.Live.List(ctx, &pods, client.MatchingFields{podsNode: node}); err != nil {
		return "", clearBy, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	for i := range pods.Items {
		other := &pods.Items[i]
		devices, _ := podspec.Requests(&other.Spec)
		if other.DeletionTimestamp != nil && len(devices) > 0 && !podspec.Finished(other) && other.DeletionTimestamp.After(clearBy) {
			clearBy = other.DeletionTimestamp.Time
		}
	}
	return node, clearBy, nil
}

// creationBlockage looks for why an admitted gang lacks pods. Only the Events of the objects that make them say so.
func (p *pass) creationBlockage(ctx context.Context, state childState) (*blockage, error) {
	since := p.lastProgress(state)
	if !p.lookForEvents(since) {
		return nil, nil
	}
	if state.ManagedBy != "" {
		return &blockage{giveUpAt: since.Add(stuckPatience), message: fmt.Sprintf(
			"The %s's managedBy hands it to %s, which has not started it.", p.childKind(), state.ManagedBy)}, nil
	}
	for _, maker := range state.PodMakers {
		events, err := p.refusalsOf(ctx, maker, since.Add(time.Second))
		if err != nil {
			return nil, err
		}
		if len(events) > 0 {
			// Each attempt names another pod, so the oldest message is used, or the status would change with every one.
			return &blockage{message: p.withAdvice(events[0].message), giveUpAt: firstOf(events).Add(refusedPatience)}, nil
		}
	}
	return nil, nil
}

// lastProgress returns when a gang was admitted, or since then last gained or lost a pod. A refusal from before that is past.
func (p *pass) lastProgress(state childState) time.Time {
	moments := []time.Time{state.child.Object().GetCreationTimestamp().Time, ptr.Deref(p.Status.Child.Disrupted, metav1.Time{}).Time}
	for _, w := range state.workloads {
		if condition := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted); condition != nil {
			moments = append(moments, condition.LastTransitionTime.Time)
		}
	}
	for _, pod := range state.pods {
		moments = append(moments, pod.CreationTimestamp.Time)
		for _, container := range pod.Status.ContainerStatuses {
			if ended := container.State.Terminated; ended != nil {
				moments = append(moments, ended.FinishedAt.Time)
			}
		}
	}
	return slices.MaxFunc(moments, time.Time.Compare)
}

// withAdvice words the API server's refusal of a pod, and points to the field that may be its cause.
func (p *pass) withAdvice(refusal string) string {
	message := "A pod could not be created: " + asSentence(plainText(refusal))
	aboutUser := func(field string) bool { return strings.Contains(refusal, field) }
	if !p.Spec.Dangerous && slices.ContainsFunc([]string{"runAsUser", "runAsGroup", "fsGroup"}, aboutUser) {
		message += " With dangerous: true, Kaiwo leaves the user and the group to the image and the cluster."
	}
	return message
}

// beingSetUp says whether a pod has a node, and none of its containers has started yet.
func beingSetUp(pod corev1.Pod) bool {
	started := func(c corev1.ContainerStatus) bool { return c.State.Running != nil || c.State.Terminated != nil }
	return pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending && !slices.ContainsFunc(containerStatuses(&pod), started)
}

// setUpBlockage looks for why the kubelet cannot give a pod its volumes, its devices or its network. Only Events say so.
func (p *pass) setUpBlockage(ctx context.Context, pod *corev1.Pod) (*blockage, error) {
	if !p.lookForEvents(pod.CreationTimestamp.Time) {
		return nil, nil
	}
	events, err := p.eventsOf(ctx, pod.Name, pod.CreationTimestamp.Time)
	// Images are pulled last, and a pull may take as long as it likes.
	if slices.ContainsFunc(events, func(e seenEvent) bool { return e.reason == "Pulling" || e.reason == "Pulled" }) {
		return nil, err
	}
	events = slices.DeleteFunc(events, func(e seenEvent) bool { return e.typ != corev1.EventTypeWarning || e.reason == "FailedScheduling" })
	if len(events) == 0 {
		return nil, err
	}
	latest := events[len(events)-1]
	b := &blockage{pod: pod, message: fmt.Sprintf("Pod %s cannot start (%s): %s", pod.Name, latest.reason, plainText(latest.message))}
	// One failure is no blockage, since the kubelet does not say when it has got past it.
	if first := firstOf(events); latest.last.Sub(first) >= stuckPatience/2 {
		b.giveUpAt = first.Add(stuckPatience)
	}
	return b, nil
}
