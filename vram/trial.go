package vram

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

const maxClaimed = resourcev1.AllocationResultsMaxSize

// trial is one pool, tried for one replica.
type trial struct {
	*Pool

	// suits is set if the devices are of the sort asked for.
	suits        bool
	count, waste int64
	defaults     Amounts
	// need is all that a replica requests here.
	need Amounts

	lost *Refusal
	// nearness orders trials that lost for the same reason; more is nearer to fitting.
	nearness int64
}

func (s solver) try(pool *Pool) *trial {
	t := &trial{Pool: pool}
	if s.Request.WantsGPUs() {
		if t.lost = s.matchDevice(t); t.lost != nil {
			return t
		}
	}
	t.suits = true
	if t.lost = pool.Barred; t.lost != nil {
		return t
	}
	if t.defaults, t.need = s.hostDefaults(t), s.Host; len(t.defaults) > 0 {
		t.need = Amounts{}
		maps.Copy(t.need, s.Host)
		for name, amount := range t.defaults {
			t.need[name] = Sum(t.need[name], amount)
		}
	}
	if t.lost = s.fitOneNode(t); t.Device.Class != "" && t.count > maxClaimed {
		t.lost = refusal(ClaimTooLarge, "A replica needs %s of %s, and Kubernetes gives one claim at most %d devices. Use more replicas, or larger devices.",
			counted(t.count, t.Device.Kind), t.Flavor, maxClaimed)
	}
	return t
}

// matchDevice works out the count and waste, if the pool's devices are of the sort asked for.
func (s solver) matchDevice(t *trial) *Refusal {
	request, device, size := s.Request, t.Device, t.Device.bytes()
	switch {
	case device.Vendor != s.vendor:
		return refusal(VendorNotFound, "made by %s, not %s", device.Vendor, s.vendor)
	case !request.acceptsModel(device.Model):
		return refusal(ModelNotFound, "model %s is not among those asked for", device.Model)
	case device.Kind != request.Kind:
		return refusal(KindNotFound, "has %s, not %s", devices(device.Kind), devices(request.Kind))
	}
	t.nearness = size
	if size < max(request.MinBytes, 1) {
		return refusal(DeviceTooSmall, "minVramPerGpu is %s; %s has %s of %s.", formatSize(request.MinBytes), t.Flavor, devices(device.Kind), device.size())
	}
	if !device.addsUp() && size < request.TotalBytes {
		return refusal(DeviceTooSmall, "totalVram is %s; %s has %s of %s, which do not add up, since a process can use only one.",
			formatSize(request.TotalBytes), t.Flavor, devices(device.Kind), device.size())
	}
	t.count = int64(request.Count)
	if t.count == 0 {
		t.count = int64(request.raise(int32(ceilDiv(request.TotalBytes, size))))
	}
	if t.count == 0 {
		most := int64(slices.Max(request.AllowedCounts))
		return refusal(DeviceTooSmall, "%s needs %s of %s on %s, but allowedCounts ends at %d, which hold %s.",
			formatSize(request.TotalBytes), counted(ceilDiv(request.TotalBytes, size), device.Kind), device.size(), t.Flavor, most, formatSize(most*size))
	}
	if t.count*size < request.TotalBytes {
		return refusal(DeviceTooSmall, "On %s, %d × %s is %s, less than totalVram %s. %s",
			t.Flavor, t.count, device.size(), formatSize(t.count*size), formatSize(request.TotalBytes), s.suggestCount(t))
	}
	if request.TotalBytes > 0 {
		t.waste = t.count*size - request.TotalBytes
	}
	return nil
}

func (s solver) suggestCount(t *trial) string {
	var most int64
	for _, group := range t.Nodes {
		most = max(most, s.largestAllowed(min(group.Devices, maxCount)))
	}
	if count := int64(s.Request.raise(int32(ceilDiv(s.Request.TotalBytes, t.Device.bytes())))); count > 0 && count <= most {
		return fmt.Sprintf("It takes count: %d.", count)
	}
	return fmt.Sprintf("At most %s fits a replica.", formatSize(most*t.Device.bytes()))
}

// fitOneNode checks that some node of the pool holds a replica.
func (s solver) fitOneNode(t *trial) *Refusal {
	if len(t.Nodes) == 0 {
		return refusal(NodesExcluded, "%s has no nodes.", t.Flavor)
	}
	largest := t.Nodes[0]
	for _, group := range t.Nodes {
		if t.perNode(group) > 0 {
			return nil
		}
		if group.Devices > largest.Devices {
			largest = group
		}
	}
	if most, kind := largest.Devices, t.Device.Kind; most < t.count {
		if s.Request.Count > 0 {
			t.nearness = most
			return refusal(TooFewDevices, "A replica of %s must fit one node; those of %s have %d. At most count: %d fits.", counted(t.count, kind), t.Flavor, most, most)
		}
		t.nearness = most * t.Device.bytes()
		return refusal(TooFewDevices, "%s needs %s of %s on one node; those of %s have %d. At most %s fits a replica.",
			formatSize(s.Request.TotalBytes), counted(t.count, kind), t.Device.size(), t.Flavor, most, formatSize(s.largestAllowed(most)*t.Device.bytes()))
	}
	name, _ := scarcest(maps.All(t.need), func(name corev1.ResourceName) int64 { return largest.Allocatable[name] })
	t.nearness = largest.Allocatable[name]
	return refusal(NodeTooSmall, "A replica needs %s %s; the nodes of %s have %s.",
		formatAmount(name, t.need[name]), name, t.Flavor, formatAmount(name, largest.Allocatable[name]))
}

func (s solver) largestAllowed(count int64) int64 {
	for count > 0 && int64(s.Request.raise(int32(count))) != count {
		count--
	}
	return count
}

// perNode is how many replicas an empty node of the group holds.
func (t *trial) perNode(group NodeGroup) int64 {
	_, replicas := scarcest(maps.All(t.need), func(name corev1.ResourceName) int64 { return group.Allocatable[name] })
	if t.count > 0 {
		return min(replicas, group.Devices/t.count)
	}
	return replicas
}

// scarcest finds the resource whose supply lasts for the fewest replicas.
func scarcest(need iter.Seq2[corev1.ResourceName, int64], supply func(corev1.ResourceName) int64) (scarce corev1.ResourceName, replicas int64) {
	replicas = math.MaxInt32
	for name, amount := range need {
		if amount == 0 {
			continue
		}
		if lasts := supply(name) / amount; lasts < replicas || lasts == replicas && name < scarce {
			scarce, replicas = name, lasts
		}
	}
	return scarce, replicas
}

// perWholeGPU is the default for a workload container, and the step to which it is rounded down.
var perWholeGPU = map[corev1.ResourceName]struct{ amount, step int64 }{
	corev1.ResourceCPU:    {4000, 10},
	corev1.ResourceMemory: {32 * gib, mib},
}

// hostDefaults gives a replica its fraction of perWholeGPU, but no more than 90%
// of its share of a node, so that no GPU is stranded for lack of CPU or memory.
func (s solver) hostDefaults(t *trial) Amounts {
	if len(s.Unstated) == 0 {
		return nil
	}
	defaults := Amounts{}
	gpus := float64(t.count) / float64(max(t.Device.PerGPU, 1))
	for _, name := range s.Unstated {
		rule := perWholeGPU[name]
		amount := gpus * float64(rule.amount)
		for _, group := range t.Nodes {
			amount = min(amount, float64(group.Allocatable[name])*9*gpus/(10*max(group.GPUs, 1)))
		}
		defaults[name] = max(int64(amount)/rule.step, 1) * rule.step
	}
	return defaults
}
