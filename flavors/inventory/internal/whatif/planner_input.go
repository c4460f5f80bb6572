package whatif

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// PlannerInput is what a policy's planner needs to know to pick layouts. It is for one goroutine.
type PlannerInput struct {
	// Places has each node with GPUs that is in service, or will be once its new devices are there.
	Places map[string]*Place
	// Options has an element for each layout that was asked about, which is nil if it has no devices or its node is unknown.
	Options []*Place
	// Waiting is the GPU work that Kueue would admit if there were room, in Kueue's order.
	Waiting []Waiting
	// Running is the work that allows partitions and has started, the oldest first.
	Running []Running
	// Quota is what a queue could grant now in a flavor, if that had so many more nodes. It is empty if the queue does not list it.
	Quota func(queue, flavor string, added int64) []Allowance
	// KeepWhole is how many GPUs of a model must stay whole when work in a queue is served, because teams count on them.
	KeepWhole func(model, queue string) int64
}

// Place is a node in one layout.
type Place struct {
	Flavor string
	// Pools describe the flavor's devices, and have no nodes.
	Pools []vram.Pool
	// Free has the unused devices, and all that is allocatable of other resources. It may be shared, and must not be changed.
	Free vram.Amounts
	// InUse counts the devices that work holds.
	InUse int64
	// WholeGPUs counts the GPUs that are not partitioned, in use or not.
	WholeGPUs int64
	// Claimed is set if waiting work could run on the node as it is by preempting, or within its team's own quota.
	Claimed bool

	node *records.Node
}

// Allowance is quota that work must fit into. Allowances with the same Account are the same quota, which several queues or flavors draw on.
type Allowance struct {
	Account string
	// Free is what is left, and Most what would be if all admitted work ended.
	Free, Most vram.Amounts
}

// planning is the cluster with all the layouts that a planner asked about.
type planning struct {
	set    *records.Set
	pools  *pools.Cluster
	queues *queueing.Queues
	free   *queueing.FreeQuota
	// totals are what each flavor's nodes in service have. They are summed here, because the queues' quotas lag behind the nodes.
	totals map[string]vram.Amounts
	// described remembers each flavor's Place.Pools.
	described map[string][]vram.Pool
}

// NewPlannerInput builds the input of a policy's planner. Incoming are the nodes that are being given new layouts, and options are the
// layouts that idle nodes could be given.
func NewPlannerInput(s settings.Settings, present solve.Cluster, incoming, options []NodeLayout) PlannerInput {
	b := newBuilder(s, present.Records)
	inService := map[string]*records.Node{}
	for name, node := range present.Records.Nodes {
		if node.InService && !node.Coming {
			inService[name] = node
		}
	}
	for _, layout := range incoming {
		inService[layout.Node] = b.addNode(layout)
	}
	optional := make([]*records.Node, len(options))
	for i, layout := range options {
		if len(layout.Devices) > 0 {
			optional[i] = b.addNode(layout)
		}
	}

	p := &planning{set: b.Set, pools: pools.Build(b.Set), totals: map[string]vram.Amounts{}, described: map[string][]vram.Pool{}}
	p.queues = queueing.NewQueues(b.Set, p.pools)
	p.free = p.queues.FreeQuota(p.totals)
	input := PlannerInput{
		Places: map[string]*Place{}, Waiting: append(p.withoutNodes(), p.waiting(present.Model)...), Running: p.running(),
		Quota: p.quota, KeepWhole: p.free.KeepWhole,
	}
	for name, node := range inService {
		place := p.placeOf(node)
		if place == nil {
			continue
		}
		input.Places[name] = place
		p.addToTotal(place)
		if current := present.Pools.Nodes[name]; current != nil && current.Node == node {
			place.takeDevices(current.Uses)
		}
	}
	p.markClaimed(input.Places, input.Waiting)
	input.Options = make([]*Place, len(options))
	for i, node := range optional {
		input.Options[i] = p.placeOf(node)
	}
	return input
}

// HasDemand says whether a planner would be given any work. It is far cheaper than building its input.
func HasDemand(present solve.Cluster) bool {
	for _, pod := range present.Records.Pods {
		if pod.FlexibleChoice != "" {
			return true
		}
	}
	for _, workload := range present.Records.Workloads {
		if mayLackNodes(workload) {
			return true
		}
	}
	return slices.ContainsFunc(present.Model.Pending, func(pending *queueing.Pending) bool { return pending.WantsGPUs() })
}

