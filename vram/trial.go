package vram

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

// maxDevicesPerClaim is the most devices that Kubernetes allocates to one DRA ResourceClaim.
const maxDevicesPerClaim = resourcev1.AllocationResultsMaxSize

// trial is the result of checking whether one pool (one type of device in one flavor) can run one replica of the demand.
type trial struct {
	*Pool

	// matches is set if the pool's devices are of the vendor, model, kind and size that were asked for.
	matches bool
	// count is how many devices a replica takes here, and waste is the bytes by which they exceed the requested total.
	count, waste int64
	// defaults holds the CPU and memory that a replica gets here for what the user left out.
	defaults Amounts
	// need is everything that a replica requests here beside its devices, including the defaults.
	need Amounts

	// lost says why the pool cannot run the demand. It is nil if the pool can.
	lost *Refusal
	// closeness orders trials that lost for the same reason. A higher value is closer to fitting.
	closeness int64
}

// try checks a pool against one replica: first its devices, then whether the pod may use its nodes, then whether one
// node is large enough.
func (s solver) try(pool *Pool) *trial {
	t := &trial{Pool: pool}
	if s.Request.WantsGPUs() {
		if t.lost = s.matchDevice(t); t.lost != nil {
			return t
		}
	}
	t.matches = true
	if t.lost = pool.Barred; t.lost != nil {
		return t
	}
	t.defaults, t.need = s.hostDefaults(t), s.Host
	if len(t.defaults) > 0 {
		t.need = Amounts{}
		maps.Copy(t.need, s.Host)
		for name, amount := range t.defaults {
			t.need[name] = Sum(t.need[name], amount)
		}
	}
	t.lost = s.fitOneNode(t)
	if t.Device.Class != "" && t.count > maxDevicesPerClaim {
		t.lost = refusal(ClaimTooLarge,
			"A replica needs %s of %s, and Kubernetes gives one claim at most %d devices. Use more replicas, or larger devices.",
			countDevices(t.count, t.Device.Kind), t.Flavor, maxDevicesPerClaim)
	}
	return t
}

// matchDevice checks that the pool's devices can serve the request, and sets the trial's count and waste. It returns a
// refusal if they cannot.
func (s solver) matchDevice(t *trial) *Refusal {
	request, device, size := s.Request, t.Device, t.Device.bytes()
	if lost := s.matchVendor(device.Vendor); lost != nil {
		return lost
	}
	switch {
	case !request.accepts(device):
		return refusal(ModelNotFound, "model %s is not among those asked for", device.Model)
	case !request.TakesKind(device.Kind):
		return refusal(KindNotFound, "has %s, not %s", devices(device.Kind), devices(request.Kind))
	}
	t.closeness = size
	if size == 0 && request.TotalBytes+request.MinBytes > 0 {
		return refusal(DeviceTooSmall,
			"The size of the %s of %s is unknown. Ask for a count alone, or have an admin set the node label %s.",
			devices(device.Kind), t.Flavor, keys.StatedVRAM)
	}
	if size < request.MinBytes {
		return refusal(DeviceTooSmall, "minVramPerGpu is %s; %s has %s of %s.",
			formatSize(request.MinBytes), t.Flavor, devices(device.Kind), device.size())
	}
	if request.standsIn(device) {
		if lost := s.matchOnePartition(t); lost != nil {
			return lost
		}
	}
	if !device.addsUp() && size < request.TotalBytes {
		return refusal(DeviceTooSmall, "totalVram is %s; %s has %s of %s, which do not add up, since a process can use only one.",
			formatSize(request.TotalBytes), t.Flavor, devices(device.Kind), device.size())
	}
	t.count = int64(request.Count)
	if t.count == 0 {
		t.count = int64(request.allowedCountFrom(int32(ceilDiv(request.TotalBytes, size))))
	}
	if t.count == 0 {
		most := int64(slices.Max(request.AllowedCounts))
		return refusal(DeviceTooSmall, "%s needs %s of %s on %s, but allowedCounts ends at %d, which hold %s.",
			formatSize(request.TotalBytes), countDevices(ceilDiv(request.TotalBytes, size), device.Kind),
			device.size(), t.Flavor, most, formatSize(most*size))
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

// suggestCount advises a user whose count is too low for their totalVram. It names the count that would do, or else the
// most memory that one node offers.
func (s solver) suggestCount(t *trial) string {
	var most int64
	for _, group := range t.Nodes {
		most = max(most, s.largestAllowed(min(group.Devices, maxCount)))
	}
	if count := int64(s.Request.allowedCountFrom(int32(ceilDiv(s.Request.TotalBytes, t.Device.bytes())))); count > 0 && count <= most {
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
	most, kind := largest.Devices, t.Device.Kind
	if most < t.count {
		if s.Request.Count > 0 {
			t.closeness = most
			return refusal(TooFewDevices, "A replica of %s must fit one node; those of %s have %d. At most count: %d fits.",
				countDevices(t.count, kind), t.Flavor, most, most)
		}
		t.closeness = most * t.Device.bytes()
		return refusal(TooFewDevices, "%s needs %s of %s on one node; those of %s have %d. At most %s fits a replica.",
			formatSize(s.Request.TotalBytes), countDevices(t.count, kind), t.Device.size(), t.Flavor, most,
			formatSize(s.largestAllowed(most)*t.Device.bytes()))
	}
	name, _ := scarcest(maps.All(t.need), largest.mostLeft)
	t.closeness = largest.mostLeft(name)
	have := formatAmount(name, largest.Allocatable[name])
	if t.closeness < largest.Allocatable[name] {
		have += ", of which DaemonSets and static pods leave " + formatAmount(name, t.closeness)
	}
	return refusal(NodeTooSmall, "A replica needs %s %s; the nodes of %s have %s.", formatAmount(name, t.need[name]), name, t.Flavor, have)
}

// largestAllowed returns the largest count that the request allows and that is at most count, or 0 if there is none.
func (s solver) largestAllowed(count int64) int64 {
	for count > 0 && int64(s.Request.allowedCountFrom(int32(count))) != count {
		count--
	}
	return count
}

// perNode is how many replicas a node of the group holds beside its DaemonSets.
func (t *trial) perNode(group NodeGroup) int64 {
	_, replicas := scarcest(maps.All(t.need), group.mostLeft)
	if t.count > 0 {
		return min(replicas, group.Devices/t.count)
	}
	return replicas
}

// scarcest returns the resource whose supply is enough for the fewest replicas, and that number of replicas. need
// yields what one replica takes.
func scarcest(
	need iter.Seq2[corev1.ResourceName, int64], supply func(corev1.ResourceName) int64,
) (scarce corev1.ResourceName, replicas int64) {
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
