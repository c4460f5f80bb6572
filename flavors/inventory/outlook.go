package inventory

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Outlook is what the planning of layouts needs of a snapshot. It is for one goroutine.
type Outlook struct {
	// Places has each node with GPUs that is in service, or will be once its new devices are there.
	Places map[string]*Place
	// Options has an element for each prospect, which is nil if it has no devices or its node is unknown.
	Options []*Place
	// Waiting is the GPU work that its queue would admit if there were room.
	Waiting []Waiting
	// Quota is what a queue could grant now in a flavor, if that had so many more nodes. It lacks what the queue does not cover.
	Quota func(queue, flavor string, added int64) vram.Amounts
}

// Place is a node in one layout.
type Place struct {
	Flavor string
	// Pools describe the flavor's devices, and have no nodes.
	Pools []vram.Pool
	// Free has the unused devices, and all that is allocatable of the rest.
	Free vram.Amounts

	node *nodeFacts
}

// Waiting is a Kueue Workload without quota.
type Waiting struct {
	// Name has the namespace, and the name of the Workload's owner.
	Name, Queue string
	Priority    int32
	Since       time.Time
	// Blocks is set if its queue admits nothing behind it.
	Blocks bool
	Sets   []PodSet
}

// PodSet is alike pods with GPUs, which must share a flavor.
type PodSet struct {
	// Key is the same for sets whose pods need the same and may go to the same places.
	Key      string
	Choice   kaiwo.Choice
	Replicas int64
	// Needs is all that one pod requests.
	Needs vram.Amounts
	// Domain says whether the pods may use a place, and within which domain they must then stay. If it is nil they may use any.
	Domain func(*Place) (domain string, allowed bool)
}

// AnyWaits says whether any Workload waits for GPUs.
func (s *Snapshot) AnyWaits() bool {
	return len(s.waiting) > 0
}

// Outlook takes the nodes whose new devices are on their way, and those that could be given others.
func (s *Snapshot) Outlook(incoming, options []Prospect) Outlook {
	f := newForesight(s.settings, s.facts)
	serving := map[string]*nodeFacts{}
	for name, n := range s.facts.nodes {
		if n.inService {
			serving[name] = n
		}
	}
	for _, p := range incoming {
		serving[p.Node] = f.suppose(p)
	}
	supposed := make([]*nodeFacts, len(options))
	for i, p := range options {
		if len(p.Devices) > 0 {
			supposed[i] = f.suppose(p)
		}
	}
	all, _ := buildFlavors(f.facts)
	o := &outlook{foresight: f, byName: all, totals: map[string]vram.Amounts{}, pools: map[string][]vram.Pool{}}
	o.accounts = buildAccounts(f.facts, all)
	o.queues = buildQueues(f.facts, all, o.accounts)

	result := Outlook{Places: map[string]*Place{}, Options: make([]*Place, len(options)), Waiting: o.waiting(s), Quota: o.quota}
	for name, n := range serving {
		if place := o.place(n); place != nil {
			result.Places[name] = place
			o.count(place)
		}
	}
	for _, pod := range s.facts.pods {
		if place := result.Places[pod.node]; place != nil && !pod.leaving && place.node == s.facts.nodes[pod.node] {
			for name, count := range pod.devices {
				place.Free[name] = max(0, place.Free[name]-count)
			}
		}
	}
	for i, n := range supposed {
		result.Options[i] = o.place(n)
	}
	return result
}

type outlook struct {
	*foresight
	byName   map[string]*flavor
	accounts map[string]*account
	queues   map[string]*queue
	// totals are summed from the nodes, since the queues' own figures lag behind them.
	totals map[string]vram.Amounts
	pools  map[string][]vram.Pool
}

func (o *outlook) place(n *nodeFacts) *Place {
	own := o.flavorOf(n)
	if own == nil || len(own.shape.Devices) == 0 {
		return nil
	}
	if o.pools[own.name] == nil {
		for _, p := range o.byName[own.name].pools {
			o.pools[own.name] = append(o.pools[own.name], p.Pool)
		}
	}
	return &Place{Flavor: own.name, Pools: o.pools[own.name], Free: maps.Clone(n.allocatable), node: n}
}

func (o *outlook) count(place *Place) {
	if o.totals[place.Flavor] == nil {
		o.totals[place.Flavor] = vram.Amounts{}
	}
	for name, amount := range place.Free {
		o.totals[place.Flavor][name] = vram.Sum(o.totals[place.Flavor][name], amount)
	}
}

// offerOf finds the flavor through which a queue reaches the nodes of a generated one.
func (o *outlook) offerOf(queue, flavor string) *offer {
	offers := o.queues[queue].offers
	if i := slices.IndexFunc(offers, func(one offer) bool { return one.sources[flavor] }); i >= 0 {
		return &offers[i]
	}
	return nil
}

func (o *outlook) quota(queue, flavor string, added int64) vram.Amounts {
	through := o.offerOf(queue, flavor)
	if through == nil {
		return nil
	}
	perNode, free := o.byName[flavor].pools[0].groups[0].summary.Allocatable, vram.Amounts{}
	for name, quota := range through.quota {
		if free[name] = quota.Free; through.name == flavor && slices.Contains(through.covers, name) {
			total := max(0, o.totals[flavor][name]+added*perNode[name])
			free[name] = max(0, o.accounts[queue].available(balanceKey{flavorResource{flavor, name}, supposing, total}))
		}
	}
	return free
}

func (o *outlook) waiting(s *Snapshot) []Waiting {
	var all []Waiting
	for name, hopefuls := range s.hopefuls {
		for _, h := range hopefuls {
			target := Target{Namespace: h.namespace, LocalQueue: h.localQueue, ClusterQueue: name}
			if len(h.wants) == 0 || s.refuseQueue(target) != nil || s.stoppedQueue(target) != nil {
				continue
			}
			w := Waiting{Name: h.namespace + "/" + h.owner, Queue: name, Priority: h.priority, Since: h.created, Blocks: s.queues[name].spec.QueueingStrategy == kueue.StrictFIFO}
			for _, wanted := range h.wants {
				w.Sets = append(w.Sets, o.podSet(name, wanted))
			}
			all = append(all, w)
		}
	}
	return all
}

func (o *outlook) podSet(queue string, wanted want) PodSet {
	affinity := sync.OnceValue(func() nodeaffinity.RequiredNodeAffinity {
		return nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *wanted.pod})
	})
	return PodSet{Key: queue + wanted.likeness(), Choice: wanted.choice, Replicas: wanted.replicas, Needs: wanted.needs, Domain: func(place *Place) (string, bool) {
		v, through := viewer{pod: wanted.pod}, o.offerOf(queue, place.Flavor)
		if through == nil || wanted.topology.lacksLevel(through.flavor) != nil ||
			v.untolerated(slices.Concat(through.spec.NodeTaints, place.node.taints), through.pools[0], through, "%s") != nil {
			return "", false
		}
		if matches, _ := affinity().Match(place.node.object); !matches || !wanted.topology.Required {
			return "", matches
		}
		return wanted.topology.domainOf(through.flavor, place.node), true
	}}
}
