package vram

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// Reason is a code that says why a demand cannot run or has to wait. It is meant for scripts and conditions.
type Reason string

// These are the reasons why a demand can never run on the cluster as it is.
const (
	NoNodes               Reason = "NoNodes"
	VendorNotFound        Reason = "VendorNotFound"
	ModelNotFound         Reason = "ModelNotFound"
	KindNotFound          Reason = "KindNotFound"
	DeviceTooSmall        Reason = "DeviceTooSmall"
	NotInQueue            Reason = "NotInQueue"
	NodesExcluded         Reason = "NodesExcluded"
	TuningNotFound        Reason = "TuningNotFound"
	TopologyLevelNotFound Reason = "TopologyLevelNotFound"
	TooFewDevices         Reason = "TooFewDevices"
	ClaimTooLarge         Reason = "ClaimTooLarge"
	NodeTooSmall          Reason = "NodeTooSmall"
	TooFewNodes           Reason = "TooFewNodes"
	QuotaTooSmall         Reason = "QuotaTooSmall"
)

// refusalOrder lists those reasons in the order of the checks, so a pool that fails for a later one came closer to fitting.
var refusalOrder = []Reason{
	VendorNotFound, ModelNotFound, KindNotFound, DeviceTooSmall, NotInQueue, NodesExcluded, TuningNotFound, TopologyLevelNotFound,
	TooFewDevices, ClaimTooLarge, NodeTooSmall, TooFewNodes, QuotaTooSmall,
}

// These are the reasons why a demand that could run has no room now.
const (
	NodesUnavailable Reason = "NodesUnavailable"
	QuotaInUse       Reason = "QuotaInUse"
	GPUsScattered    Reason = "GPUsScattered"
	GPUsInUse        Reason = "GPUsInUse"
	Queued           Reason = "Queued"
)

// Refusal says why a demand cannot run, either ever or just now, as a code and as a message for the user.
type Refusal struct {
	Reason  Reason
	Message string
}

func refusal(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// refuse explains why no pool fits the demand. It gives the reason of the pool that came closest to fitting.
func (s solver) refuse(trials []*trial) *Refusal {
	if len(trials) == 0 {
		if s.Request.WantsGPUs() {
			return refusal(NoNodes, "The cluster has no GPU nodes that Kaiwo can read; `kaiwo gpus` lists any that it cannot. "+
				"If an autoscaler would add some, an admin has to declare them as an ElasticPool.")
		}
		return refusal(NoNodes, "The cluster has no nodes that Kaiwo can read; `kaiwo gpus` lists any that it cannot.")
	}
	nearest := slices.MaxFunc(trials, func(a, b *trial) int {
		return cmp.Or(
			cmp.Compare(slices.Index(refusalOrder, a.lost.Reason), slices.Index(refusalOrder, b.lost.Reason)),
			cmp.Compare(a.closeness, b.closeness))
	})
	reason := nearest.lost.Reason
	peers := slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return t.lost.Reason != reason })
	models := list(collect(peers, func(t *trial) string { return t.Device.Model }))
	vendors := collect(peers, func(t *trial) kaiwo.Vendor { return t.Device.Vendor })

	switch reason {
	case VendorNotFound:
		return s.refuseVendors(vendors)
	case ModelNotFound:
		return s.refuseModels(peers)
	case KindNotFound:
		kinds := collect(peers, func(t *trial) kaiwo.DeviceKind { return t.Device.Kind })
		return refusal(reason, "%s", s.suggestKind(models, kinds))
	default:
		return nearest.lost
	}
}

// refuseModels explains that the pools have none of the models that the request names.
func (s solver) refuseModels(trials []*trial) *Refusal {
	return refusal(ModelNotFound, "The cluster has no %s; its %s models are %s.", strings.Join(s.Request.Models, " or "),
		list(collect(trials, func(t *trial) kaiwo.Vendor { return t.Device.Vendor })),
		list(collect(trials, func(t *trial) string { return t.Device.Model })))
}

// suggestKind tells the user how to change the request when the models exist only as other kinds of device (whole,
// partitioned or shared).
func (s solver) suggestKind(models string, offered []kaiwo.DeviceKind) string {
	var fix string
	if s.Request.Kind != kaiwo.Whole {
		fix = fmt.Sprintf("leave out %s and ", s.Request.Kind)
	}
	first := offered[0]
	switch {
	case slices.Contains(offered, kaiwo.Whole):
		return fmt.Sprintf("No %s node is %s. Leave out %[2]s to get a whole GPU.", models, s.Request.Kind)
	case s.Request.Kind == kaiwo.Whole && s.Request.Count <= 1 && len(offered) == 1 && first == kaiwo.Partitioned:
		return fmt.Sprintf("Every %s node is partitioned. Set partitioned: true to get partitions, "+
			"or allowPartitions: true to get either one partition or whole GPUs.", models)
	case len(offered) > 1:
		return fmt.Sprintf("Every %s node is partitioned or shared. Set partitioned: true or shared: true.", models)
	default:
		fix = fmt.Sprintf("%sset %s: true to get %s.", fix, first, devices(first))
		return fmt.Sprintf("Every %s node is %s. %s", models, first, strings.ToUpper(fix[:1])+fix[1:])
	}
}

