package queueing

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// divider works out the quotas that Kaiwo would write if its flavors had other nodes.
type divider struct {
	*Queues

	fixed quota.ByFlavor
	teams []quota.Team
}

func (qs *Queues) newDivider() divider {
	d := divider{Queues: qs, fixed: quota.ByFlavor{}}
	byAge := func(a, b *records.ClusterQueue) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	}
	for _, queue := range slices.SortedFunc(maps.Values(qs.set.Queues), byAge) {
		if groups := queue.Spec.ResourceGroups; queue.Terms != nil {
			d.teams = append(d.teams, quota.Team{Terms: *queue.Terms, Queue: queue.Name, Has: quota.ByFlavor{}.Add(groups)})
		} else if !queue.Generated {
			d.fixed.Add(groups)
		}
	}
	for _, cohort := range qs.set.Cohorts {
		d.fixed.Add(cohort.ResourceGroups)
	}
	return d
}

// supplies describes the generated flavors by their totals.
func (d divider) supplies(totals quota.ByFlavor) []quota.Supply {
	var supplies []quota.Supply
	for _, flavor := range d.cluster.Generated {
		supplies = append(supplies, quota.Supply{Flavor: flavor.Name, Devices: flavor.Shape.Devices, Total: totals[flavor.Name]})
	}
	return supplies
}

// limitsWith returns the limits of every queue and cohort if the flavors had some totals. A resource without a total keeps its limits.
func (d divider) limitsWith(totals quota.ByFlavor) func(*quotaNode, records.FlavorResource) limits {
	division := quota.Divide(d.supplies(totals), d.fixed, d.teams)
	return func(node *quotaNode, key records.FlavorResource) limits {
		l, listed := node.limits[key]
		_, divided := totals[key.Flavor][key.Resource]
		switch {
		case !listed || !divided || node.record == nil:
			return node.limitsOf(key)
		case node.record.Generated:
			l.nominal = division.Left[key.Flavor][key.Resource]
		case node.record.Terms != nil:
			l.nominal = division.Teams[node.name][key.Flavor][key.Resource]
			borrowing, lending := node.record.Terms.Limits(l.nominal)
			l.borrowing, l.lending = ptr.Deref(borrowing, l.borrowing), ptr.Deref(lending, l.lending)
		}
		return l
	}
}

// limitsWithAllNodes returns the limits with every node in service, or the present ones where those are higher.
func (qs *Queues) limitsWithAllNodes() func(*quotaNode, records.FlavorResource) limits {
	totals := quota.ByFlavor{}
	for _, queue := range qs.ByName {
		for key := range queue.node.limits {
			flavor := qs.cluster.Flavors[key.Flavor]
			if _, summed := totals[key.Flavor][key.Resource]; summed || flavor == nil || flavor.Shape == nil {
				continue
			}
			if totals[key.Flavor] == nil {
				totals[key.Flavor] = vram.Amounts{}
			}
			totals[key.Flavor][key.Resource] = flavor.Total(key.Resource)
		}
	}
	withAll := qs.newDivider().limitsWith(totals)
	return func(node *quotaNode, key records.FlavorResource) limits {
		if l := withAll(node, key); l.nominal > node.limitsOf(key).nominal {
			return l
		}
		return node.limitsOf(key)
	}
}

// FreeQuota answers what the queues could grant, now or if a flavor had other nodes. It is for one goroutine.
type FreeQuota struct {
	divider

	// totals are what each generated flavor's nodes in service have.
	totals quota.ByFlavor
	now    ledgers
	grown  map[growth]ledgers
}

// ledgers have the same limits, with the admitted Workloads and without.
type ledgers struct {
	used, empty *ledger
}

func (qs *Queues) newLedgers(limits func(*quotaNode, records.FlavorResource) limits) ledgers {
	return ledgers{newLedger(limits, qs.held), newLedger(limits, nil)}
}

// growth is a number of nodes that a flavor gains, or loses.
type growth struct {
	flavor string
	nodes  int64
}

// Free is the quota that is left of one resource in one flavor.
type Free struct {
	// Queue is what one queue could grant, borrowing included. Cohort is what all queues under its root could grant together.
	Queue, Cohort int64
	// Most is what Queue would be if all admitted work ended.
	Most int64
}

// FreeQuota counts only the admitted Workloads, and not those that are about to be. It takes the totals of the generated flavors,
// because the queues' quotas lag behind the nodes.
func (qs *Queues) FreeQuota(totals map[string]vram.Amounts) *FreeQuota {
	return &FreeQuota{divider: qs.newDivider(), totals: totals, now: qs.newLedgers((*quotaNode).limitsOf), grown: map[growth]ledgers{}}
}

// Now returns what is free with the quotas as they are written.
func (f *FreeQuota) Now(queue *Queue, key records.FlavorResource) Free {
	return freeIn(f.now, queue, key)
}

// WithNodes returns what would be free if a generated flavor had so many more nodes, once Kaiwo had rewritten the quotas.
func (f *FreeQuota) WithNodes(queue *Queue, key records.FlavorResource, added int64) Free {
	grown := growth{key.Flavor, added}
	if _, known := f.grown[grown]; !known {
		totals, total := maps.Clone(f.totals), vram.Amounts{}
		for name, amount := range f.cluster.Flavors[key.Flavor].Pools[0].Groups[0].Summary.Allocatable {
			total[name] = max(0, f.totals[key.Flavor][name]+added*amount)
		}
		totals[key.Flavor] = total
		f.grown[grown] = f.newLedgers(f.limitsWith(totals))
	}
	return freeIn(f.grown[grown], queue, key)
}

func freeIn(l ledgers, queue *Queue, key records.FlavorResource) Free {
	return Free{
		Queue: max(0, l.used.available(queue.node, key)), Cohort: l.used.unused(queue.node.root(), key),
		Most: l.empty.available(queue.node, key),
	}
}

// KeepWhole returns how many GPUs of a model a policy must leave whole when it serves work in a queue.
func (f *FreeQuota) KeepWhole(model, queue string) int64 {
	return quota.KeepWhole(model, queue, f.supplies(f.totals), f.teams)
}
