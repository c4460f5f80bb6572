package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	// Quota is what a queue could grant now in a flavor, if that had so many more nodes. It is empty if the queue does not offer it.
	Quota func(queue, flavor string, added int64) []Allowance
}

// Allowance is quota that work must fit into. Those of one Account are drawn on together, by several queues or flavors.
type Allowance struct {
	Account string
	Free    vram.Amounts
}

// Place is a node in one layout.
type Place struct {
	Flavor string
	// Pools describe the flavor's devices, and have no nodes.
	Pools []vram.Pool
	// Free has the unused devices, and all that is allocatable of the rest. It may be the snapshot's own, and must not be changed.
	Free vram.Amounts

	node *nodeFacts
}

// Waiting is a Kueue Workload without quota.
type Waiting struct {
	// Name has the namespace, and the name of the Workload's owner or else its own.
	Name, Queue string
	Priority    int32
	Since       time.Time
	// Blocks is set if its queue admits nothing behind it.
	Blocks bool
	Sets   []PodSet
}

// PodSet is alike pods with GPUs, which must share a flavor.
type PodSet struct {
	// Reach is the same for sets that ask for the same resource and may go to the same places, and Key if they also need the same.
	Key, Reach string
	Choice     kaiwo.Choice
	Replicas   int64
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
	o := &outlook{foresight: f, byName: all, totals: map[string]vram.Amounts{}, pools: map[string][]vram.Pool{}, sets: map[setKey]PodSet{}}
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
			place.Free = maps.Clone(place.Free)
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
	sets   map[setKey]PodSet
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
	return &Place{Flavor: own.name, Pools: o.pools[own.name], Free: n.allocatable, node: n}
}

func (o *outlook) count(place *Place) {
	if o.totals[place.Flavor] == nil {
		o.totals[place.Flavor] = vram.Amounts{}
	}
	for name, amount := range place.Free {
		o.totals[place.Flavor][name] = vram.Sum(o.totals[place.Flavor][name], amount)
	}
}

// reaches says whether an offer hands out the GPUs of a generated flavor. One that is for CPUs alone may select its nodes too.
func (o *outlook) reaches(through *offer, flavor string) bool {
	return through.sources[flavor] && slices.ContainsFunc(o.byName[flavor].pools, func(p *pool) bool { return slices.Contains(through.covers, p.Device.Resource) })
}

// quota takes the offer with the most to give, if an admin's queue has several for the nodes of one flavor.
func (o *outlook) quota(queue, flavor string, added int64) []Allowance {
	var through *offer
	sample := o.byName[flavor].pools[0]
	for i := range o.queues[queue].offers {
		one, devices := &o.queues[queue].offers[i], sample.Device.Resource
		if o.reaches(one, flavor) && (through == nil || one.quota[devices].Free > through.quota[devices].Free) {
			through = one
		}
	}
	if through == nil {
		return nil
	}
	own, root := o.accounts[queue], o.accounts[queue]
	for root.parent != nil {
		root = root.parent
	}
	free, shared := vram.Amounts{}, vram.Amounts{}
	for name, quota := range through.quota {
		if free[name], shared[name] = quota.Free, vram.Unlimited; slices.Contains(through.covers, name) {
			key := balanceKey{flavorResource{through.name, name}, now, 0}
			if through.name == flavor {
				key.horizon, key.total = supposing, max(0, o.totals[flavor][name]+added*sample.groups[0].summary.Allocatable[name])
			}
			free[name], shared[name] = max(0, own.available(key)), root.unused(key)
		}
	}
	allowances := []Allowance{{queue + "/" + through.name, free}}
	if root != own {
		allowances = append(allowances, Allowance{fmt.Sprintf("%p/%s", root, through.name), shared})
	}
	return allowances
}

// unused is all the quota that is left in a tree of accounts, lent or not.
func (a *account) unused(key balanceKey) int64 {
	b := a.balance(key)
	return vram.Sum(max(0, b.pooled-b.used), a.keptBelow(key))
}

func (a *account) keptBelow(key balanceKey) (kept int64) {
	for _, child := range a.children {
		b := child.balance(key)
		kept = vram.Sum(kept, vram.Sum(max(0, b.kept-b.used), child.keptBelow(key)))
	}
	return kept
}

