package partitioning

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/driver"
)

// finalizer is on a NodePartitioning only while its node is worked on.
const finalizer = keys.Prefix + "partitioning"

const (
	reasonNodeDeleted = "NodeDeleted"
	reasonOverruled   = "Overruled"
)

// run is one pass over one NodePartitioning.
type run struct {
	*nodeController

	part, saved *infra.NodePartitioning
	siblings    []infra.NodePartitioning
	// node is nil if it is gone.
	node *corev1.Node
	wake time.Duration
}

// step is the work of one phase, and is safe to repeat. It enters the next phase, or returns a *driver.Obstacle.
type step struct {
	do func(*run, context.Context) error
	// condition is false while the step waits or if it fails.
	condition string
	limit     func(infra.Patience) time.Duration
}

var steps = map[infra.NodePhase]step{
	infra.NodePending: {(*run).preflight, infra.ConditionReady, func(p infra.Patience) time.Duration { return p.Timeouts.Operator.Value() }},
	infra.NodeDraining: {(*run).drain, infra.ConditionDrainCompleted, func(p infra.Patience) time.Duration {
		return p.Drain.WaitForCompletion.Value() + p.Drain.Timeout.Value()
	}},
	infra.NodeApplying:        {(*run).apply, infra.ConditionProfileApplied, func(p infra.Patience) time.Duration { return p.Timeouts.Apply.Value() }},
	infra.NodeWaitingOperator: {(*run).restartAgents, infra.ConditionOperatorReady, func(p infra.Patience) time.Duration { return p.Timeouts.Operator.Value() }},
	infra.NodeVerifying:       {(*run).verify, infra.ConditionVerified, func(p infra.Patience) time.Duration { return p.Timeouts.Verify.Value() }},
}

// advance takes the node through as many steps as will finish, and saves each.
func (r *run) advance(ctx context.Context) error {
	status := &r.part.Status
	if r.part.DeletionTimestamp != nil && !r.pastReturn() {
		return r.abandon(ctx)
	}
	if open(r.part) {
		status.Phase = infra.NodePending
	}
	for {
		phase := status.Phase
		current, unfinished := steps[phase]
		if !unfinished {
			r.watchForDrift()
		} else if err := r.take(ctx, current); err != nil {
			return err
		}
		if err := r.save(ctx); err != nil {
			return err
		}
		if turned := phase.Active() && status.Phase == infra.NodePending; !status.Phase.Active() && !turned {
			// A rollback that waits in preflight has to outlive its plan too.
			return r.setFinalizer(ctx, r.pastReturn() && slices.Contains(r.part.Finalizers, finalizer))
		}
		if status.Phase == phase {
			return nil
		}
	}
}

// open says whether a NodePartitioning has yet to start or finish, and so still takes edits and is judged afresh.
func open(part *infra.NodePartitioning) bool {
	switch part.Status.Phase {
	case "", infra.NodePending:
		return true
	case infra.NodeSkipped:
		// A policy makes a new decision instead.
		return part.Spec.PolicyRef == nil
	case infra.NodeSucceeded, infra.NodeFailed:
		// The end of a dry run binds nobody, also once the plan has made it a real one.
		return part.Spec.DryRun || part.Status.ObservedGeneration != part.Generation
	default:
		return false
	}
}

func (r *run) take(ctx context.Context, s step) error {
	if status := &r.part.Status; status.Since == nil && status.Phase.Active() {
		// The phase has yielded, and gets its whole time again.
		status.Since = new(metav1.NowMicro())
	}
	err := r.guard(ctx)
	if err == nil {
		err = s.do(r, ctx)
	}
	obstacle, stopped := errors.AsType[*driver.Obstacle](err)
	if !stopped {
		return err
	}

	status, failed := &r.part.Status, false
	switch r.verdictOn(obstacle) {
	case driver.Skip:
		if status.Phase, status.Since = infra.NodeSkipped, nil; r.part.Spec.PolicyRef == nil {
			r.setCondition(infra.ConditionProfileMismatch, true, obstacle.Reason, obstacle.Message)
		}
	case driver.Yield:
		status.Since = nil
	case driver.Wait:
		if status.Since == nil {
			status.Since = new(metav1.NowMicro())
		}
		limit := s.limit(r.part.Spec.Patience)
		if left := limit - time.Since(status.Since.Time); left > 0 || r.part.Spec.DryRun {
			r.wake = sooner(max(left, 0), obstacle.Recheck)
			break
		}
		obstacle.Message = fmt.Sprintf("Gave up after %s. %s", limit, obstacle.Message)
		fallthrough
	case driver.Fail:
		failed = true
	}
	r.setCondition(s.condition, false, obstacle.Reason, obstacle.Message)
	r.setCondition(infra.ConditionReady, false, obstacle.Reason, obstacle.Message)
	if failed && !r.turnBack() {
		return r.fail(ctx)
	}
	return nil
}

