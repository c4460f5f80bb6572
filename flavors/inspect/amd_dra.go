package inspect

import (
	"cmp"
	"strconv"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const amdDriver = "gpu.amd.com"

// readAMDDRADevice describes one device that AMD's DRA driver publishes, and reports whether it is an integrated GPU that
// nothing names.
func readAMDDRADevice(p publishedDevice, e nodeInfo) (d vram.Device, integrated bool) {
	// Turn the attributes into the node labeller's labels, to look the model up in the same way. Older drivers put the
	// card's number where the device id should be, so the product name is the fallback.
	labels := amdLabels{amdPrefix + "product-name": p.text("productName")}
	if p.text("type") == "amdgpu" {
		labels[amdPrefix+"cu-count"] = strconv.FormatInt(p.capacity("computeUnits"), 10)
	}
	model := labels.identify(e.amdCards(), p.text("deviceID"))
	d = vram.Device{
		Vendor: kaiwo.AMD, Class: amdDriver, Model: cmp.Or(model.Name, e.stated.model), Kind: kaiwo.Whole,
		GiB: cmp.Or(p.gib(), e.stated.gib), PerGPU: 1,
	}
	if p.text("type") == "amdgpu-partition" {
		d.Kind, d.PerGPU = kaiwo.Partitioned, cmp.Or(model.Partitions[modeOf(p.text("partitionProfile"))], partsOf(model.VRAMGiB, d.GiB))
		if d.PerGPU > 1 && model.Name != mi300a {
			d.GiB = cmp.Or(d.GiB, divideUp(model.VRAMGiB, d.PerGPU))
		}
	} else {
		d.GiB = cmp.Or(d.GiB, model.VRAMGiB)
	}
	return d, d.Model == "" && isAMDIntegrated(plainID(p.text("deviceID")))
}
