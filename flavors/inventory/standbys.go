package inventory

import (
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve"
)

// Breadth says which pools a choice admits, beside the one that won.
type Breadth = solve.Breadth

// The breadths, of which the first is the zero value. They are described where they are declared.
const (
	EverySize = solve.EverySize
	SameCount = solve.SameCount
	OneSize   = solve.OneSize
	OneFlavor = solve.OneFlavor
)

// Attempt is the outcome of Kueue's last attempt to admit a pending Workload. It is zero if there has been none.
type Attempt = records.Attempt

// The outcomes of an attempt. They are described where they are declared.
const (
	NoRoom     = records.NoRoom
	Preempting = records.Preempting
	Refused    = records.Refused
)

// LastAttempt reads that outcome from a Workload's status. One that Kueue has skipped for being like another has that one's outcome.
func (s *Snapshot) LastAttempt(workload *kueue.Workload) Attempt {
	attempt := records.LastAttempt(workload)
	if attempt == records.Untried && workload.Status.Admission == nil && s.model().Skipped(workload.UID) {
		return NoRoom
	}
	return attempt
}

// RanksByRoom is false under the policy LeastWaste, where work waits for one pool only.
func (s *Snapshot) RanksByRoom() bool {
	return !s.solver.Present.Policy.IgnoreRoom
}

// AllowsStandbys says whether work can wait for several choices at once in a ClusterQueue. Under StrictFIFO Kueue tries only the head,
// and an admission check would provision nodes for each standby, or look for the job that it lacks.
func (s *Snapshot) AllowsStandbys(clusterQueue string) bool {
	queue := s.model().ByName[clusterQueue]
	return queue != nil && s.RanksByRoom() && !queue.Strict() && queue.Spec.AdmissionChecksStrategy == nil
}

// PoolsInQueues counts the pools of every ClusterQueue. When it changes, waiting work may have new choices.
func (s *Snapshot) PoolsInQueues() (count int) {
	for _, queue := range s.model().ByName {
		for _, flavor := range queue.Flavors {
			count += len(flavor.Pools)
		}
	}
	return count
}

// Starting names the Workloads of a KaiwoJob or KaiwoService that hold quota, or will get it without anything else having to end.
func (s *Snapshot) Starting(run string) []string {
	return s.model().Starting(run)
}

// Overlooked is a Workload that Kueue should try again, with a node whose change would make it do so.
type Overlooked = queueing.Overlooked

// Overlooked lists the Workloads that Kueue would admit if only it tried them again, and those that it has left without an answer.
func (s *Snapshot) Overlooked() []Overlooked {
	return s.model().Overlooked()
}
