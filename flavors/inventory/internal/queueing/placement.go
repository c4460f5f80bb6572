package queueing

import (
	"cmp"
	"slices"
)

// domain is a part of a topology, such as a rack, with its nodes that have room.
type domain struct {
	nodes []*candidate
	pods  int64
}

// place picks the nodes for all pods of a set, or returns nil if they do not fit. Which nodes it fills decides what fits afterwards,
// so it follows the defaults of Kueue's pkg/cache/scheduler/tas_flavor_snapshot.go. The candidates are in the topology's order.
func place(candidates []*candidate, set assignedSet) []booking {
	var nodes []*candidate
	if set.Topology.Level == "" {
		nodes = fullestNodes(candidates, set.Count)
	} else {
		nodes = closestNodes(candidates, set)
	}
	var bookings []booking
	left := set.Count
	for _, node := range nodes {
		if pods := min(left, node.pods); pods > 0 {
			bookings = append(bookings, booking{node.node, pods, set.Requests, set.flavor.Spec.TopologyName != nil})
			left -= pods
		}
	}
	if left > 0 {
		return nil
	}
	return bookings
}

// fullestNodes is for pods that may run anywhere. They go to the fullest node that holds them all, or else fill nodes from the fullest.
func fullestNodes(candidates []*candidate, count int64) []*candidate {
	var fullest *candidate
	for _, c := range candidates {
		if c.pods >= count && (fullest == nil || c.pods < fullest.pods) {
			fullest = c
		}
	}
	if fullest != nil {
		return []*candidate{fullest}
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(a.pods, b.pods) })
	return candidates
}

// closestNodes is for pods that require or prefer one domain of a level. If they only prefer it and none holds them, the level above is
// tried. From there they take as few domains as they can at each level down.
func closestNodes(candidates []*candidate, set assignedSet) []*candidate {
	levels := set.flavor.Levels
	level := slices.Index(levels, set.Topology.Level)
	chosen := fewestDomains(domainsAt(candidates, set, levels[level]), set.Count)
	for len(chosen) != 1 && !set.Topology.Required && level > 0 {
		level--
		chosen = fewestDomains(domainsAt(candidates, set, levels[level]), set.Count)
	}
	if len(chosen) != 1 && set.Topology.Required {
		return nil
	}
	for _, lower := range levels[level+1:] {
		within := nodesIn(chosen)
		inOrder := slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return !within[c] })
		chosen = fewestDomains(domainsAt(inOrder, set, lower), set.Count)
	}
	var nodes []*candidate
	for _, d := range chosen {
		nodes = append(nodes, d.nodes...)
	}
	return nodes
}

func nodesIn(domains []domain) map[*candidate]bool {
	nodes := map[*candidate]bool{}
	for _, d := range domains {
		for _, node := range d.nodes {
			nodes[node] = true
		}
	}
	return nodes
}

// domainsAt splits candidates by a level. The nodes of one domain are next to each other, because they are in the topology's order.
func domainsAt(candidates []*candidate, set assignedSet, level string) []domain {
	var domains []domain
	var previous string
	for _, c := range candidates {
		name := set.flavor.DomainOf(c.node.Node, level)
		if len(domains) == 0 || name != previous {
			domains, previous = append(domains, domain{}), name
		}
		last := &domains[len(domains)-1]
		last.nodes, last.pods = append(last.nodes, c), last.pods+c.pods
	}
	return domains
}

// fewestDomains takes the emptiest domains, and for the last pods the fullest that holds them. It returns nil if all hold too few.
func fewestDomains(domains []domain, count int64) []domain {
	slices.SortStableFunc(domains, func(a, b domain) int { return cmp.Compare(b.pods, a.pods) })
	for i, d := range domains {
		if d.pods < count {
			count -= d.pods
			continue
		}
		for _, other := range domains[i:] {
			if other.pods >= count && other.pods < d.pods {
				d = other
			}
		}
		return append(domains[:i], d)
	}
	return nil
}
