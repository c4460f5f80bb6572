package flavors

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// These are Kueue's limits on one resource group. A queue that Kaiwo manages has only one group, because every flavor
// needs cpu and memory, and a resource may be in only one group.
const (
	maxFlavors   = 64
	maxResources = 64
	maxQuotas    = 512
)

type resourceSet = sets.Set[corev1.ResourceName]

// coverage holds the flavors and resources that one ClusterQueue lists.
type coverage struct {
	groups    []*group
	resources resourceSet
	// unlimited are those of the resources that only Kueue's transformations produce.
	unlimited resourceSet
	// problems says, for a flavor, what of it had to be left out of the queue.
	problems map[*group]string
}

func withinLimits(flavors, resources int) bool {
	return flavors <= maxFlavors && resources <= maxResources && flavors*resources <= maxQuotas
}

// fitWithinLimits chooses as many flavors as Kueue allows in one queue, then as many further resources, and notes what
// was left out. It prefers flavors that cannot be dropped, then GPU flavors, then those already listed, then those with
// the most nodes.
func fitWithinLimits(queueName string, groups []*group, queues queueIndex, config settings.Kueue) coverage {
	c := coverage{unlimited: resourceSet{}, problems: map[*group]string{}}
	for _, name := range config.TransformedResources {
		c.unlimited.Insert(corev1.ResourceName(name))
	}
	// An output may also be a resource that nodes have, whose quota is then what they have.
	for _, g := range groups {
		if len(c.unlimited) > 0 {
			c.unlimited = c.unlimited.Difference(g.essentialResources().Union(g.extraResources()))
		}
	}
	c.resources = c.unlimited.Union(sets.New(corev1.ResourceCPU, corev1.ResourceMemory))
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(
			trueFirst(queues.pinned(a.name), queues.pinned(b.name)),
			trueFirst(a.hasGPUs(), b.hasGPUs()),
			trueFirst(queues.listed.Has(a.name), queues.listed.Has(b.name)),
			cmp.Compare(len(b.members), len(a.members)),
			cmp.Compare(a.name, b.name))
	})
	for _, g := range groups {
		resources := c.resources.Union(g.essentialResources())
		if withinLimits(len(c.groups)+1, len(resources)) {
			c.groups, c.resources = append(c.groups, g), resources
			continue
		}
		c.problems[g] = fmt.Sprintf("the flavor %s is left out of the ClusterQueue %s, as Kueue allows %d flavors and %d quotas in all; "+
			"name it in a ClusterQueue of your own, or leave other nodes out with the setting excludeNodes",
			g.name, queueName, maxFlavors, maxQuotas)
	}
	c.coverExtraResources(queueName, config)
	return c
}

// coverExtraResources adds hugepages, RDMA and the like for as long as Kueue's limits allow, starting with those of the
// largest flavors.
func (c *coverage) coverExtraResources(queueName string, config settings.Kueue) {
	groups := slices.SortedFunc(slices.Values(c.groups), func(a, b *group) int { return bySize(b, a) })
	for _, g := range groups {
		var uncovered []string
		for _, name := range sets.List(g.extraResources().Difference(c.resources)) {
			switch {
			case config.Excludes(string(name)):
			case len(validation.IsQualifiedName(string(name))) > 0:
				// A node may advertise any name, and Kueue would refuse the whole queue for this one.
				c.problems[g] = fmt.Sprintf("the ClusterQueue %s leaves out %.100q, which nodes of the flavor %s offer, since it is "+
					"no valid resource name and no pod can request it; mend the device plugin that advertises it", queueName, name, g.name)
			case withinLimits(len(c.groups), len(c.resources)+1):
				c.resources.Insert(name)
			default:
				uncovered = append(uncovered, string(name))
			}
		}
		if len(uncovered) > 0 {
			c.problems[g] = fmt.Sprintf("the ClusterQueue %s has no room within Kueue's limits for %d resources of the flavor %s, "+
				"such as %s; work that requests them waits unless they are in Kueue's resources.excludeResourcePrefixes",
				queueName, len(uncovered), g.name, strings.Join(uncovered[:min(len(uncovered), 2)], " and "))
		}
	}
}

