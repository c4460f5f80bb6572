package inspect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// nodeInfo is everything from which a vendor's read function works out a node's devices.
type nodeInfo struct {
	labels, annotations map[string]string
	capacity            corev1.ResourceList
	// offers are the node's GPU resources of that one vendor.
	offers []offer
	stated statedHardware
	// added are the models that the settings add to the built-in catalogues.
	added settings.Models
}

// offer is a GPU resource that a device plugin advertises on a node.
type offer struct {
	resource corev1.ResourceName
	capacity int64
	// usable is set if any of the capacity is allocatable.
	usable bool
}

// activeOffers returns the offers that are allocatable, or all of them if none is. This leaves out a resource name that
// the device plugin has stopped serving, which keeps its capacity for some minutes.
func (e nodeInfo) activeOffers() []offer {
	if usable := slices.DeleteFunc(slices.Clone(e.offers), func(o offer) bool { return !o.usable }); len(usable) > 0 {
		return usable
	}
	return e.offers
}

// statedHardware is what an admin says of a node's devices with the stated.gpu labels. It wins over the catalogue and
// over guesses. It never wins over a vendor's label, because only that follows a re-partition.
type statedHardware struct {
	model string
	gib   int64
	kind  kaiwo.DeviceKind
}

func readStatedHardware(labels map[string]string) (s statedHardware, err error) {
	s.model = strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(labels[keys.StatedModel]))
	if size := labels[keys.StatedVRAM]; size != "" {
		if s.gib, err = parseGiB(keys.StatedVRAM, size); err != nil {
			return s, err
		}
	}
	s.kind = kaiwo.DeviceKind(strings.ToLower(labels[keys.StatedKind]))
	if !slices.Contains([]kaiwo.DeviceKind{"", kaiwo.Whole, kaiwo.Partitioned, kaiwo.Shared}, s.kind) {
		return s, fmt.Errorf("the label %s is %q; use whole, partitioned or shared", keys.StatedKind, labels[keys.StatedKind])
	}
	return s, nil
}

// asStated returns the devices that the admin has stated, for a node of which the vendor's labels say nothing.
func (e nodeInfo) asStated(vendor kaiwo.Vendor) ([]Devices, error) {
	offers := e.activeOffers()
	if len(offers) > 1 {
		return nil, inconsistent("one type of device", offers, "start the vendor's labeller on it")
	}
	kind := cmp.Or(e.stated.kind, kaiwo.Whole)
	return []Devices{{Count: offers[0].capacity, Device: vram.Device{
		Vendor: vendor, Model: e.stated.model, Kind: kind, Resource: offers[0].resource, GiB: e.stated.gib,
		PerGPU: 1, Unreserved: kind == kaiwo.Shared,
	}}}, nil
}

// sizeLabel matches a size in GiB in a label. AMD's labeller writes G for GiB; the other spellings are set by hand and
// mean the same.
var sizeLabel = regexp.MustCompile(`^(?i)([1-9]\d{0,4})(g|gb|gi|gib)$`)

// parseGiB reads the value of a size label. The key is only for the error message.
func parseGiB(key, value string) (int64, error) {
	match := sizeLabel.FindStringSubmatch(value)
	if match == nil {
		return 0, fmt.Errorf("the label %s is %q, which is no size; set it in whole GiB, such as 192Gi", key, value)
	}
	return strconv.ParseInt(match[1], 10, 64)
}

// positive parses a count or a size in MiB. It returns 0 for anything else, including numbers of 2^20 and above.
func positive(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 20)
	if err != nil {
		return 0
	}
	return int64(n)
}

func divideUp(n, by int64) int64 { return (n + by - 1) / by }

func gibOf(mib int64) int64 { return divideUp(mib, 1024) }

// partsOf returns how many times part goes into whole, rounded to the nearest number. It returns 1 if either is unknown.
func partsOf(whole, part int64) int64 {
	if part == 0 {
		return 1
	}
	return max(1, (whole+part/2)/part)
}
