package flavors

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// change is one write. It creates if from is nil and deletes if to is nil.
// from points into the planned Cluster, and to may share memory with it.
type change[T any] struct{ from, to *T }

// plan holds the writes that are safe now, in the order in which to make them.
// Retiring a flavor takes several plans, each a step further.
type plan struct {
	topologies []change[kueue.Topology]
	flavors    []change[kueue.ResourceFlavor]
	nodes      []marking
	queues     []change[kueue.ClusterQueue]
	retired    []change[kueue.ResourceFlavor]
	// problems says, by node name, why a node has no flavor or no quota.
	problems map[string]string
}

func (p plan) empty() bool {
	return len(p.topologies)+len(p.flavors)+len(p.nodes)+len(p.queues)+len(p.retired) == 0
}

type planner struct {
	settings  settings.Settings
	inspector *inspect.Inspector
	excluded  func(labels.Set) bool
}

func newPlanner(s settings.Settings) *planner {
	return &planner{settings: s, inspector: inspect.New(s), excluded: s.Excluded()}
}

// plan takes time in proportion to the nodes, and does not change the cluster.
func (p *planner) plan(c Cluster) plan {
	next := plan{problems: map[string]string{}}
	topology, missing := chooseTopology(c)
	if missing {
		next.topologies = append(next.topologies, change[kueue.Topology]{to: newTopology(topology)})
	}

	members := p.read(c.Nodes, inspect.SortSlices(c.Slices))
	groups := assign(members, c.Flavors)
	next.queues = p.planQueues(groups, c.Queues)
	named := namedBy(c.Queues, func(*kueue.ClusterQueue) bool { return true })

	for _, g := range groups {
		if !g.inUse() && !named.Has(g.name) {
			if !g.terminating() {
				next.retired = append(next.retired, change[kueue.ResourceFlavor]{from: g.stored})
			}
			continue
		}
		if flavor := p.flavorFor(g, topology); !equality.Semantic.DeepEqual(g.stored, flavor) {
			next.flavors = append(next.flavors, change[kueue.ResourceFlavor]{from: g.stored, to: flavor})
		}
	}
	for _, m := range members {
		if wanted := p.marksOf(m); !m.frozen && !wanted.areOn(m.node) {
			next.nodes = append(next.nodes, marking{m.node, wanted})
		}
		if problem := m.problem(); problem != "" {
			next.problems[m.node.Name] = problem
		}
	}
	return next
}
