package queueing

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Contest is how a pending Workload stands for the GPUs that it could use.
type Contest struct {
	ClusterQueue string
	// Resource and Count are what one of its pods asks for, and Flavors those that could give it that.
	Resource corev1.ResourceName
	Count    int32
	Flavors  []string
	// Ahead has a Workload for each waiter of its queue that Kueue tries earlier for any of these GPUs, in order. Behind counts those
	// that it tries later. A job and its standbys are one waiter.
	Ahead  []types.NamespacedName
	Behind int
	// Elsewhere counts the waiters for these GPUs in other queues, among which quota decides and not the order of one line.
	Elsewhere int
	// Holders have the GPUs now, those with the most first.
	Holders []Holder
}

// Holder is something that holds GPUs.
type Holder struct {
	types.NamespacedName

	// Kind is Workload, or else Pod or ResourceClaim for what Kueue has not admitted.
	Kind string
	// ClusterQueue is a Workload's.
	ClusterQueue string
	Devices      int64
}

// ContestOf returns the contest of a pending Workload. It is nil if that wants no GPUs, or is in no line.
func (m *Model) ContestOf(namespace, name string) *Contest {
	workload := m.set.Workloads[namespace+"/"+name]
	all := interleave(m.lines)
	at := slices.IndexFunc(all, func(p *Pending) bool { return p.Workload == workload })
	if at < 0 || !workload.WantsGPUs() {
		return nil
	}
	own := all[at]
	first := own.PodSets[slices.IndexFunc(own.PodSets, func(set records.PodSet) bool { return set.Count > 0 && len(set.Choices) > 0 })]
	contest := &Contest{ClusterQueue: own.Queue.Name, Resource: first.Choices[0].Resource, Count: first.Choices[0].Count}
	wanted := gpuNodes{nodes: map[*pools.Node]bool{}, shared: map[*pools.Flavor]bool{}}
	for _, flavor := range own.flavorsFor(contest.Resource) {
		contest.Flavors = append(contest.Flavors, flavor.Name)
		for _, node := range flavor.Nodes {
			wanted.nodes[node] = true
		}
	}

	counted := map[string]bool{own.waiter(): true}
	for i, other := range all {
		if counted[other.waiter()] || !slices.ContainsFunc(other.flavorsFor(contest.Resource), wanted.overlap) {
			continue
		}
		counted[other.waiter()] = true
		switch {
		case other.Queue != own.Queue:
			contest.Elsewhere++
		case i < at:
			contest.Ahead = append(contest.Ahead, types.NamespacedName{Namespace: other.Namespace, Name: other.Name})
		default:
			contest.Behind++
		}
	}
	contest.Holders = slices.Concat(m.admittedOn(wanted, contest.Resource), m.unqueuedOn(wanted, contest.Resource))
	slices.SortFunc(contest.Holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(b.Devices, a.Devices), cmp.Compare(a.String(), b.String()), cmp.Compare(a.Kind, b.Kind))
	})
	return contest
}

// waiter is equal for the Workloads of which only one will run: that of a job, and its standbys.
func (p *Pending) waiter() string {
	if p.hasAlternatives {
		return p.Run
	}
	return p.Namespace + "/" + p.Name
}

// flavorsFor lists the flavors of its queue in which a Workload could get the devices of a resource.
func (p *Pending) flavorsFor(resource corev1.ResourceName) []*pools.Flavor {
	var usable []*pools.Flavor
	for _, flavor := range p.Queue.Flavors {
		offers := func(choice kaiwo.Choice) bool {
			covered := func(pool *pools.Pool) bool { return vram.Covers(choice, pool.Pool) }
			return choice.Resource == resource && slices.ContainsFunc(flavor.Pools, covered)
		}
		takes := func(set records.PodSet) bool {
			return set.Count > 0 && slices.ContainsFunc(set.Choices, offers) && flavor.Accepts(&set)
		}
		if slices.Contains(flavor.Covers, resource) && slices.ContainsFunc(p.PodSets, takes) {
			usable = append(usable, flavor.Flavor)
		}
	}
	return usable
}

// gpuNodes are the nodes whose GPUs a Workload waits for.
type gpuNodes struct {
	nodes map[*pools.Node]bool
	// shared keeps the answers of overlap.
	shared map[*pools.Flavor]bool
}

// overlap says whether a flavor has any of the nodes. An admin's flavor may have the same ones as another.
func (g gpuNodes) overlap(flavor *pools.Flavor) bool {
	if _, known := g.shared[flavor]; !known {
		g.shared[flavor] = slices.ContainsFunc(flavor.Nodes, func(node *pools.Node) bool { return g.nodes[node] })
	}
	return g.shared[flavor]
}

// admittedOn lists the Workloads that hold quota for a resource in a flavor with any of some nodes.
func (m *Model) admittedOn(wanted gpuNodes, resource corev1.ResourceName) []Holder {
	var holders []Holder
	for _, workload := range m.set.Workloads {
		if workload.Admission == nil || m.ByName[workload.Admission.ClusterQueue] == nil {
			continue
		}
		holder := Holder{
			NamespacedName: types.NamespacedName{Namespace: workload.Namespace, Name: workload.Name},
			Kind:           "Workload", ClusterQueue: workload.Admission.ClusterQueue,
		}
		for _, flavor := range m.ByName[holder.ClusterQueue].Flavors {
			if wanted.overlap(flavor.Flavor) {
				held := workload.Admission.Quota[records.FlavorResource{Flavor: flavor.Name, Resource: resource}]
				holder.Devices = vram.Sum(holder.Devices, held)
			}
		}
		if holder.Devices > 0 {
			holders = append(holders, holder)
		}
	}
	return holders
}

// unqueuedOn lists the pods and claims that hold a resource on some nodes without a Workload.
func (m *Model) unqueuedOn(wanted gpuNodes, resource corev1.ResourceName) []Holder {
	names := map[string]bool{}
	for node := range wanted.nodes {
		names[node.Name] = true
	}
	var holders []Holder
	for kind, users := range map[string]map[string]*records.Pod{"Pod": m.set.Pods, "ResourceClaim": m.set.Claims} {
		for key, user := range users {
			workload := m.set.Workloads[user.Workload]
			if names[user.Node] && user.Requests[resource] > 0 && (workload == nil || workload.Admission == nil) {
				namespace, name, _ := strings.Cut(key, "/")
				holders = append(holders, Holder{
					NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}, Kind: kind, Devices: user.Requests[resource],
				})
			}
		}
	}
	return holders
}

// PlacesIn returns, by run ID, where the waiting runs of a namespace stand in their ClusterQueues' lines, from 1. A run that waits more
// than once has its best place. The empty namespace stands for all.
func (m *Model) PlacesIn(namespace string) map[string]int {
	places := map[string]int{}
	for _, line := range m.lines {
		waiters := map[string]bool{}
		for _, pending := range line {
			waiters[pending.waiter()] = true
			run := m.set.RunOf(pending.Workload)
			if run != "" && (namespace == "" || namespace == pending.Namespace) {
				places[run] = min(len(waiters), cmp.Or(places[run], len(waiters)))
			}
		}
	}
	return places
}
