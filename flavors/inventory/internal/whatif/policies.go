package whatif

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// WaitingForPartitioning is the shortage of a choice that only a policy can make room for.
const WaitingForPartitioning vram.Reason = "WaitingForPartitioning"

// Possible is the cluster with every pool that a PartitioningPolicy could make, each at its largest. It says what could fit, and
// nothing of room.
type Possible struct {
	cluster solve.Cluster
	// makers has, for each flavor that could gain nodes, the policy that would give them. An active policy is preferred.
	makers map[string]*records.Policy
	// hasTeams is set if any queue has a share or a guarantee.
	hasTeams bool
}

// NewPossible adds to the present cluster all that its policies could make. It returns nil if they could make nothing.
func NewPossible(s settings.Settings, present solve.Cluster) *Possible {
	policies := present.Records.Policies
	if len(policies) == 0 {
		return nil
	}
	b, makers := newBuilder(s, present.Records), map[string]*records.Policy{}
	b.Pods, b.Claims, b.Workloads = map[string]*records.Pod{}, nil, nil
	for key, pod := range present.Records.Pods {
		if pod.Permanent {
			b.Pods[key] = pod
		}
	}
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		for _, prospect := range policies[name].Prospects {
			for _, layout := range prospect.Layouts {
				for _, changed := range b.changeable(prospect.Nodes, layout) {
					if flavor := b.FlavorOf(b.addNode(changed)); !active(makers[flavor.Name]) {
						makers[flavor.Name] = policies[name]
					}
				}
			}
		}
	}
	policy := present.Policy
	policy.IgnoreRoom = true
	cluster := solve.NewCluster(b.Set, policy)
	cluster.Foreseen = !present.Policy.IgnoreRoom
	hasTerms := func(queue *records.ClusterQueue) bool { return queue.Terms != nil }
	return &Possible{cluster, makers, slices.ContainsFunc(slices.Collect(maps.Values(b.Queues)), hasTerms)}
}

// active says whether a policy changes nodes by itself. It is false for nil.
func active(policy *records.Policy) bool {
	return policy != nil && policy.Phase == infra.PolicyActive
}

// changeable lists the nodes that could be given a layout: of each flavor, as many as the layout's maxNodes still allows.
func (b *builder) changeable(nodes []string, layout infra.Layout) []NodeLayout {
	devices, allowed := inspect.FromAPI(layout.Devices), int(layout.MaxNodes)
	byFlavor := map[string][]NodeLayout{}
	for _, name := range nodes {
		switch flavor := b.FlavorOf(b.Nodes[name]); {
		case flavor == nil:
		case slices.Equal(flavor.Shape.Devices, devices):
			allowed--
		default:
			byFlavor[flavor.Name] = append(byFlavor[flavor.Name], NodeLayout{name, devices})
		}
	}
	var changeable []NodeLayout
	for _, flavor := range slices.Sorted(maps.Keys(byFlavor)) {
		changeable = append(changeable, byFlavor[flavor][:min(len(byFlavor[flavor]), max(allowed, 0))]...)
	}
	return changeable
}

// Solver solves in the present cluster, and turns to what the policies could make if that has no answer or no room.
type Solver struct {
	Present solve.Cluster
	// Possible is nil without policies.
	Possible *Possible
}

// Solve finds the best choice among the pools that the target can reach, or that a policy could make for it.
func (s Solver) Solve(demand vram.Demand, target solve.Target) vram.Result {
	present := s.Present.Solve(demand, target)
	startsNow := present.Refusal == nil && (present.Shortage == nil || present.Choice == nil)
	if startsNow || !s.canWaitForPolicy(target) {
		return present
	}
	possible := s.Possible.cluster.Solve(demand, target)
	if possible.Refusal == nil && possible.Choice != nil {
		s.Possible.allowForGuesses(possible.Choice, demand.Request)
	}
	best := s.Possible.better(present, possible)
	if present.Refusal == nil && best.Choice != present.Choice && staysBound(target) &&
		s.Present.Recheck(demand, *best.Choice, target).Refusal != nil {
		// The policy may never find a node to change, and the work would then wait beside free GPUs that serve it.
		return present
	}
	return best
}

// staysBound says whether work may have to keep its first choice for good. Only work that has standbys, or moves, gets the other breadths.
func staysBound(target solve.Target) bool {
	return target.Breadth == solve.EverySize || target.Breadth == solve.OneSize
}

// Recheck says whether a choice that was made earlier still fits and has room, or could fit by a policy's work.
func (s Solver) Recheck(demand vram.Demand, choice kaiwo.Choice, target solve.Target) vram.Result {
	present := s.Present.Recheck(demand, choice, target)
	if present.Refusal == nil || !s.canWaitForPolicy(target) {
		return present
	}
	return s.Possible.better(present, s.Possible.cluster.Recheck(demand, choice, target))
}

