package inspect

import (
	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// FromAPI converts the devices of a layout, as a PartitioningPolicy's status stores them, to this package's type.
func FromAPI(stored []infra.Devices) []Devices {
	devices := make([]Devices, len(stored))
	for i, d := range stored {
		devices[i] = Devices{Count: d.Count, Device: vram.Device{
			Vendor: d.Vendor, Model: d.Model, Kind: d.Kind, Resource: d.Resource, GiB: d.VRAMGiB,
			PerGPU: d.PerGPU, Isolated: d.Isolated, Unreserved: d.Unreserved,
		}}
	}
	return devices
}

// ToAPI converts devices to the form in which a PartitioningPolicy's status stores them.
func ToAPI(devices []Devices) []infra.Devices {
	stored := make([]infra.Devices, len(devices))
	for i, d := range devices {
		stored[i] = infra.Devices{
			Vendor: d.Vendor, Model: d.Model, Kind: d.Kind, Resource: d.Resource, Count: d.Count,
			VRAMGiB: d.GiB, PerGPU: d.PerGPU, Isolated: d.Isolated, Unreserved: d.Unreserved,
		}
	}
	return stored
}
