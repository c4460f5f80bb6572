package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/render"
)

// holdEditForDownload keeps an edit from a service's child until the data that it names is there, and says whether it does. The old pods
// go on serving, also if the download fails.
func (p *pass) holdEditForDownload(ctx context.Context, state childState) (held bool, err error) {
	if p.Type != parent.Service {
		return false, nil
	}
	progress := p.Status.Progress
	lack, err := p.download(ctx)
	if p.Status.Progress = progress; lack == nil || err != nil {
		return false, err
	}
	if p.servesNobody(state) {
		why := event{corev1.EventTypeNormal, "Edited", "It has no pods to keep, and leaves its queue until it has the edit's data."}
		return true, p.replace(ctx, state.child, false, why)
	}
	if state.rollout.underWay() {
		// This one is of an earlier edit, or of a restart.
		p.waitsFor = p.RunID()
		if _, err := p.makeRoom(ctx, state); err != nil {
			return true, err
		}
	}
	scaleWaits, err := p.scaleOldPods(ctx, state.child)
	if isRejection(err) {
		p.wakeIn(retryInterval)
		p.reportBlockedEdit(state, err.Error())
		return true, nil
	} else if err != nil {
		return true, err
	}
	p.reportHeldEdit(state, lack, scaleWaits)
	return true, nil
}

// servesNobody says whether a service has no old pods to keep during a download. It would otherwise take GPUs for a spec that the user has
// replaced. One that loses its pods in the middle of the download, as to a drain, gets them back.
func (p *pass) servesNobody(state childState) bool {
	before := p.saved.Status
	wasHeld := before.Child != nil &&
		(meta.IsStatusConditionFalse(before.Conditions, kaiwo.ConditionDownloaded) || readyOf(before).reason == reasonEditBlocked)
	return !state.holdsQuota() && (!wasHeld || state.Wanted == 0)
}

func (p *pass) reportHeldEdit(state childState, lack *lackOfData, scaleWaits bool) {
	message := lack.message
	if lack.state == kaiwo.StateFailed {
		message += " Change spec.version to try again, or take the edit back."
	}
	if scaleWaits {
		message += " Its replicas wait too; `kaiwo suspend` gives the GPUs back."
	}
	if lack.state != kaiwo.StateDownloading {
		p.reportBlockedEdit(state, message)
		return
	}
	p.reportProgress(state, nil)
	p.report(p.Status.Status, explanation{reasonDownloading, "The last edit waits for its data. " + message})
}

// scaleOldPods gives a Deployment the replicas of an edit that waits, and nothing else of it. It adds no pods if the edit asks for other
// GPUs, since eight old pods may take far more than the eight new ones that were meant. It says whether the replicas have to wait.
func (p *pass) scaleOldPods(ctx context.Context, current child.Child) (waits bool, err error) {
	present := child.Replicas(current)
	stated := ptr.Deref(p.Spec.Replicas, present)
	if stated == present || current.Gang() || stated > present && !p.asksForSameGPUs(current) {
		return stated != present, nil
	}
	if kept, err := p.keepsAutoscaledReplicas(ctx, current, stated); kept || err != nil {
		return false, err
	}
	object, before := current.Object(), copyOf(current.Object())
	current.Scale(stated)
	object.SetLabels(merged(object.GetLabels(), map[string]string{keys.AppliedHash: notRecorded}))
	if err := p.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return false, fmt.Errorf("scaling the %s: %w", p.childKind(), err)
	}
	p.recordChild(current)
	return false, nil
}

// asksForSameGPUs says whether the parent's spec asks for what each pod of a child has. Pods without GPUs take none from anybody.
func (p *pass) asksForSameGPUs(current child.Child) bool {
	record, hasGPUs := child.Record(current)
	draft, errs := render.NewDraft(p.Parent, p.Settings, p.snapshot)
	return len(errs) == 0 && (!hasGPUs || draft.MayKeep(record))
}
