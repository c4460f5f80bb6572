package partitioning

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
)

const (
	reasonPaused         = "Paused"
	reasonWaitingForSlot = "WaitingForSlot"
)

var slotReasons = []string{reasonPaused, reasonWaitingForSlot}

// findSlot returns nil if the plan's limits let the node start. A slot is a hold on a
// Node, so counting them from the API server is right after any crash or change of leader.
func (r *run) findSlot(ctx context.Context, reader client.Reader) error {
	if rollingBack(r.part) {
		return nil
	}
	owner, _ := r.owner()
	if err := reader.Get(ctx, client.ObjectKeyFromObject(owner), owner); client.IgnoreNotFound(err) != nil {
		return err
	}
	plan, isPlan := owner.(*infra.PartitioningPlan)
	switch {
	case !metav1.IsControlledBy(r.part, owner) || owner.GetDeletionTimestamp() != nil:
		return driver.Yield.Because("PlanNotFound", "Only a PartitioningPlan or a PartitioningPolicy starts a node, and this belongs to none.")
	case !isPlan:
		// A policy makes no more decisions than it has slots.
		return nil
	case r.part.Spec.DryRun:
		return nil
	case plan.Spec.Paused:
		return driver.Yield.Because(reasonPaused, "The plan is paused.")
	case plan.Status.ObservedGeneration != plan.Generation || plan.Spec.DryRun:
		// An edit to the plan may not have reached this node yet.
		return driver.Yield.Because(reasonWaitingForSlot, "It waits for its turn.")
	}

	var held corev1.NodeList
	var selection client.ListOption = client.MatchingLabels{keys.Plan: plan.Name}
	if reader == r.client {
		selection = client.MatchingFields{byPlan: plan.Name}
	}
	if err := reader.List(ctx, &held, selection); err != nil {
		return err
	}
	var err error
	var working int32
	var stopped []string
	for i := range held.Items {
		if node := &held.Items[i]; node.Name == r.node.Name {
			continue
		} else if busy, err := workedOn(ctx, reader, node); err != nil {
			return err
		} else if busy {
			working++
		} else {
			stopped = append(stopped, node.Name)
		}
	}
	if stopped, err = r.addRolledBack(ctx, reader, stopped, held.Items); err != nil {
		return err
	}
	slices.Sort(stopped)

	// A retry is out of service already.
	_, inherited := holdOn(r.node)
	limits := plan.Spec.Rollout
	switch unavailable := working + int32(len(stopped)); {
	case !inherited && int32(len(stopped)) >= limits.MaxUnavailable:
		return driver.Yield.Because(reasonWaitingForSlot, "Failed nodes use up maxUnavailable: %d: %s. Retry them, or give them back.", limits.MaxUnavailable, listed(stopped))
	case working >= limits.MaxParallel || !inherited && unavailable >= limits.MaxUnavailable:
		return driver.Yield.Because(reasonWaitingForSlot, "It waits for its turn.")
	}
	return nil
}

// addRolledBack counts such nodes as failed although they are in service, or a bad profile would drain the whole fleet in turn.
func (r *run) addRolledBack(ctx context.Context, reader client.Reader, stopped []string, held []corev1.Node) ([]string, error) {
	var parts infra.NodePartitioningList
	var selection client.ListOption = client.MatchingLabels{keys.Plan: r.part.Spec.PlanRef.Name}
	if reader == r.client {
		selection = client.MatchingFields{byRollback: r.part.Spec.PlanRef.Name}
	} else if r.part.Spec.OnFailure != infra.Rollback {
		return stopped, nil
	}
	err := reader.List(ctx, &parts, selection)
	for i := range parts.Items {
		if part := &parts.Items[i]; turnedBack(part) && !slices.ContainsFunc(held, func(node corev1.Node) bool { return node.Name == part.Spec.NodeName }) {
			stopped = append(stopped, part.Spec.NodeName)
		}
	}
	return stopped, err
}

// workedOn says whether a held node's run goes on. One that is still Pending has just taken its slot.
func workedOn(ctx context.Context, reader client.Reader, node *corev1.Node) (bool, error) {
	h, _ := holdOn(node)
	if h.Name == "" {
		return false, nil
	}
	var part infra.NodePartitioning
	err := reader.Get(ctx, client.ObjectKey{Name: h.Name}, &part)
	return part.UID == h.Run && part.Status.Phase != infra.NodeFailed, client.IgnoreNotFound(err)
}

// takeSlot cordons the node and freezes its labels.
func (r *run) takeSlot(ctx context.Context, unstaged bool) error {
	r.turnstile.Lock()
	defer r.turnstile.Unlock()
	if err := r.findSlot(ctx, r.live); err != nil {
		return err
	}
	var latest infra.NodePartitioning
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(r.part), &latest); client.IgnoreNotFound(err) != nil {
		return err
	} else if latest.ResourceVersion != r.part.ResourceVersion {
		return apierrors.NewConflict(schema.GroupResource{Resource: "nodepartitionings"}, r.part.Name, errors.New("the cache is behind"))
	}
	if stager, stages := r.driver().(driver.Stager); stages && unstaged {
		if err := r.stage(ctx, stager); err != nil {
			return err
		}
	}
	if err := r.setFinalizer(ctx, true); err != nil {
		return err
	}
	return patchNode(ctx, r.client, r.node, func(node *corev1.Node) {
		h, _ := holdOn(node)
		h.Run, h.Name, h.Attempt = r.part.UID, r.part.Name, nil
		h.cordon(node)
		removeTaints(node, failedTaint)
		metav1.SetMetaDataLabel(&node.ObjectMeta, keys.Plan, r.part.Labels[keys.Plan])
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keys.Frozen, "true")
	})
}

// stage leaves out of the bystanders the failed nodes that wait for a retry. They are
// drained, and two that both need a new profile would otherwise wait for each other.
func (r *run) stage(ctx context.Context, stager driver.Stager) error {
	var nodes corev1.NodeList
	if err := r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	var bystanders []corev1.Node
	for _, node := range nodes.Items {
		if h, held := holdOn(&node); held && h.Touched {
			var part infra.NodePartitioning
			if node.Name == r.node.Name || r.client.Get(ctx, client.ObjectKey{Name: h.Name}, &part) != nil || open(&part) {
				continue
			}
		}
		bystanders = append(bystanders, node)
	}
	slices.SortFunc(bystanders, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return stager.Stage(ctx, *r.part.Status.Target, bystanders)
}
