package node

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
)

// finalizer keeps a deleted NodePartitioning until its node is safe to leave. It is there only while the node is worked on.
const finalizer = keys.Prefix + "partitioning"

// mustFinish says whether this NodePartitioning has started to change the hardware. From then on, deleting it does not stop it.
func (p *pass) mustFinish() bool {
	h, held := p.ownHold()
	phase := p.np.Status.Phase
	return held && h.Touched && (state.RollingBack(p.np) || phase.Active() && (phase != infra.NodeDraining || h.Attempt != nil))
}

// abandon lets go of a deleted NodePartitioning that need not finish.
func (p *pass) abandon(ctx context.Context) error {
	if err := p.releaseIfUntouched(ctx); err != nil {
		return err
	}
	return p.setFinalizer(ctx, false)
}

// fail enters the phase Failed. A node whose hardware is untouched goes back into service, and any other stays cordoned and tainted.
func (p *pass) fail(ctx context.Context) error {
	if h, held := p.ownHold(); held && !h.Touched && p.np.Status.Phase.Active() {
		// The cause is saved first, since after a crash nothing else would say why the node is no longer held.
		if err := p.saveStatus(ctx); err != nil {
			return err
		}
	}
	if err := p.releaseIfUntouched(ctx); err != nil {
		return err
	}
	if _, held := p.ownHold(); held && !hasManagerTaint(p.node) {
		if err := p.patchNode(ctx, p.node, func(node *corev1.Node) { addTaint(node, failedTaint) }); err != nil {
			return err
		}
	}
	p.np.Status.Phase, p.np.Status.Since = infra.NodeFailed, nil
	return nil
}

// releaseIfUntouched puts the node back into service if its hardware is untouched.
// If another operator has the node, tidyLeftoverHold does so once that has finished.
func (p *pass) releaseIfUntouched(ctx context.Context) error {
	if h, held := p.ownHold(); held && !h.Touched && managers.OtherHolder(p.node) == "" {
		return p.patchNode(ctx, p.node, release)
	}
	return nil
}

// setFinalizer adds or removes the finalizer, and writes only if that is a change.
func (p *pass) setFinalizer(ctx context.Context, wanted bool) error {
	if controllerutil.ContainsFinalizer(p.np, finalizer) == wanted {
		return nil
	}
	// We patch a copy, because the API server's answer would overwrite the status that this pass has yet to save.
	changed := p.saved.DeepCopy()
	controllerutil.RemoveFinalizer(changed, finalizer)
	if wanted {
		controllerutil.AddFinalizer(changed, finalizer)
	}
	finalizers := changed.Finalizers
	if err := p.Client.Patch(ctx, changed, client.MergeFromWithOptions(p.saved, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("setting the finalizer: %w", err)
	}
	changed.Finalizers = finalizers // If the patch has deleted the object, the answer still has the old finalizers.
	p.saved = changed
	changed.ObjectMeta.DeepCopyInto(&p.np.ObjectMeta)
	return nil
}
