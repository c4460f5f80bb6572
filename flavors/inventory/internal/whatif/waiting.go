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
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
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
	// Admitted is set if it has its quota, and its pods have yet to get nodes, because Kueue has booked none.
	Admitted bool
	Sets     []PodSet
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
// refuses whatever devices there are, and what a StrictFIFO queue holds behind either.
func (p *planning) waiting(model *queueing.Model) []Waiting {
	all := make([]Waiting, 0, len(model.Pending))
	blocked, known := map[*queueing.Queue]bool{}, map[podSetKey]PodSet{}
	for order, pending := range model.Pending {
		if blocked[pending.Queue] {
			continue
		}
		if !pending.WantsGPUs() || pending.LastAttempt == records.Refused && !pending.LacksDeviceName {
			blocked[pending.Queue] = pending.Queue.Strict() && !model.Starts(pending)
			continue
		}
		waiting := Waiting{
			Name: nameOf(pending.Workload), Queue: pending.Queue.Name,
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
					converted = p.podSet(waiting.Queue, set, choice, "")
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

func nameOf(workload *records.Workload) string {
	return workload.Namespace + "/" + cmp.Or(workload.Owner, workload.Name)
}

// mayLackNodes says whether a Workload holds quota for GPUs in a flavor for which Kueue books no nodes.
func mayLackNodes(workload *records.Workload) bool {
	admission := workload.Admission
	return admission != nil && len(admission.Nodes) == 0 && !admission.Leaving && !admission.AwaitsChecks && workload.WantsGPUs()
}

// withoutNodes lists the admitted Workloads whose pods are not all on nodes yet. Nothing else shows that idle nodes are about to get them.
func (p *planning) withoutNodes() []Waiting {
	bound := map[string]int64{}
	for _, pod := range p.set.Pods {
		if pod.Workload != "" && pod.Node != "" && holdsGPUs(pod) {
			bound[pod.Workload]++
		}
	}
	var all []Waiting
	for key, workload := range p.set.Workloads {
		if !mayLackNodes(workload) || p.queues.ByName[workload.Admission.ClusterQueue] == nil {
			continue
		}
		waiting := Waiting{
			Name: nameOf(workload), Queue: workload.Admission.ClusterQueue, Order: -1, Priority: workload.Priority, Since: workload.Created,
			Admitted: true,
		}
		for i := range workload.PodSets {
			set := &workload.PodSets[i]
			if len(set.Choices) == 0 {
				continue
			}
			lacking := set.Count - bound[key]
			bound[key] = max(0, -lacking)
			if lacking > 0 {
				converted := p.podSet(waiting.Queue, set, set.Choices[0], flavorOf(workload.Admission, set.Choices[0].Resource))
				converted.Replicas = lacking
				waiting.Sets = append(waiting.Sets, converted)
			}
		}
		if len(waiting.Sets) > 0 {
			all = append(all, waiting)
		}
	}
	return all
}

// flavorOf returns the flavor in which an admission holds a resource, or "" if it does in several.
func flavorOf(admission *records.Admission, name corev1.ResourceName) (flavor string) {
	for held := range admission.Quota {
		if held.Resource == name && flavor != "" {
			return ""
		} else if held.Resource == name {
			flavor = held.Flavor
		}
	}
	return flavor
}

func holdsGPUs(pod *records.Pod) bool {
	for name := range pod.Requests {
		if _, isGPU := inspect.VendorOf(name); isGPU {
			return true
		}
	}
	return false
}

// podSet converts one GPU resource of a pod set for the planner, which it keeps to the flavor that admitted it, if there is one.
// The caller sets Key and Replicas.
func (p *planning) podSet(queue string, set *records.PodSet, choice kaiwo.Choice, admittedTo string) PodSet {
	needs := maps.Clone(set.Requests)
	delete(needs, corev1.ResourcePods)
	listed := slices.DeleteFunc(slices.Clone(p.queues.ByName[queue].Flavors), func(flavor *queueing.Flavor) bool {
		return !slices.Contains(flavor.Covers, choice.Resource) || !flavor.Accepts(set) || admittedTo != "" && flavor.Name != admittedTo
	})
	return PodSet{
		Reach:  queue + " " + admittedTo + " " + string(choice.Resource) + " " + set.PlacementKey.Value(),
		Choice: choice, Needs: needs, Domain: domainAmong(listed, set),
	}
}

// domainAmong returns the PodSet.Domain of pods that may be admitted to some flavors.
func domainAmong(listed []*queueing.Flavor, set *records.PodSet) func(*Place) (string, bool) {
	filter := pools.NewPodFilter(set.Pod)
	return func(place *Place) (string, bool) {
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
}