// canWaitForPolicy is false for pods that bypass Kueue. A policy does not see them as demand, so they would wait for ever.
// It is also false for a further choice of work that waits already, since a policy goes by the first.
func (s Solver) canWaitForPolicy(target solve.Target) bool {
	return s.Possible != nil && target.ClusterQueue != "" && target.Except == nil
}

// better picks between the present's answer, which is a refusal or has no room, and that among all possible pools.
func (p *Possible) better(present, possible vram.Result) vram.Result {
	if possible.Refusal != nil || possible.Choice == nil {
		if present.Refusal != nil && possible.Refusal != nil {
			// With more pools to choose from, this refusal names one that comes at least as near to fitting.
			present.Refusal, present.Candidates = possible.Refusal, possible.Candidates
		}
		return present
	}
	made := slices.IndexFunc(possible.Candidates, func(pool vram.Candidate) bool { return pool.Chosen && p.makers[pool.Flavor] != nil })
	if made < 0 {
		return present
	}
	flavor := possible.Candidates[made].Flavor
	// Work that the present will serve in its turn gives that up only for less waste, and only if no admin has to act first.
	if present.Refusal == nil && (!active(p.makers[flavor]) || !vram.Outranks(possible, present, p.cluster.Policy)) {
		return present
	}
	for i := range possible.Candidates {
		possible.Candidates[i].Room = 0
	}
	if possible.Shortage == nil || possible.Shortage.Reason != solve.QueueStopped {
		possible.Shortage = p.waitingFor(flavor)
	}
	return possible
}

// waitingFor tells the user which policy their work waits for, and whether an admin has to act.
func (p *Possible) waitingFor(flavor string) *vram.Refusal {
	var prospect string
	policy := p.makers[flavor]
	switch policy.Phase {
	case infra.PolicyRecommending:
		prospect = "could make nodes of " + flavor + ", but only recommends; an admin has to act."
	case infra.PolicyStopped:
		prospect = "could make nodes of " + flavor + ", but has stopped after failures; an admin has to act."
	default:
		prospect = "will make nodes of " + flavor + " when enough are idle."
		if p.hasTeams && p.cluster.Pools.Flavors[flavor].Shape.Devices[0].Kind != kaiwo.Whole {
			prospect += " It does not partition the GPUs that teams are guaranteed, or those of other teams' shares."
		}
	}
	return &vram.Refusal{
		Reason:  WaitingForPartitioning,
		Message: fmt.Sprintf("It is waiting for partitioning: PartitioningPolicy %s %s", policy.Name, prospect),
	}
}

// allowForGuesses loosens a choice where the devices, once they are made, may differ from the prediction. A Job's affinity cannot be
// changed later.
func (p *Possible) allowForGuesses(choice *kaiwo.Choice, request vram.Request) {
	for _, flavor := range p.cluster.Pools.Generated {
		for _, pool := range flavor.Pools {
			if !slices.Contains(choice.Flavors, flavor.Name) || !vram.Covers(*choice, pool.Pool) {
				continue
			}
			if pool.MixedFlavor != "" && !inspect.Ambiguous(choice.Resource) {
				// The affinity names the flavor, whose name is a guess. The resource's name says as much, with the vendor and model.
				described := []corev1.NodeSelectorRequirement{
					vram.In(keys.NodeVendor, string(pool.Device.Vendor)), vram.In(keys.NodeModel, pool.Device.Model),
				}
				choice.Affinity = slices.Replace(choice.Affinity, 0, 1, described...)
				return
			}
			sizes := slices.IndexFunc(choice.Affinity, func(r corev1.NodeSelectorRequirement) bool { return r.Key == keys.NodeVRAM })
			if pool.Device.Isolated && sizes >= 0 {
				values := slices.Concat(choice.Affinity[sizes].Values, nearbySizes(pool.Device.GiB, request))
				choice.Affinity[sizes] = vram.In(keys.NodeVRAM, values...)
			}
		}
	}
}

// nearbySizes lists the other sizes that a predicted MIG slice may really have, which still serve a request. Drivers differ in them, and
// the smaller of the two is at least 85% of the larger.
func nearbySizes(predictedGiB int64, request vram.Request) []string {
	var sizes []string
	for gib := 100 * predictedGiB / 85; 100*gib >= 85*predictedGiB && gib<<30 >= max(request.TotalBytes, request.MinBytes, 1); gib-- {
		sizes = append(sizes, fmt.Sprintf("%dGi", gib))
	}
	return sizes
}
