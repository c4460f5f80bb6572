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

// Demand is what the solver takes: a GPU request, with the number of replicas and what else each of them needs.
type Demand struct {
	Request  Request
	Replicas int32
	// MinReplicas is the fewest replicas with which Kueue may admit the demand. Zero means that it needs them all.
	MinReplicas int32
	// Gang is set if the replicas are admitted together, and so must share a flavor.
	Gang bool
	// OneFlavor ranks each flavor by itself, although several may give the same choice.
	OneFlavor bool
	// Within names a topology level, such as a rack. If it is set, all replicas of a gang must be in one domain of that level.
	Within string
	// Host is what one replica needs beside GPUs.
	Host Amounts
	// Unstated lists those of cpu and memory that the user left out. The solver adds a default for each on top of Host.
	Unstated []corev1.ResourceName
	// DefaultBounds keeps those defaults within a namespace's rules.
	DefaultBounds map[corev1.ResourceName]Bounds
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
	// Choice is the devices that each replica gets. It is nil if no GPU is wanted. When there is a Refusal, it is set
	// only if the request by itself determines the choice, so that a pod could wait for new nodes.
	Choice *kaiwo.Choice
	// WithoutGPUs takes the place of Choice if no GPU is wanted.
	WithoutGPUs WithoutGPUs `json:"-"`
	// Refusal says why the demand can never run.
	Refusal *Refusal
	// Shortage says why the choice has no room now.
	Shortage *Refusal
	// Grows is set if it has room only on nodes that an autoscaler has to add.
	Grows bool
	// Caveat says where the choice gives less than the request suggests.
	Caveat string
	// Hint says how another request would waste less.
	Hint string
	// Candidates has a row for each pool, the best first.
	Candidates []Candidate
}

// Remarks returns the caveat and the hint, as far as there are any, for whoever submits the demand.
func (r Result) Remarks() []string {
	return slices.DeleteFunc([]string{r.Caveat, r.Hint}, func(remark string) bool { return remark == "" })
}

// WithoutGPUs is what each replica of a demand without GPUs gets.
type WithoutGPUs struct {
	// Defaults are the CPU and memory for what the user left out.
	Defaults corev1.ResourceList
	// Flavors are those that could hold the demand, and Affinity is what keeps its pods there, if the caller asked for that.
	Flavors  []string
	Affinity []corev1.NodeSelectorRequirement
}

// Solve finds the best choice for a demand. The order of the pools does not matter.
func Solve(demand Demand, pools []Pool, policy Policy) Result {
	demand.Request = demand.Request.among(pools)
	s := solver{
		Demand: demand, vendors: demand.Request.vendors(pools, policy), replicas: int64(max(demand.Replicas, 1)),
		defaultsWithoutGPUs: demand.defaultsForCPUWork(pools),
	}
	trials := s.tryAll(pools)
	options := s.options(trials)
	slices.SortFunc(options, func(a, b *option) int { return s.rank(a, b, policy) })

	if len(options) == 0 && demand.MinReplicas > 0 && demand.MinReplicas < demand.Replicas {
		return solveFewer(demand, pools, policy)
	}

	var result Result
	if len(options) == 0 {
		result.Refusal = s.refuse(trials)
		if result.Refusal.Reason == VendorNotFound && demand.Request.namesNoKnownModel(pools, policy.Catalogue) {
			// The vendor is only the default one, and the user has not asked for it.
			result.Refusal = s.refuseModels(trials)
		}
		result.Choice = s.provisionalChoice(trials, policy.Catalogue)
	} else {
		result.Choice = s.choice(options[0], trials)
		result.Shortage, result.Caveat = s.shortage(options[0]), s.caveat(options[0])
		result.Hint, result.Grows = s.hint(options[0], trials), s.readiness(options[0].supply) == onNewNodes
	}
	if !demand.Request.WantsGPUs() && len(options) > 0 {
		result.WithoutGPUs = WithoutGPUs{Defaults: s.defaultsWithoutGPUs.Quantities(), Flavors: flavorsOf(options[0].trials)}
	}
	result.Candidates = s.candidates(options, trials, policy)
	return result
}

