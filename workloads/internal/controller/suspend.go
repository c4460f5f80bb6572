package controller

import (
	"context"
	"errors"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// followSuspension gives back the quota of a parent that is suspended, and says whether it is. A job that is about to end may do so.
func (p *pass) followSuspension(ctx context.Context, state childState) (suspended bool, err error) {
	if p.Spec.Suspend && state.Outcome == "" && !state.finishing() {
		p.reportSuspended()
		return true, errors.Join(p.stopDownload(ctx), p.releaseQuota(ctx, state))
	}
	if readyOf(p.saved.Status).reason == reasonSuspended && state.Outcome == "" {
		// Its child was kept for the pods that it has finished.
		return false, p.setActive(ctx, state, true)
	}
	return false, nil
}

func (p *pass) reportSuspended() {
	p.Status.Retry = nil
	if service, ok := p.Object.(*kaiwo.KaiwoService); ok {
		service.Status.Replicas, p.Status.Progress = 0, ""
	}
	p.report(kaiwo.StatePending, explanation{reasonSuspended, "It holds no GPUs, and keeps its volumes. `kaiwo resume` starts it again."})
}
