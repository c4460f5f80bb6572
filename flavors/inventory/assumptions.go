package inventory

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// assumptionLifetime ends an assumption whose Kueue Workload never shows up.
const assumptionLifetime = time.Minute

// assumptions are choices that have been made but that no snapshot shows yet.
// Without them every job of a burst would see the same free pool.
type assumptions struct {
	sync.Mutex

	byRun map[string]assumption
	total backlog
}

type assumption struct {
	claim

	queue   string
	expires time.Time
}

// Decision is a choice that is about to be sent to a ClusterQueue.
type Decision struct {
	ClusterQueue string
	Choice       kaiwo.Choice
}

// Decide calls decide with a snapshot that counts every earlier decision as
// waiting, and not what the run itself waits for. Calls take turns.
func (inv *Inventory) Decide(ctx context.Context, run string, decide func(*Snapshot) *Decision) error {
	if _, err := inv.Snapshot(ctx); err != nil {
		return err
	}
	a := &inv.assumptions
	a.Lock()
	defer a.Unlock()

	view := inv.latest.Load().Without(run)
	for key, c := range a.total {
		view.waiting.add(key.queue, c, 1)
	}
	if own, found := a.byRun[run]; found {
		view.waiting.add(own.queue, own.claim, -1)
	}
	if decision := decide(view); decision != nil {
		a.forget(run)
		made := assumption{newClaim(decision.Choice, decision.Choice.Replicas), decision.ClusterQueue, time.Now().Add(assumptionLifetime)}
		a.byRun[run] = made
		a.total.add(made.queue, made.claim, 1)
	}
	return nil
}

// Withdraw takes back a decision that could not be carried out.
func (inv *Inventory) Withdraw(run string) {
	inv.assumptions.Lock()
	defer inv.assumptions.Unlock()
	inv.assumptions.forget(run)
}

// Without returns a view in which a run does not wait, so that it does not stand in its own way.
func (s *Snapshot) Without(run string) *Snapshot {
	view := *s
	view.waiting = maps.Clone(s.waiting)
	for _, workload := range s.runs[run] {
		s.tally(view.waiting, workload, -1)
	}
	return &view
}

// publish swaps in a snapshot and drops the assumptions that it shows, in one
// step, so that no choice is counted twice or not at all.
func (inv *Inventory) publish(snapshot *Snapshot) {
	a := &inv.assumptions
	a.Lock()
	defer a.Unlock()
	inv.latest.Store(snapshot)
	now := time.Now()
	for run, made := range a.byRun {
		shown := slices.ContainsFunc(snapshot.runs[run], func(workload *workloadFacts) bool {
			return slices.ContainsFunc(workload.wants, func(c want) bool { return c.key == made.key })
		})
		if shown || now.After(made.expires) {
			a.forget(run)
		}
	}
}

func (a *assumptions) forget(run string) {
	if made, found := a.byRun[run]; found {
		a.total.add(made.queue, made.claim, -1)
		delete(a.byRun, run)
	}
}
