package vram

import (
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// Device is a type of thing that a container can request.
type Device struct {
	Vendor kaiwo.Vendor `json:"vendor"`
	// Model is a label value in lower case, such as mi300x.
	Model    string              `json:"model"`
	Kind     kaiwo.DeviceKind    `json:"kind"`
	Resource corev1.ResourceName `json:"resource"`
	// GiB is the reported memory, rounded up.
	GiB int64 `json:"gib"`
	// PerGPU is how many such devices one whole GPU is split into; 1 for a whole one.
	PerGPU int64 `json:"perGpu"`
	// Class is the DeviceClass of devices that are claimed through DRA. The Resource then names only their quota.
	Class string `json:"class,omitempty"`
	// Isolated is set if a process can use only one, as with MIG, so that they do not add up.
	Isolated bool `json:"isolated,omitempty"`
	// Unreserved is set on a share whose memory any other share may take.
	Unreserved bool `json:"unreserved,omitempty"`
}

func (d Device) bytes() int64 {
	return min(d.GiB, maxGiB) * gib
}

func (d Device) addsUp() bool {
	return !d.Isolated && d.Kind != kaiwo.Shared
}

func (d Device) size() string {
	return formatSize(d.bytes())
}