func (r *run) verdictOn(obstacle *driver.Obstacle) driver.Verdict {
	h, _ := holdOn(r.node)
	switch ofPolicy := r.part.Spec.PolicyRef != nil; {
	case obstacle.Verdict == driver.Skip && (rollingBack(r.part) || ofPolicy && h.Touched):
		// Skipped would say that the node is as it was.
		return driver.Fail
	case obstacle.Verdict == driver.Yield && ofPolicy && !h.Touched && !rollingBack(r.part):
		// Work is waiting for these devices, and another node may give them sooner.
		return driver.Skip
	}
	return obstacle.Verdict
}

// guard checks that a node under way is still there and still ours.
func (r *run) guard(ctx context.Context) error {
	status := &r.part.Status
	h, held := r.hold()
	switch {
	case r.node == nil && (status.Phase.Active() || rollingBack(r.part)):
		return driver.Fail.Because(reasonNodeDeleted, "Node %s was deleted during the phase %s.", r.part.Spec.NodeName, status.Phase)
	case r.node == nil:
		return driver.Yield.Because(reasonNodeDeleted, "Node %s does not exist.", r.part.Spec.NodeName)
	case !status.Phase.Active():
		return nil
	case held:
		return patchNode(ctx, r.client, r.node, h.cordon)
	}
	// Giving a node back comes before saving the last phase, so this may be our own work from before a crash.
	switch waited := r.condition(infra.ConditionDrainCompleted); {
	case r.condition(infra.ConditionVerified).Status == metav1.ConditionTrue:
		return nil
	case status.Phase == infra.NodeDraining && waited.Status == metav1.ConditionFalse:
		return driver.Fail.Because(waited.Reason, "The node was given back. %s", waited.Message)
	}
	return driver.Fail.Because(reasonOverruled, "Someone removed the node's annotation %s.", keys.Hold)
}

// hold returns the node's hold if it is this run's.
func (r *run) hold() (hold, bool) {
	h, held := holdOn(r.node)
	return h, held && h.Run == r.part.UID
}

// pastReturn says whether this run has started to change the hardware, and so must finish.
func (r *run) pastReturn() bool {
	h, held := r.hold()
	return held && h.Touched && (rollingBack(r.part) || r.part.Status.Phase.Active() && r.part.Status.Phase != infra.NodeDraining)
}

func (r *run) abandon(ctx context.Context) error {
	if err := r.giveBackIfUntouched(ctx); err != nil {
		return err
	}
	return r.setFinalizer(ctx, false)
}

// fail gives an untouched node back. Any other stays cordoned and tainted.
func (r *run) fail(ctx context.Context) error {
	if h, held := r.hold(); held && !h.Touched && r.part.Status.Phase.Active() {
		// Saved first, since after a crash nothing else would say why the node is no longer held.
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	if err := r.giveBackIfUntouched(ctx); err != nil {
		return err
	}
	if _, held := r.hold(); held && !hasManagersTaint(r.node) {
		if err := patchNode(ctx, r.client, r.node, func(node *corev1.Node) { addTaint(node, failedTaint) }); err != nil {
			return err
		}
	}
	r.part.Status.Phase, r.part.Status.Since = infra.NodeFailed, nil
	return nil
}

// giveBackIfUntouched leaves a node that a rival holds for tidy.
func (r *run) giveBackIfUntouched(ctx context.Context) error {
	if h, held := r.hold(); held && !h.Touched && rivalOn(r.node) == "" {
		return patchNode(ctx, r.client, r.node, release)
	}
	return nil
}

func (r *run) setFinalizer(ctx context.Context, wanted bool) error {
	if controllerutil.ContainsFinalizer(r.part, finalizer) == wanted {
		return nil
	}
	// A copy takes the answer, which would overwrite what this pass has put in the status.
	changed := r.saved.DeepCopy()
	if controllerutil.RemoveFinalizer(changed, finalizer); wanted {
		controllerutil.AddFinalizer(changed, finalizer)
	}
	finalizers := changed.Finalizers
	if err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(r.saved, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("setting the finalizer: %w", err)
	}
	changed.Finalizers = finalizers // The answer to the patch that deletes an object still has them.
	r.saved = changed
	changed.ObjectMeta.DeepCopyInto(&r.part.ObjectMeta)
	return nil
}
