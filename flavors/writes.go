package flavors

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// change is one write to an object: a create if from is nil, a delete if to is nil, and otherwise a patch. from points
// into the Cluster that was read, and to may share memory with it.
type change[T any] struct{ from, to *T }

// writes holds the changes that are safe to make now, in the order in which to make them. Retiring a flavor takes
// several passes, each of which goes one step further.
type writes struct {
	topologies []change[kueue.Topology]
	flavors    []change[kueue.ResourceFlavor]
	nodes      []nodeUpdate
	queues     []change[kueue.ClusterQueue]
	// retired deletes the flavors that no node and no queue uses any more.
	retired []change[kueue.ResourceFlavor]
	// pools change only statuses.
	pools []change[infra.ElasticPool]
	// problems says, by node name, why a node has no flavor or no quota.
	problems map[string]string
}

func (w writes) empty() bool {
	return len(w.topologies)+len(w.flavors)+len(w.nodes)+len(w.queues)+len(w.retired)+len(w.pools) == 0
}

// leaveOut takes a flavor that could not be created out of the other writes, so that it holds up no other flavor's nodes or quota.
// Its own nodes get the reason as their problem.
func (w *writes) leaveOut(flavor, reason string) {
	for i := range w.nodes {
		if update := &w.nodes[i]; update.descriptive[keys.NodePool] == flavor {
			update.descriptive, update.problem = nil, reason
		}
	}
	w.nodes = slices.DeleteFunc(w.nodes, func(update nodeUpdate) bool { return update.isOn(update.node) })
	isItsEntry := func(entry kueue.FlavorQuotas) bool { return string(entry.Name) == flavor }
	for _, queue := range w.queues {
		groups := queue.to.Spec.ResourceGroups
		for i := range groups {
			groups[i].Flavors = slices.DeleteFunc(groups[i].Flavors, isItsEntry)
		}
		queue.to.Spec.ResourceGroups = slices.DeleteFunc(groups, func(group kueue.ResourceGroup) bool { return len(group.Flavors) == 0 })
	}
	w.queues = slices.DeleteFunc(w.queues, func(queue change[kueue.ClusterQueue]) bool {
		return equality.Semantic.DeepEqual(queue.from, queue.to)
	})
}

// planner works out the writes that bring flavors, queues and node labels in line with the nodes. It does no I/O.
type planner struct {
	settings  settings.Settings
	inspector *inspect.Inspector
	excluded  func(labels.Set) bool
	lastSeen  lastSeenQueues
}

func newPlanner(s settings.Settings) *planner {
	return &planner{settings: s, inspector: inspect.New(s), excluded: s.Excluded()}
}

// nextWrites compares the cluster with what it should be, and returns the writes to make next. It does not change c,
// and takes time in proportion to the number of nodes.
func (p *planner) nextWrites(c Cluster) writes {
	next := writes{problems: map[string]string{}}
	topology, stored := chooseTopology(c)
	access, remembered := AccessIn(p.settings, c), p.rememberedQueues(stored, c.Queues)
	if wanted := withMemory(cmp.Or(stored, newTopology(topology)), access, remembered); Managed(wanted) &&
		!equality.Semantic.DeepEqual(stored, wanted) {
		next.topologies = append(next.topologies, change[kueue.Topology]{from: stored, to: wanted})
	}

	members := p.inspectNodes(c.Nodes, inspect.SortSlices(c.Slices))
	elasticGroups, declared := p.elasticGroups(c, members)
	groups := append(assign(members, c.Flavors), elasticGroups...)
	next.queues = p.queueWrites(groups, c, p.ownQueues(c.Queues, access, remembered))
	next.pools = statusWrites(declared)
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
		if wanted := p.metadataFor(m); !m.frozen && !wanted.isOn(m.node) {
			next.nodes = append(next.nodes, nodeUpdate{m.node, wanted})
		}
		if problem := m.problem(); problem != "" {
			next.problems[m.node.Name] = problem
		}
	}
	return next
}
