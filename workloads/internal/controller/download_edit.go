package controller

import (
	"context"
	"fmt"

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
	// If an edit is taken back, its download may have replaced some files already. So the earlier data is fetched again too.
	progress := p.Status.Progress
	lack, err := p.download(ctx)
	if p.Status.Progress = progress; lack == nil || err != nil {
		return false, err
	}
	if err := p.scaleOldPods(ctx, state.child); isRejection(err) {
		p.wakeIn(retryInterval)
		p.reportBlockedEdit(state, err.Error())
		return true, nil
	} else if err != nil {
		return true, err
	}
	if lack.state != kaiwo.StateDownloading {
		p.reportBlockedEdit(state, lack.message)
		return true, nil
	}
	p.reportProgress(state, nil)
	p.report(p.Status.Status, explanation{reasonDownloading, "The last edit waits for its data. " + lack.message})
	return true, nil
}

// scaleOldPods gives a Deployment the replicas of an edit that waits, and nothing else of it. It adds no pods if the edit asks for other
// GPUs, since eight old pods may take far more than the eight new ones that were meant.
func (p *pass) scaleOldPods(ctx context.Context, current child.Child) error {
	present := child.Replicas(current)
	stated := ptr.Deref(p.Spec.Replicas, present)
	if current.Gang() || stated == present || stated > present && !p.asksForSameGPUs(current) {
		return nil
	}
	if kept, err := p.keepsAutoscaledReplicas(ctx, current, stated); kept || err != nil {
		return err
	}
	object, before := current.Object(), copyOf(current.Object())
	current.Scale(stated)
	object.SetLabels(merged(object.GetLabels(), map[string]string{keys.AppliedHash: notRecorded}))
	if err := p.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("scaling the %s: %w", p.childKind(), err)
	}
	p.recordChild(current)
	return nil
}

// asksForSameGPUs says whether the parent's spec asks for what each pod of a child has. Pods without GPUs take none from anybody.
func (p *pass) asksForSameGPUs(current child.Child) bool {
	record, hasGPUs := child.Record(current)
	draft, errs := render.NewDraft(p.Parent, p.Settings, p.snapshot)
	return len(errs) == 0 && (!hasGPUs || draft.MayKeep(record))
}
