package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve"
)

// reservationLifetime ends a reservation whose Kueue Workload never shows up.
const reservationLifetime = time.Minute

// reservations hold devices for choices that have been made, until a snapshot shows their Kueue Workloads.
// Without them every job of a burst would see the same free pool.
type reservations struct {
	sync.Mutex

	byRun map[string]reservation
}

// reservation is the devices that are held for one KaiwoJob or KaiwoService.
type reservation struct {
	solve.Reservation

	// devices is equal for choices of the same devices.
	devices string
	expires time.Time
}

// Decision is a choice that is about to be sent to a ClusterQueue.
type Decision struct {
	ClusterQueue string
	Choice       kaiwo.Choice
}

// Decide calls decide with a snapshot in which the devices of earlier decisions are taken, and reserves those of the decision that it
// returns, if any. The run ID names who decides, whose own pending work and reservation do not count.
//
// Calls take turns, so call it only to make a choice. To look at one that has been made, use Snapshot and Without.
func (inv *Inventory) Decide(ctx context.Context, run string, decide func(*Snapshot) *Decision) error {
	if _, err := inv.Snapshot(ctx); err != nil {
		return err
	}
	inv.deciding.Lock()
	defer inv.deciding.Unlock()

	decision := decide(inv.snapshotWithReservations(run))
	if decision == nil {
		return nil
	}
	choice := decision.Choice
	choice = kaiwo.Choice{Resource: choice.Resource, Count: choice.Count, Affinity: records.OnOurLabels(choice.Affinity)}
	inv.reservations.Lock()
	defer inv.reservations.Unlock()
	inv.reservations.byRun[run] = reservation{
		Reservation: solve.Reservation{ClusterQueue: decision.ClusterQueue, Choice: choice, Replicas: int64(decision.Choice.Replicas)},
		devices:     devicesOf(choice), expires: inv.clock.Now().Add(reservationLifetime),
	}
	return nil
}

// Withdraw takes back a decision that could not be carried out.
func (inv *Inventory) Withdraw(run string) {
	inv.reservations.Lock()
	defer inv.reservations.Unlock()
	delete(inv.reservations.byRun, run)
}

// snapshotWithReservations returns the latest snapshot with the reservations of all runs but one.
func (inv *Inventory) snapshotWithReservations(run string) *Snapshot {
	inv.reservations.Lock()
	defer inv.reservations.Unlock()
	// They are summed by queue and devices, so that a burst of alike jobs costs the solver no more than one.
	sums, now := map[string]solve.Reservation{}, inv.clock.Now()
	for other, r := range inv.reservations.byRun {
		if other != run && now.Before(r.expires) {
			key, sum := r.devices+r.ClusterQueue, r.Reservation
			sum.Replicas += sums[key].Replicas
			sums[key] = sum
		}
	}
	var reserved []solve.Reservation
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		reserved = append(reserved, sums[key])
	}
	view := inv.latest.Load().Without(run)
	view.solver.Present = view.solver.Present.WithReservations(reserved)
	return view
}

// publish swaps in a snapshot and drops the reservations that it shows, in one step, so that no choice counts twice or not at all.
func (inv *Inventory) publish(snapshot *Snapshot) {
	inv.reservations.Lock()
	defer inv.reservations.Unlock()
	inv.latest.Store(snapshot)
	now := inv.clock.Now()
	maps.DeleteFunc(inv.reservations.byRun, func(run string, r reservation) bool {
		return !now.Before(r.expires) || slices.ContainsFunc(snapshot.model().WorkloadsOf(run), r.isShownBy)
	})
}

// isShownBy says whether a Workload requests the reserved devices, so that the snapshot counts them without the reservation.
func (r reservation) isShownBy(workload *records.Workload) bool {
	return slices.ContainsFunc(workload.PodSets, func(set records.PodSet) bool {
		return slices.ContainsFunc(set.Choices, func(choice kaiwo.Choice) bool { return devicesOf(choice) == r.devices })
	})
}

func devicesOf(choice kaiwo.Choice) string {
	return fmt.Sprint(choice.Resource, choice.Count, choice.Affinity)
}
