package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby"
)

// An admitted standby waits for at most betterChoicePatience for a choice that wastes less and is about to be admitted too.
const (
	betterChoicePatience = 3 * time.Second
	betterChoicePoll     = 20 * time.Millisecond
)

// admittedStandby returns the best of the kept standbys that has quota, or nil.
func (p *pass) admittedStandby() *standby.Standby {
	if i := slices.IndexFunc(p.standbys, func(s standby.Standby) bool { return is(s.Workload, kueue.WorkloadAdmitted) }); i >= 0 {
		return &p.standbys[i]
	}
	return nil
}

// handOver replaces a waiting child by one that runs on the quota of an admitted standby.
//
// Each step leaves enough in the cluster for the next, whoever takes it: the status says that the child is being replaced, and the
// standby says by what.
func (p *pass) handOver(ctx context.Context, state childState, admitted *standby.Standby) error {
	if p.betterChoiceComes(state, admitted) {
		p.wakeIn(betterChoicePoll)
		return nil
	}
	if err := p.deleteForReplacement(ctx, state.child); err != nil {
		return err
	}
	return p.create(ctx)
}

// betterChoiceComes says whether Kueue is about to admit the child or another standby, on GPUs that waste less. When two pools free at
// once, it admits one Workload after the other.
func (p *pass) betterChoiceComes(state childState, admitted *standby.Standby) bool {
	var better []string
	if own := state.firstPending(); own != nil && standby.Compare(p.Status.GPU, admitted.Solution.Choice) < 0 {
		better = append(better, own.Name)
	}
	for _, s := range p.standbys {
		if standby.Compare(s.Solution.Choice, admitted.Solution.Choice) < 0 {
			better = append(better, s.Name)
		}
	}
	since := meta.FindStatusCondition(admitted.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime
	if len(better) == 0 || p.Clock.Since(since.Time).Abs() > betterChoicePatience {
		return false
	}
	starting := p.snapshot.Starting(p.RunID())
	snapshotLags := p.snapshot.QueueHolding(p.RunID()) == ""
	return snapshotLags || slices.ContainsFunc(better, func(name string) bool { return slices.Contains(starting, name) })
}

// queueAfreshIfWorkloadIsGone has Kueue make a Workload for a child whose prebuilt one somebody has deleted. It would otherwise wait
// for that one for ever.
func (p *pass) queueAfreshIfWorkloadIsGone(ctx context.Context, state childState) error {
	if p.prebuilt == "" || len(state.workloads) > 0 || !state.Suspended {
		return nil
	}
	prebuilt := client.ObjectKey{Namespace: p.GetNamespace(), Name: p.prebuilt}
	if err := p.Live.Get(ctx, prebuilt, &kueue.Workload{}); !apierrors.IsNotFound(err) {
		return err
	}
	before := state.child.Object()
	unnamed := copyOf(before)
	delete(unnamed.GetLabels(), keys.KueuePrebuiltWorkload)
	if err := p.Client.Patch(ctx, unnamed, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("queueing the %s afresh: %w", p.childKind(), err)
	}
	return nil
}
