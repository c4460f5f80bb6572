package vram

import (
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// Device describes one type of device that a container can request: a whole GPU, a partition of one, or a share of one.
type Device struct {
	Vendor kaiwo.Vendor `json:"vendor"`
	// Model is a label value in lower case, such as mi300x.
	Model    string              `json:"model"`
	Kind     kaiwo.DeviceKind    `json:"kind"`
	Resource corev1.ResourceName `json:"resource"`
	// GiB is the memory that one device reports, rounded up. It is zero if unknown, and then serves no request for a size.
	GiB int64 `json:"gib"`
	// PerGPU is the number of such devices into which one whole GPU is split. It is 1 for a whole GPU.
	PerGPU int64 `json:"perGpu"`
	// Class is the DeviceClass of devices that are claimed through DRA. The Resource then names only their quota.
	Class string `json:"class,omitempty"`
	// Isolated is set if a process can use only one such device, as with MIG, so that the memory of several does not add up.
	Isolated bool `json:"isolated,omitempty"`
	// Unreserved is set on a share whose memory any other share may take.
	Unreserved bool `json:"unreserved,omitempty"`
}

// bytes returns the memory of one device, capped so that multiplying it by a count cannot overflow.
func (d Device) bytes() int64 {
	return min(d.GiB, maxGiB) * gib
}

// addsUp reports whether several such devices can together serve a request for a total amount of memory.
func (d Device) addsUp() bool {
	return !d.Isolated && d.Kind != kaiwo.Shared
}

// size returns the memory of one device as text, such as 192Gi, or "" if it is unknown.
func (d Device) size() string {
	if d.GiB == 0 {
		return ""
	}
	return formatSize(d.bytes())
}
