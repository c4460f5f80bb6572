package vram

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// choice turns the best-ranked option into the resource, count and node affinity that a replica gets. It returns nil if
// no GPU is wanted. Where the option's pools differ, it reports the smallest device and takes the lowest CPU and memory
// defaults.
func (s solver) choice(winner *option, all []*trial) *kaiwo.Choice {
	if !s.Request.WantsGPUs() {
		return nil
	}
	smallest := slices.MinFunc(winner.trials, func(a, b *trial) int { return cmp.Compare(a.Device.GiB, b.Device.GiB) })
	choice := s.choiceOf(smallest, all)
	choice.VRAMPerGPU = smallest.Device.size()
	choice.Waste = formatSize(smallest.waste)
	choice.Flavors = flavorsOf(winner.trials)
	if smallest.Elastic != nil {
		choice.Affinity = elasticAffinity(winner.trials)
	}
	for _, name := range s.Unstated {
		if choice.Defaults == nil {
			choice.Defaults = corev1.ResourceList{}
		}
		least := slices.MinFunc(winner.trials, func(a, b *trial) int { return cmp.Compare(a.defaults[name], b.defaults[name]) })
		choice.Defaults[name] = quantityOf(name, least.defaults[name])
	}
	return choice
}

// caveat returns a warning if the chosen devices give less than the request suggests, and otherwise "".
func (s solver) caveat(winner *option) string {
	for _, t := range winner.trials {
		switch {
		case t.Device.Unreserved && s.Request.TotalBytes+s.Request.MinBytes > 0:
			return fmt.Sprintf("A time-sliced share promises no memory: %s is the whole device's, and any other share may take it.",
				t.Device.size())
		case t.Device.Isolated && t.count > 1:
			return fmt.Sprintf("A process may see only one of the %d MIG slices, and they cannot talk to each other; "+
				"one larger slice may serve better.", t.count)
		}
	}
	return ""
}

// provisionalChoice returns a choice with which a pod can wait for new nodes, although no pool fits today. It returns
// nil if the count or the affinity would depend on the device sizes of those future nodes.
func (s solver) provisionalChoice(trials []*trial, catalogue Catalogue) *kaiwo.Choice {
	if !s.Request.WantsGPUs() || s.Request.TotalBytes > 0 {
		return nil
	}
	// Do not choose a DRA claim that is too large, or a DRA or elastic flavor that is not in the queue: it would wait for ever.
	tooLarge := func(t *trial) bool { return t.lost.Reason == ClaimTooLarge }
	if i := slices.IndexFunc(trials, func(t *trial) bool {
		return t.matches && !tooLarge(t) && (t.Device.Class == "" && t.Elastic == nil || t.lost.Reason != NotInQueue)
	}); i >= 0 {
		return s.choiceOf(trials[i], trials)
	}
	if s.Request.MinBytes > 0 || slices.ContainsFunc(trials, tooLarge) {
		return nil
	}
	usual := Device{Vendor: s.vendors[0], Kind: s.Request.Kind, Resource: catalogue.Resources[s.vendors[0]]}
	return s.choiceOf(&trial{Pool: &Pool{Device: usual}, count: int64(s.Request.Count)}, nil)
}

// choiceOf builds the choice for the devices of t. The other trials in all supply the further models and sizes that the
// affinity allows.
func (s solver) choiceOf(t *trial, all []*trial) *kaiwo.Choice {
	return &kaiwo.Choice{
		Vendor:      t.Device.Vendor,
		Kind:        t.Device.Kind,
		Resource:    t.Device.Resource,
		DeviceClass: t.Device.Class,
		Count:       int32(t.count),
		Replicas:    s.Replicas,
		Affinity:    s.affinity(t, all),
	}
}

// affinity returns the node requirements that keep a pod on devices that serve its request. They describe the devices
// and do not name flavors, so that a new node of the same type qualifies. The exception is nodes with several device
// types, whose labels describe none of them: those are selected by flavor.
func (s solver) affinity(chosen *trial, all []*trial) []corev1.NodeSelectorRequirement {
	if chosen.Elastic != nil {
		return elasticAffinity([]*trial{chosen})
	}
	if chosen.MixedFlavor != "" {
		return []corev1.NodeSelectorRequirement{In(keys.NodePool, chosen.MixedFlavor)}
	}
	models := slices.Clone(s.Request.Models)
	var sizes []string
	for _, t := range all {
		if t.matches && t.Elastic == nil && t.Device.Vendor == chosen.Device.Vendor {
			models = append(models, t.Device.Model)
			sizes = append(sizes, cmp.Or(t.Device.size(), keys.Unknown))
		}
	}
	affinity := []corev1.NodeSelectorRequirement{
		In(keys.NodeVendor, string(chosen.Device.Vendor)),
		In(keys.NodePartitioned, strconv.FormatBool(chosen.Device.Kind == kaiwo.Partitioned)),
		In(keys.NodeShared, strconv.FormatBool(chosen.Device.Kind == kaiwo.Shared)),
	}
	if len(s.Request.Models) > 0 {
		affinity = append(affinity, In(keys.NodeModel, models...))
	}
	switch productHasSize := s.Request.Kind == kaiwo.Whole && slices.ContainsFunc(s.Request.Products, Product.hasSize); {
	case s.Request.TotalBytes > 0:
		affinity = append(affinity, In(keys.NodeVRAM, chosen.Device.size()))
	case s.Request.MinBytes > 0 || productHasSize && len(sizes) > 0:
		affinity = append(affinity, In(keys.NodeVRAM, sizes...))
	}
	return affinity
}

// Granted returns a choice for a request as it turned out: admitted to a flavor, on one of the devices that its affinity allows.
func Granted(choice kaiwo.Choice, request Request, flavor string, device Device) kaiwo.Choice {
	choice.Flavor, choice.Model, choice.VRAMPerGPU = flavor, device.Model, device.size()
	if request.AllowPartitions {
		choice.Kind = device.Kind
	}
	if request.TotalBytes > 0 {
		choice.Waste = formatSize(max(0, min(int64(choice.Count), maxCount)*device.bytes()-request.TotalBytes))
	}
	return choice
}

// SameDevices says whether two choices give a pod the same devices on the same nodes.
func SameDevices(a, b kaiwo.Choice) bool {
	return a.Resource == b.Resource && a.Count == b.Count && reflect.DeepEqual(a.Affinity, b.Affinity)
}

// In returns a node requirement that the label has one of the values. The values are sorted and without duplicates.
func In(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: distinct(values)}
}

func flavorsOf(trials []*trial) []string {
	return collect(trials, func(t *trial) string { return t.Flavor })
}

// collect lists the distinct values of a property, sorted.
func collect[T cmp.Ordered](trials []*trial, property func(*trial) T) []T {
	values := make([]T, len(trials))
	for i, t := range trials {
		values[i] = property(t)
	}
	return distinct(values)
}

// distinct returns the values sorted and without duplicates.
func distinct[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}
