package dcm

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// predict returns the devices that a node will show, or nil if it cannot tell.
func (d *Driver) predict(node *corev1.Node, model settings.AMDModel, target infra.Target, namesByMode bool) []inspect.Devices {
	if target.SkippedGPUs > 0 {
		return nil
	}
	present, _ := d.inspector.Node(node) // A node that cannot be read leaves the sizes to the catalogue.
	var all []inspect.Devices
	for _, group := range target.Layout {
		device := vram.Device{Vendor: kaiwo.AMD, Model: model.Name, Kind: kaiwo.Whole, Resource: plainGPU, PerGPU: group.DevicesPerGPU}
		if device.GiB = sizeOf(group.DevicesPerGPU, model, present.Devices); device.GiB == 0 {
			return nil
		}
		if device.PerGPU > 1 {
			device.Kind = kaiwo.Partitioned
		}
		if namesByMode && len(model.Partitions) > 0 {
			device.Resource = modeResource(group)
		}
		all = append(all, inspect.Devices{Device: device, Count: group.GPUs * group.DevicesPerGPU})
	}
	slices.SortFunc(all, func(a, b inspect.Devices) int { return cmp.Compare(a.Resource, b.Resource) })
	return all
}

// sizeOf returns the GiB of each device when a GPU is split into perGPU of them, or 0 if that is unknown.
// It prefers the sizes of the node's present devices to the catalogue.
func sizeOf(perGPU int64, model settings.AMDModel, present []inspect.Devices) int64 {
	whole := model.VRAMGiB
	for _, devices := range present {
		switch devices.PerGPU {
		case perGPU:
			return devices.GiB
		case 1:
			whole = devices.GiB
		}
	}
	// An MI300A shares its memory with the CPUs, so its partitions get less than an even share.
	if model.Name == "mi300a" && perGPU > 1 {
		return 0
	}
	return (whole + perGPU - 1) / perGPU
}
