// Package vram solves a GPU request: of the pools that could run it, it picks
// the one that wastes the least memory, and says why each other one lost. It is
// pure, with no client, clock or I/O.
package vram

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// Demand is a request together with the pods that make it.
type Demand struct {
	Request  Request
	Replicas int32
	// Gang is set if the replicas are admitted together, and so must share a flavor.
	Gang bool
	// Within names the level of topology within one domain of which a gang must stay, if any.
	Within string
	// Host is what one replica needs beside GPUs.
	Host Amounts
	// Unstated are those of cpu and memory that get a default on top of Host.
	Unstated []corev1.ResourceName
}

// Policy is what the admin has decided for all requests.
type Policy struct {
	DefaultVendor kaiwo.Vendor
	Catalogue     Catalogue
	// IgnoreRoom ranks by waste alone, even if that means waiting.
	IgnoreRoom bool
}

// Result is the solver's answer, and its reasoning.
type Result struct {
	// Choice is nil if no GPU is wanted. Beside a Refusal it is set only where the
	// request says enough by itself, so that a pod could wait for nodes to come.
	Choice *kaiwo.Choice
	// Refusal says why the demand can never run.
	Refusal *Refusal
	// Shortage says why the choice has no room now.
	Shortage *Refusal
	// Caveat says where the choice gives less than the request suggests.
	Caveat string
	// Candidates has a row for each pool, the best first.
	Candidates []Candidate
}

// Solve finds the best choice for a demand. The order of the pools does not matter.
func Solve(demand Demand, pools []Pool, policy Policy) Result {
	s := solver{Demand: demand, vendor: demand.Request.vendor(pools, policy), replicas: int64(max(demand.Replicas, 1))}
	trials := make([]*trial, 0, len(pools))
	for i := range pools {
		if pools[i].Device.Resource != "" || !demand.Request.WantsGPUs() {
			trials = append(trials, s.try(&pools[i]))
		}
	}
	slices.SortFunc(trials, compareTrials)

	options := s.options(trials)
	slices.SortFunc(options, func(a, b *option) int { return s.rank(a, b, policy) })

	var result Result
	if len(options) == 0 {
		result.Refusal = s.refuse(trials)
		result.Choice = s.provisionalChoice(trials, policy.Catalogue)
	} else {
		result.Choice = s.choice(options[0], trials)
		result.Shortage, result.Caveat = s.shortage(options[0]), s.caveat(options[0])
	}
	result.Candidates = s.candidates(options, trials, policy)
	return result
}

// Recheck solves a demand that is already bound to a choice, to learn whether that still fits and has room.
func Recheck(demand Demand, choice kaiwo.Choice, pools []Pool, policy Policy) Result {
	covered := slices.DeleteFunc(slices.Clone(pools), func(pool Pool) bool { return !Covers(choice, pool) })
	if demand.Request.Count = choice.Count; len(covered) > 0 {
		demand.Request.Vendor = covered[0].Device.Vendor
	}
	return Solve(demand, covered, policy)
}

type solver struct {
	Demand

	vendor kaiwo.Vendor
	// replicas is at least 1: what is scaled to zero must still be able to run.
	replicas int64
}

func (s solver) rank(a, b *option, policy Policy) int {
	var byRoom, byMostRoom int
	if !policy.IgnoreRoom {
		byRoom = cmp.Compare(min(b.room/s.replicas, 1), min(a.room/s.replicas, 1))
		byMostRoom = cmp.Compare(b.room, a.room)
	}
	first, second := a.trials[0], b.trials[0]
	return cmp.Or(byRoom, cmp.Compare(first.waste, second.waste), cmp.Compare(first.count, second.count), byMostRoom, compareTrials(first, second))
}

func compareTrials(a, b *trial) int {
	return cmp.Or(
		cmp.Compare(a.Flavor, b.Flavor),
		cmp.Compare(a.Device.Resource, b.Device.Resource),
		cmp.Compare(a.Device.GiB, b.Device.GiB),
		cmp.Compare(a.Device.Model, b.Device.Model),
		cmp.Compare(a.MixedFlavor, b.MixedFlavor),
	)
}

// Outranks compares the answers to one demand among different pools, in the order in which Solve ranks those. Of two refusals the nearer wins.
func Outranks(a, b Result, policy Policy) bool {
	if a.Refusal != nil || b.Refusal != nil {
		return b.Refusal != nil && (a.Refusal == nil || slices.Index(byNearness, a.Refusal.Reason) > slices.Index(byNearness, b.Refusal.Reason))
	}
	if hasRoom := a.Shortage == nil; hasRoom != (b.Shortage == nil) && !policy.IgnoreRoom {
		return hasRoom
	}
	first, second := resource.MustParse(a.Choice.Waste), resource.MustParse(b.Choice.Waste) // Solve wrote them.
	return cmp.Or(first.Cmp(second), cmp.Compare(a.Choice.Count, b.Choice.Count)) < 0
}