// loseForSize rejects the pools of an option that holds one replica but not all of them. The refusal says whether the
// nodes or the quota are too few.
func (s solver) loseForSize(o *option) {
	first, flavors := o.trials[0], list(flavorsOf(o.trials))
	asked := s.describe(first)
	most := "At most " + plural(o.possible, "replica fits.", "replicas fit.")

	var lost *Refusal
	if o.onNodes < s.replicas && o.onNodes == o.possible {
		group := slices.MaxFunc(first.Nodes, func(a, b NodeGroup) int { return cmp.Compare(first.perNode(a), first.perNode(b)) })
		var each string
		if first.count > 0 {
			each = " (" + countDevices(group.Devices, first.Device.Kind) + " each)"
		}
		have := "has"
		if len(flavorsOf(o.trials)) > 1 {
			have = "have"
		}
		lost = refusal(TooFewNodes, "%s need %s%s; %s %s %d%s. %s",
			asked, plural(ceilDiv(s.replicas, first.perNode(group)), "node", "nodes"), s.within(), flavors, have, o.nodes, each, most)
	} else {
		var limit int64
		for _, sameFlavor := range groupBy(o.trials, func(t *trial) string { return t.Flavor }) {
			if quota, covered := sameFlavor[0].Quota[o.limitedBy]; covered {
				limit = Sum(limit, quota.Limit)
			}
		}
		if o.possible == 0 {
			most = "Ask for less, or use another queue."
		}
		lost = refusal(QuotaTooSmall, "The queue can grant at most %s %s on %s, borrowing included; %s would take %s per replica. %s",
			formatAmount(o.limitedBy, limit), o.limitedBy, flavors, asked,
			formatAmount(o.limitedBy, maps.Collect(first.charged)[o.limitedBy]), most)
	}
	for _, t := range o.trials {
		t.lost, t.closeness = lost, o.possible
	}
}

// shortage explains why an option that fits has no room now, and returns nil if it has room. The messages leave out
// figures that change with every pod, since they end up in the status of every waiting workload.
func (s solver) shortage(o *option) *Refusal {
	first := o.trials[0]
	asked, flavors := s.describe(first), list(flavorsOf(o.trials))
	switch s.progress(o.supply) {
	case lacksNodes:
		var tuning string
		if s.Request.Tuning != "" {
			tuning = "the tuning " + s.Request.Tuning + " is not complete, "
		}
		return refusal(NodesUnavailable,
			"Too much of %s is out of service for %s: %snodes are cordoned or not ready, or devices are unhealthy.", flavors, asked, tuning)
	case lacksQuota:
		return refusal(QuotaInUse, "Too little of the queue's %s quota on %s is free for %s.", o.usedUp, flavors, asked)
	case lacksDevices:
		if s.Request.Tuning != "" {
			return refusal(GPUsInUse, "Too few %s are free on the tuned nodes of %s for %s.", devices(first.Device.Kind), flavors, asked)
		}
		if o.freeDevices >= s.replicas*first.count {
			return refusal(GPUsScattered, "Enough %s are free on %s, but they are scattered over nodes; there is no place for %s%s.",
				devices(first.Device.Kind), flavors, asked, s.within())
		}
		return refusal(GPUsInUse, "Pods outside this quota hold the %s of %s; too few are free for %s.",
			devices(first.Device.Kind), flavors, asked)
	case lacksTurn:
		return refusal(Queued, "Other work already waits for the free %s of %s.", devices(first.Device.Kind), flavors)
	}
	return nil
}

// within returns the words that name the demand's topology constraint in a message, or "" if it has none.
func (s solver) within() string {
	if s.Within == "" {
		return ""
	}
	return " within one " + s.Within
}

// describe puts the demand into words, such as "5 replicas of 6 GPUs".
func (s solver) describe(t *trial) string {
	replicas := plural(s.replicas, "replica", "replicas")
	if t.count == 0 {
		return replicas
	}
	return replicas + " of " + countDevices(t.count, t.Device.Kind)
}

// nouns holds what messages call a device that is not a whole GPU.
var nouns = map[kaiwo.DeviceKind]string{kaiwo.Partitioned: "partition", kaiwo.Shared: "share"}

// countDevices returns text such as "1 GPU" or "3 partitions".
func countDevices(count int64, kind kaiwo.DeviceKind) string {
	noun := cmp.Or(nouns[kind], "GPU")
	return plural(count, noun, noun+"s")
}

// devices returns the plural noun for a kind of device, such as "whole GPUs" or "shares".
func devices(kind kaiwo.DeviceKind) string {
	return cmp.Or(nouns[kind], "whole GPU") + "s"
}

func plural(count int64, one, many string) string {
	if count == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", count, many)
}

// list joins items as in a sentence: "a, b and c".
func list[T ~string](items []T) string {
	var text strings.Builder
	for i, item := range items {
		if i > 0 && i == len(items)-1 {
			text.WriteString(" and ")
		} else if i > 0 {
			text.WriteString(", ")
		}
		text.WriteString(string(item))
	}
	return text.String()
}
