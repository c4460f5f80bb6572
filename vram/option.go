package vram

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// option is the pools that give the same choice, and so rank together.
type option struct {
	trials []*trial
	// supply is that of the best flavor for a gang, and else of all of them.
	supply
}

// supply counts replicas.
type supply struct {
	// The nodes could hold onNodes replicas, and the queue could grant inQuota.
	onNodes, inQuota int64
	// possible is the lesser of those, flavor by flavor.
	possible int64
	// inService leaves out nodes and devices that are not usable just now.
	inService int64
	// Now, the free devices hold onFreeNodes replicas, and the free quota inFreeQuota.
	onFreeNodes, inFreeQuota int64
	// room is the lesser of those, less what waits. readyRoom is the part of it that needs no new node.
	room, readyRoom int64

	freeDevices, nodes int64
	// The resources that bound inQuota and inFreeQuota.
	limitedBy, usedUp corev1.ResourceName
}

type choiceKey struct {
	resource    corev1.ResourceName
	kind        kaiwo.DeviceKind
	count, size int64
	// flavor is set where the choice names one.
	flavor string
	// labelKeys is set where it names elastic pools.
	labelKeys string
}

func (s solver) keyOf(t *trial) choiceKey {
	if !s.Request.WantsGPUs() {
		return choiceKey{}
	}
	key := choiceKey{resource: t.Device.Resource, kind: t.Device.Kind, count: t.count, flavor: t.MixedFlavor, labelKeys: t.labelKeys()}
	if s.OneFlavor {
		key.flavor = t.Flavor + " " + t.MixedFlavor
	}
	if s.Request.TotalBytes > 0 {
		key.size = t.Device.GiB
	}
	return key
}

// options groups the trials that hold one replica, and keeps the groups that hold them all.
func (s solver) options(trials []*trial) []*option {
	standing := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return t.lost != nil })
	var options []*option
	for _, sameChoice := range groupBy(standing, s.keyOf) {
		var flavors []*option
		for _, sameFlavor := range groupBy(sameChoice, func(t *trial) string { return t.Flavor }) {
			flavor := &option{trials: sameFlavor, supply: supplyOf(sameFlavor)}
			// A flavor is of use to a Deployment if it holds one replica.
			if flavor.possible == 0 || s.Gang && flavor.possible < s.replicas {
				s.loseForSize(flavor)
			} else {
				flavors = append(flavors, flavor)
			}
		}
		if len(flavors) == 0 {
			continue
		}
		if merged := s.merge(flavors); merged.possible < s.replicas {
			s.loseForSize(merged)
		} else {
			options = append(options, merged)
		}
	}
	return options
}

// supplyOf measures pools of one flavor, which share its quota.
func supplyOf(trials []*trial) supply {
	var total supply
	var waiting, coming int64
	domains := map[string]supply{}
	for _, t := range trials {
		for _, group := range t.Nodes {
			perNode, domain := t.perNode(group), domains[group.Domain]
			domain.nodes += group.Count
			domain.onNodes += group.Count * perNode
			domain.inService += fitting(group.Usable, t.count, perNode)
			domain.onFreeNodes += fitting(group.Free, t.count, perNode)
			domains[group.Domain] = domain
			if group.Coming {
				coming += fitting(group.Free, t.count, perNode)
			}
		}
		total.freeDevices += t.FreeDevices()
		waiting = Sum(waiting, t.Waiting)
	}
	for _, domain := range domains {
		total.nodes, total.onNodes = max(total.nodes, domain.nodes), max(total.onNodes, domain.onNodes)
		total.inService, total.onFreeNodes = max(total.inService, domain.inService), max(total.onFreeNodes, domain.onFreeNodes)
	}

	first := trials[0]
	total.limitedBy, total.inQuota = scarcest(first.charged, func(name corev1.ResourceName) int64 { return first.Quota[name].Limit })
	total.usedUp, total.inFreeQuota = scarcest(first.charged, func(name corev1.ResourceName) int64 { return first.Quota[name].Free })
	total.possible = min(total.onNodes, total.inQuota)
	total.room = min(total.onFreeNodes, total.inFreeQuota)
	var taken int64
	if first.count > 0 {
		taken = ceilDiv(waiting, first.count)
	}
	total.room = max(0, total.room-taken)
	total.readyRoom = max(0, min(total.room, total.onFreeNodes-coming-taken))
	return total
}

// charged yields what a replica takes from the quota.
func (t *trial) charged(yield func(corev1.ResourceName, int64) bool) {
	if _, covered := t.Quota[t.Device.Resource]; covered && t.count > 0 && !yield(t.Device.Resource, t.count) {
		return
	}
	for name, amount := range t.need {
		if _, covered := t.Quota[name]; covered && !yield(name, amount) {
			return
		}
	}
}

func (s solver) merge(flavors []*option) *option {
	merged := flavors[0]
	for _, flavor := range flavors[1:] {
		merged.trials = append(merged.trials, flavor.trials...)
		switch {
		case !s.Gang:
			merged.add(flavor.supply)
		case s.readiness(flavor.supply) != s.readiness(merged.supply):
			if s.readiness(flavor.supply) > s.readiness(merged.supply) {
				merged.supply = flavor.supply
			}
		case flavor.room > merged.room || flavor.room == merged.room && s.progress(flavor.supply) > s.progress(merged.supply):
			merged.supply = flavor.supply
		}
	}
	return merged
}

func (a *supply) add(b supply) {
	a.onNodes += b.onNodes
	a.inQuota += b.inQuota
	a.possible += b.possible
	a.inService += b.inService
	a.onFreeNodes += b.onFreeNodes
	a.inFreeQuota += b.inFreeQuota
	a.room += b.room
	a.readyRoom += b.readyRoom
	a.freeDevices += b.freeDevices
	a.nodes += b.nodes
}

// How soon all replicas could start. More is sooner.
const (
	onceOthersEnd = iota
	onNewNodes
	atOnce
)

func (s solver) readiness(supply supply) int {
	switch {
	case supply.readyRoom >= s.replicas:
		return atOnce
	case supply.room >= s.replicas:
		return onNewNodes
	}
	return onceOthersEnd
}

// The hurdles between a demand that could run and one that runs now, in order.
const (
	lacksNodes = iota
	lacksQuota
	lacksDevices
	lacksTurn
	hasRoom
)

func (s solver) progress(supply supply) int {
	for hurdle, replicas := range []int64{supply.inService, supply.inFreeQuota, supply.onFreeNodes, supply.room} {
		if replicas < s.replicas {
			return hurdle
		}
	}
	return hasRoom
}

// groupBy keeps the order in which keys first appear.
func groupBy[K comparable](trials []*trial, key func(*trial) K) [][]*trial {
	var groups [][]*trial
	index := map[K]int{}
	for _, t := range trials {
		i, seen := index[key(t)]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[key(t)] = i
		}
		groups[i] = append(groups[i], t)
	}
	return groups
}
