package flavors

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// Kueue's limits on one resource group. There can be only one, since cpu and memory may be in only one.
const (
	maxFlavors   = 64
	maxResources = 64
	maxQuotas    = 512
)

type resourceSet = sets.Set[corev1.ResourceName]

// coverage is the flavors and resources of a queue.
type coverage struct {
	groups    []*group
	resources resourceSet
	// problems says what the queue lacks of a flavor.
	problems map[*group]string
}

func withinLimits(flavors, resources int) bool {
	return flavors <= maxFlavors && resources <= maxResources && flavors*resources <= maxQuotas
}

// fit takes as many flavors as Kueue allows and then as many further resources,
// and notes what was left out.
func fit(queueName string, groups []*group, queues queueIndex) coverage {
	c := coverage{resources: sets.New(corev1.ResourceCPU, corev1.ResourceMemory), problems: map[*group]string{}}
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
			"name it in a ClusterQueue of your own, or leave other nodes out with the setting excludeNodes", g.name, queueName, maxFlavors, maxQuotas)
	}
	c.coverExtras(queueName)
	return c
}

// coverExtras adds hugepages, RDMA and the like, those of the largest flavors first.
func (c *coverage) coverExtras(queueName string) {
	groups := slices.SortedFunc(slices.Values(c.groups), func(a, b *group) int { return bySize(b, a) })
	for _, g := range groups {
		var uncovered []string
		for _, name := range sets.List(g.extraResources().Difference(c.resources)) {
			if withinLimits(len(c.groups), len(c.resources)+1) {
				c.resources.Insert(name)
			} else {
				uncovered = append(uncovered, string(name))
			}
		}
		if len(uncovered) > 0 {
			c.problems[g] = fmt.Sprintf("the ClusterQueue %s has no room within Kueue's limits for %d resources of the flavor %s, such as %s; "+
				"work that requests them waits unless they are in Kueue's resources.excludeResourcePrefixes",
				queueName, len(uncovered), g.name, strings.Join(uncovered[:min(len(uncovered), 2)], " and "))
		}
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// essentialResources come from the shape, so they stay covered while a device plugin is away.
func (g *group) essentialResources() resourceSet {
	// A LimitRange can make every pod ask for storage.
	resources := sets.New(corev1.ResourceEphemeralStorage)
	for _, d := range g.shape.Devices {
		resources.Insert(d.Resource)
	}
	return resources
}

// extraResources are all that the nodes advertise and a pod can request, GPUs aside.
func (g *group) extraResources() resourceSet {
	resources := resourceSet{}
	for _, m := range g.members {
		for name, capacity := range m.node.Status.Capacity {
			if capacity.Sign() > 0 {
				resources.Insert(name)
			}
		}
	}
	for name := range resources {
		if _, gpu := inspect.VendorOf(name); gpu || inspect.Withheld(name) || strings.HasPrefix(string(name), corev1.ResourceAttachableVolumesPrefix) {
			resources.Delete(name)
		}
	}
	// With pods covered, a pod that requests nothing gets a flavor, and Kueue 0.17.8 then
	// crashes while placing it in the topology, again at every start.
	resources.Delete(corev1.ResourcePods)
	return resources
}

// quota sums what is allocatable of each resource over the usable nodes.
func (g *group) quota(names []corev1.ResourceName) []kueue.ResourceQuota {
	usable := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return !Usable(m.node) })
	own := g.essentialResources()
	quotas := make([]kueue.ResourceQuota, len(names))
	for i, name := range names {
		quotas[i].Name = name
		// Devices that the shape does not account for are of unknown size.
		if _, gpu := inspect.VendorOf(name); gpu && !own.Has(name) {
			continue
		}
		for _, m := range usable {
			if allocatable := m.allocatable(name); allocatable.Sign() > 0 {
				quotas[i].NominalQuota.Add(allocatable)
			}
		}
	}
	return quotas
}

func (c coverage) resourceGroups(quota ledger, share *Share) []kueue.ResourceGroup {
	if len(c.groups) == 0 {
		return nil
	}
	resourceGroup := kueue.ResourceGroup{CoveredResources: sets.List(c.resources)}
	for _, g := range slices.SortedFunc(slices.Values(c.groups), bySize) {
		resourceGroup.Flavors = append(resourceGroup.Flavors, kueue.FlavorQuotas{
			Name:      kueue.ResourceFlavorReference(g.name),
			Resources: quota.take(g, resourceGroup.CoveredResources, share),
		})
	}
	return []kueue.ResourceGroup{resourceGroup}
}

// bySize puts CPU flavors first and small devices before large, as Kueue takes the first flavor that fits.
func bySize(a, b *group) int {
	largest := func(g *group) (gib, count int64) {
		for _, d := range g.shape.Devices {
			if d.GiB > gib {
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
