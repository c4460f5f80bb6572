package inspect

import (
	"strings"

	"k8s.io/utils/ptr"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// maxSharesPerDevice bounds the claims on one DRA device that are counted as shares. More than that is as good as no limit.
const maxSharesPerDevice = 1024

// asClaimed returns what Kaiwo's claims get of a published device, and how many of them it serves at once. Those claims ask for no
// capacity, so of a device that allows several allocations each takes the defaults, or all of a capacity that has no default.
func (p publishedDevice) asClaimed(device vram.Device) (Devices, error) {
	if !ptr.Deref(p.AllowMultipleAllocations, false) {
		return Devices{device, 1}, nil
	}
	shares, reservedGiB := int64(maxSharesPerDevice+1), int64(0)
	for name, capacity := range p.Capacity {
		all := vram.AmountOf("", capacity.Value)
		each := all
		if policy := capacity.RequestPolicy; policy != nil && policy.Default != nil {
			each = vram.AmountOf("", *policy.Default)
		}
		if each > 0 {
			shares = min(shares, max(all/each, 1))
		}
		if strings.TrimPrefix(string(name), p.driver+"/") == "memory" {
			reservedGiB = divideUp(each, 1<<30)
		}
	}
	switch {
	case shares > maxSharesPerDevice:
		return Devices{}, unusable("the DRA driver %s lets any number of claims share each of the node's GPUs, so they cannot be counted; "+
			"give it a number of shares, or leave the node out with the setting excludeNodes", p.driver)
	case shares > 1:
		device.Kind, device.PerGPU, device.Isolated, device.Unreserved = kaiwo.Shared, device.PerGPU*shares, false, reservedGiB == 0
		if reservedGiB > 0 {
			device.GiB = reservedGiB
		}
	}
	return Devices{device, shares}, nil
}
