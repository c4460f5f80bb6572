package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// A plan's maxParallel and maxUnavailable give it a number of slots, and each node that it holds uses one. Slots are counted
// from the holds on the Nodes and never kept in memory, so the count is right after any crash or change of leader.

const reasonWaitingForSlot = "WaitingForSlot"

// source says where slots are counted. The cache is cheap to ask, but only the API server is sure to show the latest holds.
type source int

const (
	fromCache source = iota
	fromAPIServer
)

func (c *Controller) reader(from source) client.Reader {
	if from == fromCache {
		return c.Client
	}
	return c.Live
}

// takeSlot counts the slots once more and, if one is free, holds the node: it cordons it, and freezes its flavor labels.
// If mustStage is set, it first makes the profile known to the manager.
func (p *pass) takeSlot(ctx context.Context, mustStage bool) error {
	p.slotLock.Lock()
	defer p.slotLock.Unlock()
	if err := p.checkSlot(ctx, fromAPIServer); err != nil {
		return err
	}
	if err := p.checkKueueKeepsANode(ctx, p.node, p.evicts); err != nil {
		return err
	}
	var latest infra.NodePartitioning
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(p.np), &latest); client.IgnoreNotFound(err) != nil {
		return err
	}
	if latest.ResourceVersion != p.np.ResourceVersion {
		return apierrors.NewConflict(schema.GroupResource{Resource: "nodepartitionings"}, p.np.Name, errors.New("the cache is behind"))
	}
	if stager, canStage := p.driver().(driver.Stager); canStage && mustStage {
		if err := p.stage(ctx, stager); err != nil {
			return err
		}
	}
	if err := p.setFinalizer(ctx, true); err != nil {
		return err
	}
	return p.patchNode(ctx, p.node, func(node *corev1.Node) {
		h, _ := state.HoldOn(node)
		h.UID, h.Name, h.Attempt = p.np.UID, p.np.Name, nil
		if v := state.VerifiedOn(node); v.Rechecking() {
			// The hold takes the cordon over. If it ends with the hardware untouched, the recheck starts again.
			h.Cordoned, v.Recheck.Cordoned = h.Cordoned || v.Recheck.Cordoned, false
			v.Recheck.StartOver()
			v.Annotate(node)
		}
		h.Cordon(node)
		removeTaints(node, failedTaint)
		metav1.SetMetaDataLabel(&node.ObjectMeta, keys.Plan, p.np.Labels[keys.Plan])
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Frozen, "true")
		if state.EmptiesFirst(p.np) && !h.Touched {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Emptying, "true")
		}
	})
}

// wasWaitingForSlot says whether an earlier pass over the same spec found no slot.
func (p *pass) wasWaitingForSlot() bool {
	ready := state.Condition(p.saved, infra.ConditionReady)
	return ready.ObservedGeneration == p.np.Generation && (ready.Reason == state.ReasonPaused || ready.Reason == reasonWaitingForSlot)
}

// checkSlot returns an obstacle unless the node's plan or policy lets it start now.
func (p *pass) checkSlot(ctx context.Context, from source) error {
	if state.RollingBack(p.np) {
		return nil
	}
	owner, _ := ownerOf(p.np)
	if err := p.reader(from).Get(ctx, client.ObjectKeyFromObject(owner), owner); client.IgnoreNotFound(err) != nil {
		return err
	}
	plan, isPlan := owner.(*infra.PartitioningPlan)
	switch {
	case !metav1.IsControlledBy(p.np, owner) || owner.GetDeletionTimestamp() != nil:
		return driver.Yield.Because("PlanNotFound",
			"Only a PartitioningPlan or a PartitioningPolicy starts a node, and this belongs to none.")
	case !isPlan:
		// A policy makes no more decisions than it has slots.
		return nil
	case p.np.Spec.DryRun:
		return nil
	case plan.Spec.Paused:
		return driver.Yield.Because(state.ReasonPaused, "The plan is paused.")
	case plan.Status.ObservedGeneration != plan.Generation || plan.Spec.DryRun:
		// The plan controller may not have passed an edit on to this NodePartitioning yet.
		return driver.Yield.Because(reasonWaitingForSlot, "It waits for its turn.")
	}

	working, failed, err := p.usedSlots(ctx, from)
	if err != nil {
		return err
	}
	// The node of a retry is out of service already, so starting it makes no further node unavailable.
	_, alreadyHeld := state.HoldOn(p.node)
	limits := plan.Spec.Rollout
	switch unavailable := working + int32(len(failed)); {
	case !alreadyHeld && int32(len(failed)) >= limits.MaxUnavailable:
		return driver.Yield.Because(reasonWaitingForSlot,
			"Failed nodes use up maxUnavailable: %d: %s. Retry them, or give them back.", limits.MaxUnavailable, report.List(failed))
	case working >= limits.MaxParallel || !alreadyHeld && unavailable >= limits.MaxUnavailable:
		return driver.Yield.Because(reasonWaitingForSlot, "It waits for its turn.")
	}
	return nil
}