// trueFirst is a comparison that sorts true before false.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// essentialResources returns the resources, beside cpu and memory, that a queue must cover to list the flavor. They
// come from the flavor's shape and not from its nodes, so that they stay covered while a device plugin is down.
func (g *group) essentialResources() resourceSet {
	// A LimitRange can make every pod ask for storage.
	resources := sets.New(corev1.ResourceEphemeralStorage)
	for _, d := range g.shape.Devices {
		resources.Insert(d.Resource)
	}
	return resources
}

// extraResources returns every resource other than GPUs that the flavor's nodes advertise and a pod can request.
func (g *group) extraResources() resourceSet {
	resources := resourceSet{}
	members := g.members
	if g.pool != nil {
		resources, members = sets.KeySet(g.pool.Node), nil
	}
	for _, m := range members {
		for name, capacity := range m.node.Status.Capacity {
			if capacity.Sign() > 0 {
				resources.Insert(name)
			}
		}
	}
	for name := range resources {
		_, gpu := inspect.VendorOf(name)
		if gpu || inspect.Withheld(name) || strings.HasPrefix(string(name), corev1.ResourceAttachableVolumesPrefix) {
			resources.Delete(name)
		}
	}
	// Leave out pods. If a queue covers them, a pod that requests nothing gets a flavor, and Kueue 0.17.8 crashes while
	// placing it in the topology, and again at every start.
	resources.Delete(corev1.ResourcePods)
	return resources
}

// supply returns the flavor's total quota: the sum of what is allocatable on its usable nodes. GPUs that are not in the flavor's shape
// get none, because their size is unknown.
func (g *group) supply() quota.Supply {
	if g.pool != nil {
		return quota.Supply{Flavor: g.name, Devices: g.shape.Devices, Total: g.pool.Supply(g.grantedNodes())}
	}
	usable := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !countsTowardsQuota(m.node) })
	total := vram.Amounts{}
	for name := range g.essentialResources().Union(g.extraResources()).Insert(corev1.ResourceCPU, corev1.ResourceMemory) {
		total[name] = 0
		for _, m := range usable {
			total[name] = vram.Sum(total[name], vram.AmountOf(name, m.allocatable(name)))
		}
	}
	return quota.Supply{Flavor: g.name, Devices: g.shape.Devices, Total: total}
}

// noLimit is the quota of a resource that only Kueue's transformations produce. Thousands of queues can sum it without an overflow.
const noLimit = 1e15

// resourceGroups returns the spec.resourceGroups of a queue that has some quota. If that is a guarantee, its flavors come before the other
// GPU flavors. Kueue takes the first flavor that fits, so work would otherwise borrow, and be preempted, while its own GPUs are idle.
func (c coverage) resourceGroups(granted quota.ByFlavor, guarantee bool) []kueue.ResourceGroup {
	if len(c.groups) == 0 {
		return nil
	}
	resourceGroup := kueue.ResourceGroup{CoveredResources: sets.List(c.resources)}
	holdsGuarantee := func(g *group) bool { return guarantee && len(granted[g.name]) > 0 }
	for _, g := range slices.SortedFunc(slices.Values(c.groups), func(a, b *group) int {
		return cmp.Or(trueFirst(!a.hasGPUs(), !b.hasGPUs()), trueFirst(holdsGuarantee(a), holdsGuarantee(b)), bySize(a, b))
	}) {
		entry := kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(g.name)}
		for _, name := range resourceGroup.CoveredResources {
			amount := granted[g.name][name]
			if c.unlimited.Has(name) {
				amount = noLimit
			}
			entry.Resources = append(entry.Resources, kueue.ResourceQuota{Name: name, NominalQuota: quantityOf(name, amount)})
		}
		resourceGroup.Flavors = append(resourceGroup.Flavors, entry)
	}
	return []kueue.ResourceGroup{resourceGroup}
}

// bySize orders flavors with CPU flavors first and small devices before large ones, because Kueue takes the first flavor that fits.
func bySize(a, b *group) int {
	largest := func(g *group) (gib, count int64) {
		for _, d := range g.shape.Devices {
			if d.GiB > gib || count == 0 {
				gib, count = d.GiB, d.Count
			}
		}
		return gib, count
	}
	aGiB, aCount := largest(a)
	bGiB, bCount := largest(b)
	return cmp.Or(cmp.Compare(aGiB, bGiB), cmp.Compare(aCount, bCount),
		a.shape.CPU.Cmp(b.shape.CPU), a.shape.Memory.Cmp(b.shape.Memory), cmp.Compare(a.name, b.name))
}