func (o *outlook) waiting(s *Snapshot) []Waiting {
	// open has the ClusterQueue behind a namespace's LocalQueue, or nil if it admits nothing from there.
	open := map[[2]string]*queue{}
	all := make([]Waiting, 0, len(s.facts.workloads))
	for name, workload := range s.facts.workloads {
		if workload.holder != "" || len(workload.wants) == 0 {
			continue
		}
		from := [2]string{workload.namespace, workload.localQueue}
		q, known := open[from]
		if !known {
			target := Target{Namespace: workload.namespace, LocalQueue: workload.localQueue}
			if target.ClusterQueue, _ = s.ClusterQueueOf(target.Namespace, target.LocalQueue); s.refuseQueue(target) == nil && s.stoppedQueue(target) == nil {
				q = s.queues[target.ClusterQueue]
			}
			open[from] = q
		}
		if q == nil {
			continue
		}
		if workload.owner != "" {
			name = workload.namespace + "/" + workload.owner
		}
		w := Waiting{Name: name, Queue: q.name, Priority: workload.priority, Since: workload.created, Blocks: q.spec.QueueingStrategy == kueue.StrictFIFO}
		for i := range workload.wants {
			// A Ray worker group may have no replicas, and then holds nothing up.
			if wanted := &workload.wants[i]; wanted.replicas > 0 {
				w.Sets = append(w.Sets, o.podSet(q, wanted))
			}
		}
		all = append(all, w)
	}
	return all
}

// likeness tells sorts of pods apart. It is worked out once for a Workload, and not on each pass over thousands.
type likeness struct {
	reach, needs unique.Handle[string]
}

func likenessOf(devices corev1.ResourceName, needs vram.Amounts, pod *corev1.PodSpec, topology Topology) likeness {
	// Protobuf is the quickest encoding that follows pointers, and it sorts maps.
	placement, _ := (&corev1.PodSpec{NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations}).Marshal()
	return likeness{unique.Make(fmt.Sprint(devices, topology) + string(placement)), unique.Make(fmt.Sprint(needs))}
}

type setKey struct {
	queue *queue
	likeness
}

func (o *outlook) podSet(q *queue, wanted *want) PodSet {
	key := setKey{q, wanted.likeness}
	set, known := o.sets[key]
	if !known {
		set = PodSet{
			Key: strconv.Itoa(len(o.sets)), Reach: q.name + " " + wanted.likeness.reach.Value(),
			Choice: wanted.choice, Needs: wanted.needs, Domain: o.domains(q.name, wanted),
		}
		o.sets[key] = set
	}
	set.Replicas = wanted.replicas
	return set
}

func (o *outlook) domains(queue string, wanted *want) func(*Place) (string, bool) {
	v, offers := viewer{pod: wanted.pod}, o.queues[queue].offers
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *wanted.pod})
	// usable has, by generated flavor, the offers that the pods could be admitted to.
	usable := map[string][]*offer{}
	return func(place *Place) (string, bool) {
		throughs, known := usable[place.Flavor]
		if !known {
			for i := range offers {
				through := &offers[i]
				if through.sources[place.Flavor] && slices.Contains(through.covers, wanted.choice.Resource) &&
					wanted.topology.lacksLevel(through.flavor) == nil && v.untolerated(through.spec.NodeTaints, through.pools[0], through, "%s") == nil {
					throughs = append(throughs, through)
				}
			}
			usable[place.Flavor] = throughs
		}
		for _, through := range throughs {
			// An admin's flavor may select only some nodes of ours.
			selected := through.shape != nil || labels.SelectorFromValidatedSet(through.spec.NodeLabels).Matches(labels.Set(place.node.object.Labels))
			if !selected || v.untolerated(place.node.taints, through.pools[0], through, "%s") != nil {
				continue
			}
			if matches, _ := affinity.Match(place.node.object); !matches || !wanted.topology.Required {
				return "", matches
			}
			return wanted.topology.domainOf(through.flavor, place.node), true
		}
		return "", false
	}
}
