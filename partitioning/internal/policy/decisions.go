package policy

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// Each decision in a policy's status has one NodePartitioning, whose name ends in the decision's ID.
// A decision is under way until it has an outcome.

// addDecision appends a decision to the status, and counts its node as having the new profile from now on.
func (p *pass) addDecision(change infra.Change) {
	status := &p.policy.Status
	var lastID int64
	for _, d := range status.Decisions {
		lastID = max(lastID, d.ID)
	}
	// The NodePartitionings count too, because the status does not survive a restore from a backup.
	for _, np := range p.owned {
		lastID = max(lastID, decisionID(np))
	}
	status.Decisions = append(status.Decisions, infra.Decision{Change: change, ID: lastID + 1, Time: metav1.NewTime(p.now).Rfc3339Copy()})
	p.markUnderWay(status.Decisions[len(status.Decisions)-1])
}

// markUnderWay counts a decision's node as having a profile that it has yet to be given, and that profile's devices as incoming.
// A node that is still emptying counts as it is, since it may be given back.
func (p *pass) markUnderWay(d infra.Decision) {
	m, index := p.memberByName[d.Node], p.profileIndex(d.To)
	if np := p.owned[p.nodePartitioningName(d)]; d.EmptyFirst && (np == nil || state.Emptying(np)) {
		m.emptying = &d
		return
	}
	m.changing, m.profile = true, index
	if index != planner.NoProfile && m.layouts[index] != nil {
		p.incoming[m.Name] = m.layouts[index]
	}
}

// giveBack calls off the change of a member that is emptying. The decision keeps its slot until its NodePartitioning is gone, by when the
// node is in service again.
func (p *pass) giveBack(m *member) {
	m.giveBack = true
	if p.owned[p.nodePartitioningName(*m.emptying)] == nil {
		decisions := p.policy.Status.Decisions
		at := slices.IndexFunc(decisions, func(d infra.Decision) bool { return d.ID == m.emptying.ID })
		decisions[at].Outcome = infra.OutcomeWithdrawn
		m.emptying = nil
		p.wakeAt(p.now.Add(time.Millisecond))
	}
}

// recordOutcomes gives an outcome to each decision that has ended, and drops the oldest of those from a list that is too long.
// A failure is counted in the same write that sets its outcome, so none is counted twice.
func (p *pass) recordOutcomes() {
	status := &p.policy.Status
	if status.ObservedGeneration != p.policy.Generation {
		status.ConsecutiveFailures = 0
	}
	for i := range status.Decisions {
		d := &status.Decisions[i]
		np, m := p.owned[p.nodePartitioningName(*d)], p.memberByName[d.Node]
		superseded := slices.ContainsFunc(status.Decisions[i+1:], func(later infra.Decision) bool { return later.Node == d.Node })
		switch {
		case d.Outcome == infra.OutcomeFailed && np == nil && m != nil && !superseded:
			// An admin has deleted the failed NodePartitioning, which tells the policy to go on.
			d.Outcome, status.ConsecutiveFailures = infra.OutcomeDismissed, 0
		case d.Outcome != "":
		case np == nil:
			mayNotEmpty := d.EmptyFirst && p.policy.Spec.EmptyFor.Value() == 0
			if m == nil || p.invalid != nil || p.policy.Spec.RecommendOnly || p.profileIndex(d.To) == planner.NoProfile || mayNotEmpty {
				d.Outcome = infra.OutcomeWithdrawn
			}
		case np.Status.Phase == infra.NodeSucceeded:
			d.Outcome, status.ConsecutiveFailures = infra.OutcomeSucceeded, 0
		case np.Status.Phase == infra.NodeSkipped:
			d.Outcome = infra.OutcomeWithdrawn
		case np.Status.Phase == infra.NodeFailed:
			d.Outcome = infra.OutcomeFailed
			status.ConsecutiveFailures++
		}
	}
	surplus := len(status.Decisions) - report.MaxListed
	status.Decisions = slices.DeleteFunc(status.Decisions, func(d infra.Decision) bool {
		surplus--
		return surplus >= 0 && d.Outcome != ""
	})
}

// syncNodePartitionings creates a NodePartitioning for each decision under way, and deletes those that are of no further use.
func (p *pass) syncNodePartitionings(ctx context.Context) error {
	underWay := sets.New[string]()
	for _, d := range p.policy.Status.Decisions {
		if d.Outcome != "" {
			continue
		}
		name := p.nodePartitioningName(d)
		underWay.Insert(name)
		if p.owned[name] == nil {
			if err := client.IgnoreAlreadyExists(p.Client.Create(ctx, p.newNodePartitioning(d))); err != nil {
				return fmt.Errorf("starting on node %s: %w", d.Node, err)
			}
		}
	}
	for _, np := range p.owned {
		if np.DeletionTimestamp == nil && (p.isCalledOff(np) || p.isOutdated(np) && !underWay.Has(np.Name)) {
			err := p.Client.Delete(ctx, np, client.Preconditions{UID: &np.UID, ResourceVersion: &np.ResourceVersion})
			if client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting %s: %w", np.Name, err)
			}
		} else if err := p.passOnEdits(ctx, np); err != nil {
			return fmt.Errorf("updating %s: %w", np.Name, err)
		}
	}
	return nil
}

