package node

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// autoscalerTaints are on a node that the Cluster Autoscaler or Karpenter is about to delete.
var autoscalerTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}

// preflight is the step of the phase Pending. It checks all that can be checked without touching the node, and then cordons it.
func (p *pass) preflight(ctx context.Context) error {
	status, wanted := &p.np.Status, p.wantedProfile()
	if pool, isElastic := strings.CutPrefix(p.node.Labels[keys.NodePool], keys.ElasticPrefix); isElastic {
		return driver.Skip.Because("ElasticNode", "The node belongs to the ElasticPool %s, whose nodes must all be alike.", pool)
	}
	if err := p.Resolver.CheckTargetSelector(p.node, wanted); err != nil {
		return err
	}
	meta.RemoveStatusCondition(&status.Conditions, infra.ConditionProfileMismatch)
	if err := p.checkNodeIsFree(ctx); err != nil {
		return err
	}
	// A node that still waits for a slot stops here, so that a long line of such nodes costs the API server nothing.
	noSlot := p.checkSlot(ctx, fromCache)
	if noSlot != nil && p.wasWaitingForSlot() {
		return cmp.Or(p.doubtWhileWaiting(ctx), noSlot)
	}

	resolution, err := p.Resolver.Resolve(ctx, p.node, wanted)
	if err != nil {
		return err
	}
	status.Target, status.Warnings, status.Evictions, status.Blockers = &resolution.Target, resolution.Warnings, nil, nil
	status.Devices = inspect.ToAPI(resolution.Devices)
	p.rememberPrevious(resolution.Present)
	// A node that is held already comes from an earlier failure, and is verified even if it seems to have the layout.
	h, alreadyHeld := state.HoldOn(p.node)
	v := state.VerifiedOn(p.node)
	seemsApplied := resolution.Applied && !hasManagerTaint(p.node) && resourceMismatch(p.node, wanted.ExpectedResources) == ""
	hasLayout := seemsApplied && resolution.Doubt == "" && !v.Rechecking() && !rebootedSinceTrigger(p.node, h)
	switch {
	case hasLayout && (!alreadyHeld || p.np.Spec.DryRun):
		return p.succeedUntouched(ctx)
	case p.np.Spec.DryRun:
	case seemsApplied && v.Rechecking() && !alreadyHeld && !v.Overdue(p.Clock.Now()):
		return inDoubt(v)
	case noSlot != nil:
		return cmp.Or(p.doubtWhileWaiting(ctx), noSlot)
	case resolution.Doubt != "" && (seemsApplied || resolution.Unstaged) && !alreadyHeld && !v.Rechecking():
		return p.doubtBeforeTrusting(ctx, resolution.Doubt)
	}

	occupants, err := p.occupants(ctx)
	if err != nil {
		return err
	}
	status.Warnings = append(status.Warnings, occupants.Warnings(resolution.Target)...)
	if p.np.Spec.DryRun {
		if err := p.checkKueueKeepsANode(ctx, p.node, p.evicts); err != nil {
			return err
		}
		return p.dryRunDrain(ctx, occupants)
	}
	if err := p.takeSlot(ctx, resolution.Unstaged && !hasLayout); err != nil {
		return err
	}
	switch {
	case hasLayout:
		status.Target.Profile = ""
		p.enter(infra.NodeVerifying, "The node has this layout already, and is checked before it is given back.")
	case state.EmptiesFirst(p.np):
		p.enter(infra.NodeDraining, "The node is cordoned, and its work is left to end by itself.")
	default:
		p.enter(infra.NodeDraining, "The node is cordoned, and its pods are leaving.")
	}
	return nil
}

// succeedUntouched ends the NodePartitioning of a node that has the layout already.
func (p *pass) succeedUntouched(ctx context.Context) error {
	// The manager's label may have another name for the same layout, or none. That must not count as drift.
	p.np.Status.Target.Profile = ""
	if !p.np.Spec.DryRun {
		if err := p.patchNode(ctx, p.node, p.recordVerified); err != nil {
			return err
		}
	}
	p.succeed("AlreadyApplied", "The node has this layout already.")
	return nil
}

// checkNodeIsFree returns an obstacle if anyone else is at work on the node, or if the node is not ready.
func (p *pass) checkNodeIsFree(ctx context.Context) error {
	h, held := state.HoldOn(p.node)
	for i := range p.siblings {
		if other := &p.siblings[i]; held && other.UID == h.UID && other.UID != p.np.UID && inProgress(other) {
			return driver.Yield.Because("NodeBusy", "NodePartitioning %s has to finish first.", other.Name)
		}
	}
	for _, taint := range p.node.Spec.Taints {
		isManagers := slices.ContainsFunc(managers.Taints(), func(t corev1.Taint) bool { return t.Key == taint.Key })
		if isManagers && !held || slices.Contains(autoscalerTaints, taint.Key) {
			return driver.Yield.Because("NodeBusy", "Someone else holds the node with the taint %s.", taint.Key)
		}
	}
	if err := p.yieldToOtherHolder(ctx); err != nil {
		return err
	}
	if !state.IsReady(p.node) {
		return driver.Wait.Because("NodeNotReady", "The node is not ready.")
	}
	return nil
}
