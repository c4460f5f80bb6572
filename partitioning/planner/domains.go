package planner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// domain is where all pods of a pod set may go together: one flavor and, if they require a topology, one rack or the like within it.
type domain struct {
	flavor *flavor
	// layouts are the node layouts there that the pods may use, in the order of the fleet's nodes.
	layouts []*nodeLayout
}

// domainsFor lists the domains that a pod set may use, sorted by flavor and then by name.
func (s *simulation) domainsFor(set *inventory.PodSet) []*domain {
	domains, known := s.domains[set.Reach]
	if known {
		return domains
	}
	for _, f := range s.flavors {
		if !slices.ContainsFunc(f.pools, func(pool vram.Pool) bool { return vram.Covers(set.Choice, pool) }) {
			continue
		}
		byName := map[string][]*nodeLayout{}
		for _, l := range f.layouts {
			name, allowed := "", true
			if set.Domain != nil {
				name, allowed = set.Domain(l.Place)
			}
			if allowed {
				byName[name] = append(byName[name], l)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			domains = append(domains, &domain{flavor: f, layouts: byName[name]})
		}
	}
	s.domains[set.Reach] = domains
	return domains
}

// holds says whether the nodes that have the domain's layout now would hold a pod set if they were empty.
func (in *domain) holds(set *inventory.PodSet) bool {
	var pods int64
	for _, l := range in.layouts {
		if l.Place == l.node.Place {
			pods += (l.Free[set.Choice.Resource] + l.InUse) / int64(max(set.Choice.Count, 1))
		}
	}
	return pods >= set.Replicas
}

// need is how much of one resource a pod requests.
type need struct {
	name   corev1.ResourceName
	amount int64
}

// needsOf lists what each pod of a set requests. The smallest amount comes first: it is that of the devices, which run out soonest.
func needsOf(set *inventory.PodSet) []need {
	needs := make([]need, 0, len(set.Needs))
	for name, amount := range set.Needs {
		needs = append(needs, need{name, amount})
	}
	slices.SortFunc(needs, func(a, b need) int { return cmp.Compare(a.amount, b.amount) })
	return needs
}

// room returns how many more pods with these needs fit on the node.
func (l *nodeLayout) room(needs []need) int64 {
	pods := int64(math.MaxInt32)
	for _, n := range needs {
		free := l.free[n.name]
		if free < n.amount {
			return 0
		}
		pods = min(pods, free/n.amount)
	}
	return pods
}