// usedSlots counts the plan's other nodes that are being worked on, and names those that have failed.
// A node that was rolled back counts as failed although it is in service, or a bad profile would drain every node in turn.
func (p *pass) usedSlots(ctx context.Context, from source) (working int32, failed []string, err error) {
	reader := p.reader(from)
	var held corev1.NodeList
	if err := reader.List(ctx, &held, p.ofPlan(from, byPlan)); err != nil {
		return 0, nil, err
	}
	for i := range held.Items {
		node := &held.Items[i]
		if node.Name == p.node.Name {
			continue
		}
		switch busy, err := isWorkedOn(ctx, reader, node); {
		case err != nil:
			return 0, nil, err
		case busy:
			working++
		default:
			failed = append(failed, node.Name)
		}
	}

	var nps infra.NodePartitioningList
	// The API server has no index of rollbacks, so we ask it only if the plan can have any.
	if from == fromCache || p.np.Spec.OnFailure == infra.Rollback {
		if err := reader.List(ctx, &nps, p.ofPlan(from, byRollback)); err != nil {
			return 0, nil, err
		}
	}
	for i := range nps.Items {
		np := &nps.Items[i]
		counted := slices.ContainsFunc(held.Items, func(node corev1.Node) bool { return node.Name == np.Spec.NodeName })
		if state.RollbackStarted(np) && !counted {
			failed = append(failed, np.Spec.NodeName)
		}
	}
	slices.Sort(failed)
	return working, failed, nil
}

// ofPlan selects the objects of this NodePartitioning's plan: by an index in the cache, and by label in the API server.
func (p *pass) ofPlan(from source, index string) client.ListOption {
	if from == fromCache {
		return client.MatchingFields{index: p.np.Spec.PlanRef.Name}
	}
	return client.MatchingLabels{keys.Plan: p.np.Spec.PlanRef.Name}
}

// isWorkedOn says whether the NodePartitioning of a held node is still going. One that is Pending has only just taken its slot.
func isWorkedOn(ctx context.Context, reader client.Reader, node *corev1.Node) (bool, error) {
	h, _ := state.HoldOn(node)
	if h.Name == "" {
		return false, nil
	}
	var np infra.NodePartitioning
	err := reader.Get(ctx, client.ObjectKey{Name: h.Name}, &np)
	return np.UID == h.UID && np.Status.Phase != infra.NodeFailed, client.IgnoreNotFound(err)
}

// stage makes the target known to the manager, which the driver does only if no other node would suffer from it.
// Failed nodes that wait for a retry do not count. They are drained, and two that both need a new profile would wait for each other.
func (p *pass) stage(ctx context.Context, stager driver.Stager) error {
	var nodes corev1.NodeList
	if err := p.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	var bystanders []corev1.Node
	for _, node := range nodes.Items {
		if h, held := state.HoldOn(&node); held && h.Touched {
			var np infra.NodePartitioning
			if node.Name == p.node.Name || p.Client.Get(ctx, client.ObjectKey{Name: h.Name}, &np) != nil || state.NotStarted(&np) {
				continue
			}
		}
		bystanders = append(bystanders, node)
	}
	slices.SortFunc(bystanders, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return stager.Stage(ctx, *p.np.Status.Target, bystanders)
}
