package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// WaitingForPartitioning is the shortage of a choice that only a policy can make room for.
const WaitingForPartitioning vram.Reason = "WaitingForPartitioning"

type policyFacts struct {
	name      string
	phase     infra.PolicyPhase
	prospects []infra.Prospect
}

func factsOfPolicy(policy *infra.PartitioningPolicy) *policyFacts {
	if len(policy.Status.Prospects) == 0 || policy.DeletionTimestamp != nil {
		return nil
	}
	return &policyFacts{name: policy.Name, phase: policy.Status.Phase, prospects: policy.Status.Prospects}
}

// acts is false for nil.
func (p *policyFacts) acts() bool {
	return p != nil && p.phase == infra.PolicyActive
}

// future is the cluster with every pool that a policy could make, each at its largest. It has no say on room.
type future struct {
	*Snapshot
	// makers are by flavor.
	makers map[string]*policyFacts
}

// foresee returns nil if no policy could make anything.
func (s *Snapshot) foresee() *future {
	if len(s.facts.policies) == 0 {
		return nil
	}
	f, makers := newForesight(s.settings, s.facts), map[string]*policyFacts{}
	f.pods, f.workloads = nil, nil
	for _, name := range slices.Sorted(maps.Keys(s.facts.policies)) {
		policy := s.facts.policies[name]
		for _, prospect := range policy.prospects {
			for _, layout := range prospect.Layouts {
				for _, p := range f.lacking(prospect.Nodes, layout) {
					if flavor := f.flavorOf(f.suppose(p)); flavor != nil && !makers[flavor.name].acts() {
						makers[flavor.name] = policy
					}
				}
			}
		}
	}
	policy := s.policy
	policy.IgnoreRoom = true
	return &future{build(s.settings, policy, f.facts), makers}
}

// lacking lists, of each flavor, as many of the nodes without the layout as could still be given it.
func (f *foresight) lacking(nodes []string, layout infra.Layout) []Prospect {
	devices, room := inspect.FromAPI(layout.Devices), int(layout.MaxNodes)
	byFlavor := map[string][]Prospect{}
	for _, name := range nodes {
		if own := f.flavorOf(f.nodes[name]); own != nil && slices.Equal(own.shape.Devices, devices) {
			room--
		} else if own != nil {
			byFlavor[own.name] = append(byFlavor[own.name], Prospect{name, devices})
		}
	}
	var prospects []Prospect
	for _, flavor := range slices.Sorted(maps.Keys(byFlavor)) {
		prospects = append(prospects, byFlavor[flavor][:min(len(byFlavor[flavor]), max(room, 0))]...)
	}
	return prospects
}

// orAwait returns what a policy could make, if the present has no answer, or no room and wastes more.
// Pods that bypass Kueue are no demand, so they would wait for ever.
func (s *Snapshot) orAwait(target Target, present vram.Result, solve func(*Snapshot) vram.Result) vram.Result {
	if target.ClusterQueue == "" || present.Refusal == nil && (present.Shortage == nil || present.Choice == nil) || s.future() == nil {
		return present
	}
	foreseen := solve(s.future().Snapshot)
	if foreseen.Refusal != nil || foreseen.Choice == nil {
		if present.Refusal != nil && foreseen.Refusal != nil {
			// It comes at least as near to fitting.
			present.Refusal, present.Candidates = foreseen.Refusal, foreseen.Candidates
		}
		return present
	}
	made := slices.IndexFunc(foreseen.Choice.Flavors, func(flavor string) bool { return s.future().makers[flavor] != nil })
	if made < 0 {
		return present
	}
	flavor := foreseen.Choice.Flavors[made]
	maker := s.future().makers[flavor]
	// Work that the present will serve in its turn must not be bound to a pool that only an admin can bring about.
	if present.Refusal == nil && (!maker.acts() || !vram.Outranks(foreseen, present, s.future().policy)) {
		return present
	}
	for i := range foreseen.Candidates {
		foreseen.Candidates[i].Room = 0
	}
	if foreseen.Shortage == nil || foreseen.Shortage.Reason != QueueStopped {
		foreseen.Shortage = maker.awaited(flavor)
	}
	return foreseen
}

func (p *policyFacts) awaited(flavor string) *vram.Refusal {
	when := cmp.Or(map[infra.PolicyPhase]string{
		infra.PolicyRecommending: "could make nodes of %s, but only recommends; an admin has to act.",
		infra.PolicyStopped:      "could make nodes of %s, but has stopped after failures; an admin has to act.",
	}[p.phase], "will make nodes of %s when enough are idle.")
	return &vram.Refusal{Reason: WaitingForPartitioning, Message: fmt.Sprintf("It is waiting for partitioning: PartitioningPolicy %s "+when, p.name, flavor)}
}

// allowForGuesses loosens a choice of foreseen devices where they may turn out otherwise, since a Job cannot be changed later.
func (f *future) allowForGuesses(choice *kaiwo.Choice, request vram.Request) {
	for _, flavor := range f.generated {
		for _, p := range flavor.pools {
			if !slices.Contains(choice.Flavors, flavor.name) || !vram.Covers(*choice, p.Pool) {
				continue
			}
			switch sizes := slices.IndexFunc(choice.Affinity, func(r corev1.NodeSelectorRequirement) bool { return r.Key == keys.NodeVRAM }); {
			case p.MixedFlavor != "" && !inspect.Ambiguous(choice.Resource):
				// The flavor's name is a guess, and the resource's name says the same.
				choice.Affinity = slices.Replace(choice.Affinity, 0, 1, vram.In(keys.NodeVendor, string(p.Device.Vendor)), vram.In(keys.NodeModel, p.Device.Model))
				return
			case p.Device.Isolated && sizes >= 0:
				// A MIG slice may be a little smaller than its name.
				values := choice.Affinity[sizes].Values
				for gib := p.Device.GiB - 1; 100*gib >= 85*p.Device.GiB && gib<<30 >= max(request.TotalBytes, request.MinBytes); gib-- {
					values = append(values, fmt.Sprintf("%dGi", gib))
				}
				choice.Affinity[sizes] = vram.In(keys.NodeVRAM, values...)
			}
		}
	}
}