// passOnEdits gives a NodePartitioning that waits for its node to empty the policy's present settings, since it may wait for hours.
func (p *pass) passOnEdits(ctx context.Context, np *infra.NodePartitioning) error {
	if !state.Emptying(np) || np.DeletionTimestamp != nil {
		return nil
	}
	edited, spec := np.DeepCopy(), p.policy.Spec
	edited.Spec.Drain.WaitForCompletion, edited.Spec.Timeouts, edited.Spec.OnFailure = spec.EmptyFor, spec.Timeouts, spec.OnFailure
	if equality.Semantic.DeepEqual(edited.Spec, np.Spec) {
		return nil
	}
	return p.Client.Patch(ctx, edited, client.MergeFromWithOptions(np, client.MergeFromWithOptimisticLock{}))
}

// isCalledOff says whether a change that has not started must not start: its node has left the policy, or the policy only recommends.
// One that waits for its node to empty is also called off if no plan wants it, if emptying is turned off, or if its profile has been
// edited or taken out. After an edit, its decision gets a new NodePartitioning.
func (p *pass) isCalledOff(np *infra.NodePartitioning) bool {
	m := p.memberByName[np.Spec.NodeName]
	unwanted := m == nil || p.policy.Spec.RecommendOnly
	if state.Emptying(np) {
		to := p.profileIndex(np.Spec.ProfileRef.Name)
		return unwanted || p.invalid != nil || m.giveBack || p.policy.Spec.EmptyFor.Value() == 0 ||
			to == planner.NoProfile || profile.Hash(p.profileSpec(to)) != np.Spec.DesiredHash
	}
	return unwanted && state.NotStarted(np) && !state.RollingBack(np)
}

// isOutdated says whether a NodePartitioning is no longer needed. Each member keeps its latest one, which times its cooldown.
func (p *pass) isOutdated(np *infra.NodePartitioning) bool {
	if m := p.memberByName[np.Spec.NodeName]; m != nil {
		return m.latest != np && !state.Emptying(np)
	}
	// A node may drop out of the policy for a moment, as while its new flavor is made. It must not lose its cooldown by that.
	hasLeft := p.invalid == nil && (p.taken.Has(np.Spec.NodeName) || !p.inCooldown(np))
	return hasLeft && !meta.IsStatusConditionTrue(np.Status.Conditions, infra.ConditionNodeCordoned)
}

func (p *pass) newNodePartitioning(d infra.Decision) *infra.NodePartitioning {
	spec := *p.profiles[d.To].Spec.DeepCopy()
	owner := metav1.NewControllerRef(p.policy, infra.GroupVersion.WithKind("PartitioningPolicy"))
	patience := infra.Patience{Timeouts: p.policy.Spec.Timeouts}
	if d.EmptyFirst {
		patience.Drain.WaitForCompletion = p.policy.Spec.EmptyFor
	}
	return &infra.NodePartitioning{
		ObjectMeta: metav1.ObjectMeta{
			Name: p.nodePartitioningName(d), Labels: map[string]string{keys.Plan: p.labelValue()},
			OwnerReferences: []metav1.OwnerReference{*owner},
		},
		Spec: infra.NodeSpec{
			PolicyRef: &infra.Reference{Name: p.policy.Name}, NodeName: d.Node, NodeUID: p.memberByName[d.Node].UID,
			ProfileRef: &infra.Reference{Name: d.To}, Profile: spec, DesiredHash: profile.Hash(spec),
			Patience: patience, OnFailure: p.policy.Spec.OnFailure,
		},
	}
}

// nodePartitioningName returns <policy>-<node>-<hash>-<ID>. The hash of the policy's UID tells policy a with node b-c
// from policy a-b with node c, and from an earlier policy of the same name.
func (p *pass) nodePartitioningName(d infra.Decision) string {
	return fmt.Sprintf("%s-%.4s-%d", state.NamePrefix(p.policy.Name+"-"+d.Node), state.ShortHash(string(p.policy.UID)), d.ID)
}

// decisionID reads the ID from the name of one of the policy's NodePartitionings.
func decisionID(np *infra.NodePartitioning) int64 {
	id, _ := strconv.ParseInt(np.Name[strings.LastIndex(np.Name, "-")+1:], 10, 64)
	return id
}
