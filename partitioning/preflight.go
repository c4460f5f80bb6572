package partitioning

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// preflight checks all that can be checked while the node is untouched, and then takes it out of service.
func (r *run) preflight(ctx context.Context) error {
	status := &r.part.Status
	if err := r.matchTarget(r.node, r.profile()); err != nil {
		return err
	}
	meta.RemoveStatusCondition(&status.Conditions, infra.ConditionProfileMismatch)
	if err := r.checkNodeIsFree(ctx); err != nil {
		return err
	}
	// A long queue of nodes must cost the API server nothing.
	noSlot := r.findSlot(ctx, r.client)
	if was := conditionOf(r.saved, infra.ConditionReady); noSlot != nil && was.ObservedGeneration == r.part.Generation && slices.Contains(slotReasons, was.Reason) {
		return noSlot
	}

	resolution, err := r.resolve(ctx, r.node, r.profile())
	if err != nil {
		return err
	}
	status.Target, status.Warnings, status.Evictions, status.Blockers = &resolution.Target, resolution.Warnings, nil, nil
	status.Devices = inspect.ToAPI(resolution.Devices)
	r.notePrevious(resolution.Present)
	_, inherited := holdOn(r.node)
	done := resolution.Applied && !hasManagersTaint(r.node) && unmet(r.node, r.profile().ExpectedResources) == ""
	if done && (!inherited || r.part.Spec.DryRun) {
		// The manager's label may name the same layout in other words, or nothing.
		status.Target.Profile = ""
		r.succeed("AlreadyApplied", "The node has this layout already.")
		return nil
	}
	if noSlot != nil && !r.part.Spec.DryRun {
		return noSlot
	}

	occupants, err := r.occupants(ctx)
	if err != nil {
		return err
	}
	status.Warnings = append(status.Warnings, occupants.warnings(resolution.Target)...)
	if err := r.checkKueueCanMove(ctx, occupants.services); err != nil {
		return err
	}
	if r.part.Spec.DryRun {
		return r.rehearse(ctx, occupants)
	}
	if err := r.takeSlot(ctx, resolution.Unstaged && !done); err != nil {
		return err
	}
	if done {
		status.Target.Profile = ""
		r.enter(infra.NodeVerifying, "The node has this layout already, and is checked before it is given back.")
	} else {
		r.enter(infra.NodeDraining, "The node is cordoned, and its pods are leaving.")
	}
	return nil
}

// checkNodeIsFree looks for anyone else who is at work on the node.
func (r *run) checkNodeIsFree(ctx context.Context) error {
	h, held := holdOn(r.node)
	for i := range r.siblings {
		if other := &r.siblings[i]; held && other.UID == h.Run && other.UID != r.part.UID && atWork(other) {
			return driver.Yield.Because("NodeBusy", "NodePartitioning %s has to finish first.", other.Name)
		}
	}
	for _, taint := range r.node.Spec.Taints {
		ofManager := slices.ContainsFunc(managersTaints(), func(t corev1.Taint) bool { return t.Key == taint.Key })
		if ofManager && !held || taint.Key == "ToBeDeletedByClusterAutoscaler" {
			return driver.Yield.Because("NodeBusy", "Someone else holds the node with the taint %s.", taint.Key)
		}
	}
	if err := r.yieldToRival(ctx); err != nil {
		return err
	}
	uncordoned := *r.node
	if uncordoned.Spec.Unschedulable = false; !flavors.Usable(&uncordoned) {
		return driver.Wait.Because("NodeNotReady", "The node is not ready.")
	}
	return nil
}

// checkKueueCanMove matters because Kueue's webhooks fail closed: without it no pod starts, the manager's and the plugin's included.
func (r *run) checkKueueCanMove(ctx context.Context, leaving []corev1.Pod) error {
	i := slices.IndexFunc(leaving, func(pod corev1.Pod) bool { return pod.Labels["app.kubernetes.io/name"] == "kueue" })
	if i < 0 {
		return nil
	}
	var nodes corev1.NodeList
	if err := r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		_, barred := driver.Untolerated(&leaving[i].Spec, node.Spec.Taints...)
		return node.Name != r.node.Name && flavors.Usable(&node) && !barred && driver.Selects(&leaving[i].Spec, &node)
	}) {
		return nil
	}
	return driver.Wait.Because("KueueHasNoOtherNode", "Kueue's pod %s has no other node to run on, and no pod could start without it. Give it one.", nameOf(&leaving[i]))
}

// rehearse shows what a drain would do.
func (r *run) rehearse(ctx context.Context, o occupants) error {
	refused, err := r.evict(ctx, slices.Concat(o.services, o.batch, o.swept), true)
	if err != nil {
		return err
	}
	status, blockers := &r.part.Status, slices.Concat(o.blockers, refused)
	evictions := namesOf(slices.Concat(o.services, o.batch))
	status.Evictions, status.Blockers = firstFew(evictions), firstFew(blockers)
	message := "It would evict nothing."
	if len(evictions) > 0 {
		message = fmt.Sprintf("It would evict %s.", listed(evictions))
	}
	return driver.Yield.Because("DryRun", "%s", strings.Join(append([]string{message}, status.Blockers...), " "))
}