// placeOf describes a node for the planner. It returns nil for a node that is unknown or has no GPUs.
func (p *planning) placeOf(node *records.Node) *Place {
	flavor := p.set.FlavorOf(node)
	if flavor == nil || len(flavor.Shape.Devices) == 0 {
		return nil
	}
	if p.described[flavor.Name] == nil {
		for _, pool := range p.pools.Flavors[flavor.Name].Pools {
			p.described[flavor.Name] = append(p.described[flavor.Name], pool.Pool)
		}
	}
	place := &Place{Flavor: flavor.Name, Pools: p.described[flavor.Name], Free: node.Allocatable, node: node}
	for _, devices := range flavor.Shape.Devices {
		if devices.Kind == kaiwo.Whole {
			place.WholeGPUs += node.Allocatable[devices.Resource]
		}
	}
	return place
}

// takeDevices subtracts the devices of the work that is staying on the node.
func (p *Place) takeDevices(uses []pools.Use) {
	used := vram.Amounts{}
	for _, use := range uses {
		if !use.Leaving {
			use.AddTo(used)
		}
	}
	for _, pool := range p.Pools {
		if name := pool.Device.Resource; used[name] > 0 {
			p.Free = maps.Clone(p.Free)
			p.Free[name], p.InUse = max(0, p.Free[name]-used[name]), p.InUse+used[name]
		}
	}
}

func (p *planning) addToTotal(place *Place) {
	if p.totals[place.Flavor] == nil {
		p.totals[place.Flavor] = vram.Amounts{}
	}
	for name, amount := range place.Free {
		p.totals[place.Flavor][name] = vram.Sum(p.totals[place.Flavor][name], amount)
	}
}

// quota returns the queue's own allowance in a generated flavor and, if the queue is in a cohort, that of the whole cohort.
func (p *planning) quota(queueName, generated string, added int64) []Allowance {
	queue, flavor := p.queues.ByName[queueName], p.pools.Flavors[generated]
	listed := p.listedFor(queue, flavor)
	if listed == nil {
		return nil
	}
	own := Allowance{Account: queueName + "/" + listed.Name, Free: vram.Amounts{}, Most: vram.Amounts{}}
	shared := Allowance{Account: "cohort/" + queue.RootCohort() + "/" + listed.Name, Free: vram.Amounts{}, Most: vram.Amounts{}}
	// Kueue picks a flavor from each resource group separately, so for the resources of other groups the best flavor counts.
	for _, other := range queue.Flavors {
		for _, name := range other.Covers {
			if !slices.Contains(listed.Covers, name) {
				free := p.freeNow(queue, other, name)
				own.Free[name], own.Most[name] = max(own.Free[name], free.Queue), max(own.Most[name], free.Most)
				shared.Free[name], shared.Most[name] = vram.Unlimited, vram.Unlimited
			}
		}
	}
	for _, name := range listed.Covers {
		free := p.freeNow(queue, listed, name)
		if listed.Name == generated {
			free = p.free.WithNodes(queue, records.FlavorResource{Flavor: generated, Resource: name}, added)
		}
		own.Free[name], own.Most[name] = free.Queue, free.Most
		// A queue can never have more than its cohort, so its own Most says it all.
		shared.Free[name], shared.Most[name] = free.Cohort, vram.Unlimited
	}
	if queue.RootCohort() == "" {
		return []Allowance{own}
	}
	return []Allowance{own, shared}
}

// listedFor returns the flavor through which a queue hands out the GPUs of a generated flavor's nodes, or nil. An admin's queue may
// have several, and then it is the one with the most free.
func (p *planning) listedFor(queue *queueing.Queue, generated *pools.Flavor) *queueing.Flavor {
	var best *queueing.Flavor
	devices := generated.Pools[0].Device.Resource
	for _, listed := range queue.Flavors {
		coversGPUs := slices.ContainsFunc(generated.Pools, func(pool *pools.Pool) bool {
			return slices.Contains(listed.Covers, pool.Device.Resource)
		})
		if !listed.Sources[generated.Name] || !coversGPUs {
			continue
		}
		if best == nil || p.freeNow(queue, listed, devices).Queue > p.freeNow(queue, best, devices).Queue {
			best = listed
		}
	}
	return best
}

func (p *planning) freeNow(queue *queueing.Queue, flavor *queueing.Flavor, name corev1.ResourceName) queueing.Free {
	return p.free.Now(queue, records.FlavorResource{Flavor: flavor.Name, Resource: name})
}
