package whatif

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Waiting is a pending Workload that wants GPUs, as a policy's planner sees it.
type Waiting struct {
	// Name has the namespace, and the name of the Workload's owner or else its own.
	Name, Queue string
	// Order is its place in Kueue's order, which is by Priority and Since unless Kueue has a reason to differ. The lowest goes first.
	Order    int
	Priority int32
	Since    time.Time
	// Blocks is set if its queue admits nothing behind it.
	Blocks bool
	Sets   []PodSet
}

// PodSet is alike pods with GPUs, which must share a flavor.
type PodSet struct {
	// Reach is equal for sets that ask for the same resource and may go to the same places, and Key if they also need the same.
	Key, Reach string
	Choice     kaiwo.Choice
	Replicas   int64
	// Needs is all that one pod requests.
	Needs vram.Amounts
	// Domain says whether the pods may use a place, and within which domain they must then stay. If it is nil they may use any.
	Domain func(*Place) (domain string, allowed bool)
}

// podSetKey tells which pod sets the planner can treat as one.
type podSetKey struct {
	queue               string
	devices             corev1.ResourceName
	requests, placement unique.Handle[string]
}

// waiting converts the model's pending list. It leaves out what no change of layout can help: work without GPUs, work that Kueue
// refuses, and what a StrictFIFO queue holds behind either.
func (p *planning) waiting(model *queueing.Model) []Waiting {
	all := make([]Waiting, 0, len(model.Pending))
	blocked, known := map[*queueing.Queue]bool{}, map[podSetKey]PodSet{}
	for order, pending := range model.Pending {
		if blocked[pending.Queue] {
			continue
		}
		if !pending.WantsGPUs() || pending.LastAttempt == records.Refused {
			blocked[pending.Queue] = pending.Queue.Strict() && !model.Starts(pending)
			continue
		}
		waiting := Waiting{
			Name: pending.Namespace + "/" + cmp.Or(pending.Owner, pending.Name), Queue: pending.Queue.Name,
			Order: order, Priority: pending.Priority, Since: pending.Created, Blocks: pending.Queue.Strict(),
		}
		for i := range pending.PodSets {
			set := &pending.PodSets[i]
			// A Ray worker group may have no replicas, and then holds nothing up.
			if set.Count == 0 {
				continue
			}
			for _, choice := range set.Choices {
				key := podSetKey{waiting.Queue, choice.Resource, set.RequestsKey, set.PlacementKey}
				converted, found := known[key]
				if !found {
					converted = p.podSet(waiting.Queue, set, choice)
					converted.Key = strconv.Itoa(len(known))
					known[key] = converted
				}
				converted.Replicas = set.Count
				waiting.Sets = append(waiting.Sets, converted)
			}
		}
		all = append(all, waiting)
	}
	return all
}

// podSet converts one GPU resource of a pod set for the planner. The caller sets Key and Replicas.
func (p *planning) podSet(queue string, set *records.PodSet, choice kaiwo.Choice) PodSet {
	needs := maps.Clone(set.Requests)
	delete(needs, corev1.ResourcePods)
	listed := slices.DeleteFunc(slices.Clone(p.queues.ByName[queue].Flavors), func(flavor *queueing.Flavor) bool {
		return !slices.Contains(flavor.Covers, choice.Resource) || !flavor.Accepts(set)
	})
	filter := pools.NewPodFilter(set.Pod)
	domain := func(place *Place) (string, bool) {
		for _, flavor := range listed {
			// An admin's flavor may select only some of a generated flavor's nodes.
			selected := flavor.Sources[place.Flavor] && (flavor.Shape != nil || flavor.Selects(place.node))
			if !selected || !filter.Allows(flavor.Flavor, place.node) {
				continue
			}
			if set.Topology.Required {
				return flavor.DomainOf(place.node, set.Topology.Level), true
			}
			return "", true
		}
		return "", false
	}
	return PodSet{
		Reach:  queue + " " + string(choice.Resource) + " " + set.PlacementKey.Value(),
		Choice: choice, Needs: needs, Domain: domain,
	}
}
