package vram

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// With allowPartitions a replica gets whole GPUs or exactly one partition. It never gets several partitions, because a program that was
// written for one GPU would use only the first.

// checkAllowPartitions refuses allowPartitions where no partition could ever stand in.
func (r *Request) checkAllowPartitions(spec kaiwo.GPUResources, path *field.Path) field.ErrorList {
	var problem string
	switch {
	case !spec.AllowPartitions:
		return nil
	case spec.Partitioned:
		problem = "cannot stand beside partitioned, which takes only partitions; keep one of the two"
	case spec.Shared:
		problem = "cannot stand beside shared, which takes only shares; keep one of the two"
	case spec.Count != nil && *spec.Count > 1:
		problem = "takes at most one partition, so it cannot stand beside a count above 1; for several partitions set partitioned: true"
	case r.allowedCountFrom(1) != 1:
		problem = "takes at most one partition, so allowedCounts must allow 1"
	default:
		return nil
	}
	return field.ErrorList{field.Forbidden(path, problem)}
}

// TakesKind says whether devices of a kind can serve the request at all.
func (r Request) TakesKind(kind kaiwo.DeviceKind) bool {
	return kind == r.Kind || r.AllowPartitions && kind == kaiwo.Partitioned
}

// ServedByOne says whether a single such device would serve a replica. It leaves the vendor to the caller, since most requests name none.
func (r Request) ServedByOne(device Device) bool {
	return r.TakesKind(device.Kind) && r.accepts(device) && device.bytes() >= max(r.TotalBytes, r.MinBytes) &&
		r.Count <= 1 && r.allowedCountFrom(1) == 1
}

// standsIn says whether the device is a partition that the request takes in place of whole GPUs.
func (r Request) standsIn(device Device) bool {
	return r.AllowPartitions && device.Kind == kaiwo.Partitioned
}

// matchOnePartition returns a refusal unless one of the pool's partitions is all that a replica needs.
func (s solver) matchOnePartition(t *trial) *Refusal {
	if t.Device.bytes() >= s.Request.TotalBytes && s.Request.Count <= 1 {
		return nil
	}
	var fix string
	if t.Device.addsUp() {
		fix = " To add several up, set partitioned: true in its place."
	}
	return refusal(DeviceTooSmall, "totalVram is %s; %s has partitions of %s, and allowPartitions takes only one.%s",
		formatSize(s.Request.TotalBytes), t.Flavor, t.Device.size(), fix)
}

// partitionFirst puts a partition before an equally good whole GPU, which other work may need.
func partitionFirst(a, b kaiwo.DeviceKind) int {
	isWhole := func(kind kaiwo.DeviceKind) int {
		if kind == kaiwo.Whole {
			return 1
		}
		return 0
	}
	return cmp.Compare(isWhole(a), isWhole(b))
}

// hint names the partitions with which a request for whole GPUs would waste the least, if allowPartitions would lower its waste.
func (s solver) hint(winner *option, trials []*trial) string {
	if r := s.Request; r.Kind != kaiwo.Whole || r.AllowPartitions || r.TotalBytes == 0 {
		return ""
	}
	s.Request.AllowPartitions = true
	var partitions []*trial
	for _, t := range trials {
		if t.Device.Kind == kaiwo.Partitioned && s.Request.ServedByOne(t.Device) {
			partitions = append(partitions, s.try(t.Pool))
		}
	}
	best := winner.trials[0]
	for _, o := range s.options(partitions) {
		if o.trials[0].waste < best.waste {
			best = o.trials[0]
		}
	}
	if best == winner.trials[0] {
		return ""
	}
	return fmt.Sprintf("It would waste less with allowPartitions: true, since one partition of %s on %s holds it.",
		best.Device.size(), best.Flavor)
}
