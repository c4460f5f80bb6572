package flavors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic"
)

// ElasticQueue names the ClusterQueue of the ElasticPools. Their flavors have no topology, since Kueue would then admit only onto nodes
// that exist, and so they need a queue of their own.
func ElasticQueue(s settings.Settings) string {
	return shortened(s.DefaultQueue, validation.LabelValueMaxLength-len("-elastic")) + "-elastic"
}

// declaration is an ElasticPool, with what has become of it.
type declaration struct {
	*infra.ElasticPool

	// group is nil if the pool has no flavor.
	group *group
	// refusal says why its present spec is not followed. Its reason is empty if it is.
	refusal metav1.Condition
	// shared names a node that has the pool's labels and belongs to an older pool, and that pool.
	shared [2]string
}

// elasticGroups returns a group for each ElasticPool and for each flavor that one has left behind, and puts the pools' nodes in them.
func (p *planner) elasticGroups(c Cluster, members []*member) (groups []*group, declared []*declaration) {
	stored := map[string]*kueue.ResourceFlavor{}
	for i := range c.Flavors {
		stored[c.Flavors[i].Name] = &c.Flavors[i]
	}
	for i := range c.ElasticPools {
		declared = append(declared, &declaration{ElasticPool: &c.ElasticPools[i]})
	}
	slices.SortFunc(declared, func(a, b *declaration) int { return byAge(&a.ObjectMeta, &b.ObjectMeta) })
	for _, d := range declared {
		name := keys.ElasticPrefix + d.Name
		if pool := p.follow(d, stored[name], groups); pool != nil {
			d.group = elasticGroup(name, pool, stored[name])
			groups = append(groups, d.group)
			delete(stored, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if flavor := stored[name]; elastic.IsOurs(flavor) {
			pool := elastic.Of(flavor)
			if pool != nil && !c.ElasticPoolsUnknown {
				// Its shape stays on record for the work that still holds quota there.
				pool.MaxNodes, pool.PassedOverUntil = 0, time.Time{}
			}
			groups = append(groups, elasticGroup(name, pool, flavor))
		}
	}
	joinPools(members, groups, declared)
	return groups, declared
}

// follow returns the pool as it is to be. If its spec cannot be followed, that is the last one that could, or nil.
func (p *planner) follow(d *declaration, stored *kueue.ResourceFlavor, older []*group) *elastic.Pool {
	refuse := func(reason, format string, args ...any) {
		d.refusal = metav1.Condition{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	if stored != nil && !elastic.IsOurs(stored) {
		refuse("NameTaken", "There is a ResourceFlavor %s that Kaiwo did not make. Give the pool another name.", stored.Name)
		return nil
	}
	overlapping := func(pool *elastic.Pool) int {
		return slices.IndexFunc(older, func(g *group) bool { return g.pool.Overlaps(pool) })
	}
	pool, errs := elastic.Read(d.ElasticPool, p.inspector)
	if len(errs) > 0 {
		refuse("Invalid", "%v.", errs.ToAggregate())
	} else if at := overlapping(pool); at >= 0 {
		refuse("Overlaps", "By spec.nodeLabels, the nodes of one of this pool and the older pool %s are all in the other too. "+
			"Give each a label that the other's nodes lack.", older[at].pool.Name)
	} else {
		return pool
	}
	if stored == nil {
		return nil
	}
	last := elastic.Of(stored)
	if last == nil || last.MaxNodes == 0 || overlapping(last) >= 0 {
		return nil
	}
	d.refusal.Message += " Its last valid spec stays in force."
	last.PassedOverUntil = time.Time{}
	if until := d.Status.PassedOverUntil; until != nil {
		last.PassedOverUntil = until.UTC()
	}
	return last
}

// elasticGroup returns the group of an elastic flavor. The pool is nil if the flavor's record is damaged.
func elasticGroup(name string, pool *elastic.Pool, stored *kueue.ResourceFlavor) *group {
	g := &group{name: name, pool: pool, stored: stored}
	if pool != nil {
		g.shape = pool.Shape()
		g.labels = describe(name, g.shape)
	}
	return g
}

// joinPools puts each node in the oldest pool whose labels it has, whatever its hardware, since Kueue sends that pool's pods to it.
func joinPools(members []*member, groups []*group, declared []*declaration) {
	for _, m := range members {
		for _, g := range groups {
			g.labelled = g.labelled || m.labelledFlavor() == g.name
			if !g.canGrow() || m.excluded || m.frozen || !g.pool.Selects(m.node.Labels) {
				continue
			}
			if m.group == nil {
				// A node that is still starting cannot be read, and that is no fault.
				m.unreadable = nil
				g.add(m)
			} else if at := slices.IndexFunc(declared, func(d *declaration) bool { return d.group == g }); at >= 0 {
				declared[at].shared = [2]string{m.node.Name, m.group.pool.Name}
			}
		}
	}
}

// canGrow says whether the group is that of an ElasticPool that still exists.
func (g *group) canGrow() bool {
	return g.pool != nil && g.pool.MaxNodes > 0
}

// grantedNodes is for how many nodes a pool has quota. While it is passed over, Kueue must admit nothing that needs a new one.
func (g *group) grantedNodes() int64 {
	if g.pool.PassedOver() {
		return min(g.readyNodes(), g.pool.MaxNodes)
	}
	return g.pool.MaxNodes
}

func (g *group) readyNodes() (count int64) {
	for _, m := range g.members {
		devices := m.allocatable(g.pool.Device.Resource)
		if Usable(m.node) && m.node.DeletionTimestamp == nil && (!g.hasGPUs() || devices.Sign() > 0) {
			count++
		}
	}
	return count
}

// elasticFlavor returns the flavor of a pool as it should be. It has the pool's own labels and no others, since Kueue copies them into
// each pod, and an autoscaler brings no node for a label that it does not know.
func (p *planner) elasticFlavor(g *group) *kueue.ResourceFlavor {
	flavor := g.stored.DeepCopy()
	if flavor == nil {
		flavor = &kueue.ResourceFlavor{TypeMeta: kueueKind("ResourceFlavor"), ObjectMeta: managedMeta(g.name)}
		flavor.Labels[keys.ElasticPool] = g.pool.Name
	}
	annotate(&flavor.ObjectMeta, keys.ElasticPool, g.pool.Encode())
	annotate(&flavor.ObjectMeta, keys.Problem, g.problem)
	flavor.Spec.NodeLabels = maps.Clone(g.pool.NodeLabels)
	flavor.Spec.NodeTaints = slices.Clone(g.pool.Taints)
	if g.hasGPUs() && !p.settings.CPUSpillOver {
		flavor.Spec.NodeTaints = withTaint(flavor.Spec.NodeTaints, keys.TaintGPU, true)
	}
	return flavor
}

// statusWrites returns the changes that the statuses of the ElasticPools need.
func statusWrites(declared []*declaration) (changes []change[infra.ElasticPool]) {
	for _, d := range declared {
		pool := d.DeepCopy()
		status := &pool.Status
		status.ObservedGeneration, status.Flavor, status.Nodes, status.ReadyNodes = d.Generation, "", 0, 0
		if g := d.group; g != nil {
			status.Flavor, status.Nodes, status.ReadyNodes = g.name, int32(len(g.members)), int32(g.readyNodes())
		}
		set := func(typ string, problem, otherwise metav1.Condition) {
			problem.Status, otherwise.Status = metav1.ConditionFalse, metav1.ConditionTrue
			if problem.Reason == "" {
				problem = otherwise
			}
			problem.Type, problem.ObservedGeneration = typ, d.Generation
			meta.SetStatusCondition(&status.Conditions, problem)
		}
		set(infra.ConditionReady, d.obstacle(), metav1.Condition{Reason: "Active", Message: "It takes work through " + status.Flavor + "."})
		set(infra.ConditionNodesMatch, d.mismatch(), metav1.Condition{Reason: "AsDeclared", Message: "No node differs from the spec."})
		if !equality.Semantic.DeepEqual(d.Status, pool.Status) {
			changes = append(changes, change[infra.ElasticPool]{from: d.ElasticPool, to: pool})
		}
	}
	return changes
}

// obstacle says why a pool does not take work as its spec says. Its reason is empty if it does.
func (d *declaration) obstacle() metav1.Condition {
	switch g := d.group; {
	case d.refusal.Reason != "":
		return d.refusal
	case g.problem != "":
		return metav1.Condition{Reason: "QuotaNotManaged", Message: strings.ToUpper(g.problem[:1]) + g.problem[1:] + "."}
	case g.pool.PassedOver():
		return metav1.Condition{Reason: "PassedOver", Message: fmt.Sprintf(
			"No node came within %s, so it gets no work that needs a new one until %s. "+
				"Its events name the work, and the autoscaler's say why.",
			cmp.Or(d.Spec.StartTimeout, "its startTimeout"), g.pool.PassedOverUntil.Format(time.RFC3339))}
	}
	return metav1.Condition{}
}

// mismatch says how a pool's nodes are not as declared. Its reason is empty if they are.
func (d *declaration) mismatch() metav1.Condition {
	g := d.group
	if g == nil {
		return metav1.Condition{}
	}
	for _, m := range g.members {
		if problem := m.difference(); problem != "" {
			return metav1.Condition{Reason: "NodeDiffers", Message: fmt.Sprintf("Node %s: %s.", m.node.Name, problem)}
		}
	}
	switch {
	case d.shared[0] != "":
		return metav1.Condition{Reason: "Overlaps", Message: fmt.Sprintf(
			"Node %s has this pool's labels, and belongs to the older pool %s. "+
				"Give each pool a label that the other's nodes lack.", d.shared[0], d.shared[1])}
	case g.readyNodes() > g.pool.MaxNodes:
		return metav1.Condition{Reason: "TooManyNodes", Message: fmt.Sprintf("It has more nodes than its maxNodes, %d. Quota bounds only "+
			"the GPUs in use, so give the autoscaler the same limit.", g.pool.MaxNodes)}
	}
	return metav1.Condition{}
}

// difference says how the node of an ElasticPool is not as declared, and what to do. It returns "" for any other node.
func (m *member) difference() string {
	if m.group == nil || m.group.pool == nil {
		return ""
	}
	has := m.group.pool.Difference(m.node, m.shape)
	if has == "" {
		return ""
	}
	return fmt.Sprintf("it has %s; correct spec.node of the ElasticPool %s, or keep the autoscaler to one type of node there",
		has, m.group.pool.Name)
}