// solveFewer solves a demand that cannot have all its replicas, for the fewest that it accepts. Kueue admits as many as fit.
func solveFewer(demand Demand, pools []Pool, policy Policy) Result {
	all := demand.Replicas
	demand.Replicas = demand.MinReplicas
	result := Solve(demand, pools, policy)
	if result.Choice != nil {
		result.Choice.Replicas = all
	}
	return result
}

// Recheck solves a demand again that already has a choice, to learn whether that choice still fits and has room.
func Recheck(demand Demand, choice kaiwo.Choice, pools []Pool, policy Policy) Result {
	covered := slices.DeleteFunc(slices.Clone(pools), func(pool Pool) bool { return !Covers(choice, pool) })
	demand.Request.Count = choice.Count
	if len(covered) > 0 {
		demand.Request.Vendor = covered[0].Device.Vendor
	}
	return Solve(demand, covered, policy)
}

// solver holds the demand of one call to Solve, with the values derived from it.
type solver struct {
	Demand

	// vendors are those whose devices may serve. There is at least one.
	vendors []kaiwo.Vendor
	// replicas is the demand's number of replicas, but at least 1, because a workload that is scaled to zero must still
	// be able to run.
	replicas int64
	// defaultsWithoutGPUs is nil for a demand with GPUs, whose defaults differ from pool to pool.
	defaultsWithoutGPUs Amounts
}

// tryAll tries the demand on each pool that could matter to it, in an order of their own.
func (s solver) tryAll(pools []Pool) []*trial {
	trials := make([]*trial, 0, len(pools))
	for i := range pools {
		if pools[i].Device.Resource != "" || !s.Request.WantsGPUs() {
			trials = append(trials, s.try(&pools[i]))
		}
	}
	slices.SortFunc(trials, compareTrials)
	return trials
}

// rank orders two options, the better first: one with room for all replicas now, then one that can grow, the least waste, the fewest
// devices, a partition before a whole GPU, the most room, and last by name.
func (s solver) rank(a, b *option, policy Policy) int {
	var byRoom, byMostRoom int
	if !policy.IgnoreRoom {
		byRoom = cmp.Compare(s.readiness(b.supply), s.readiness(a.supply))
		byMostRoom = cmp.Compare(b.room, a.room)
	}
	first, second := a.trials[0], b.trials[0]
	return cmp.Or(byRoom, cmp.Compare(first.waste, second.waste), cmp.Compare(first.count, second.count),
		partitionFirst(first.Device.Kind, second.Device.Kind), byMostRoom, compareTrials(first, second))
}

// compareTrials orders pools by flavor and device, so that the result does not depend on the order in which they were given.
func compareTrials(a, b *trial) int {
	return cmp.Or(
		cmp.Compare(a.Flavor, b.Flavor),
		cmp.Compare(a.Device.Resource, b.Device.Resource),
		cmp.Compare(a.Device.GiB, b.Device.GiB),
		cmp.Compare(a.Device.Model, b.Device.Model),
		cmp.Compare(a.MixedFlavor, b.MixedFlavor),
	)
}

// Outranks reports whether a is a better result than b, where both answer the same demand for different pools. It
// prefers room, then room on nodes that exist, less waste, then fewer devices, as Solve does. Of two refusals, the one that came closer to
// fitting wins.
func Outranks(a, b Result, policy Policy) bool {
	if a.Refusal != nil || b.Refusal != nil {
		return b.Refusal != nil &&
			(a.Refusal == nil || slices.Index(refusalOrder, a.Refusal.Reason) > slices.Index(refusalOrder, b.Refusal.Reason))
	}
	if hasRoom := a.Shortage == nil; hasRoom != (b.Shortage == nil) && !policy.IgnoreRoom {
		return hasRoom
	}
	if a.Grows != b.Grows && !policy.IgnoreRoom {
		return b.Grows
	}
	if a.Choice == nil || b.Choice == nil {
		return false
	}
	first, second := resource.MustParse(a.Choice.Waste), resource.MustParse(b.Choice.Waste) // Solve wrote them.
	return cmp.Or(first.Cmp(second), cmp.Compare(a.Choice.Count, b.Choice.Count), partitionFirst(a.Choice.Kind, b.Choice.Kind)) < 0
}
