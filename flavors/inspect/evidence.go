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

// evidence is what a vendor reads a node from.
type evidence struct {
	labels map[string]string
	offers []offer
	stated statement
	added  settings.Models
}

// offer is a GPU resource with its capacity.
type offer struct {
	resource corev1.ResourceName
	capacity int64
	usable   bool
}

// current leaves out names that the plugin has given up, which keep their capacity for some minutes.
func (e evidence) current() []offer {
	if usable := slices.DeleteFunc(slices.Clone(e.offers), func(o offer) bool { return !o.usable }); len(usable) > 0 {
		return usable
	}
	return e.offers
}

// statement is what an admin says of a node's devices. It wins over the catalogue
// and over guesses, and never over a vendor's label, which follows a re-partition.
type statement struct {
	model string
	gib   int64
	kind  kaiwo.DeviceKind
}

func statementOn(labels map[string]string) (s statement, err error) {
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

// asStated reads a node of which the vendor's labels say nothing.
func (e evidence) asStated(vendor kaiwo.Vendor) ([]Devices, error) {
	offers := e.current()
	if len(offers) > 1 {
		return nil, inconsistent("one type of device", offers, "start the vendor's labeller on it")
	}
	kind := cmp.Or(e.stated.kind, kaiwo.Whole)
	return []Devices{{Count: offers[0].capacity, Device: vram.Device{
		Vendor: vendor, Model: e.stated.model, Kind: kind, Resource: offers[0].resource, GiB: e.stated.gib, PerGPU: 1, Unreserved: kind == kaiwo.Shared,
	}}}, nil
}

// AMD's G is a GiB. The other spellings are set by hand and mean the same.
var sizeLabel = regexp.MustCompile(`^(?i)([1-9]\d{0,4})(g|gb|gi|gib)$`)

func parseGiB(key, value string) (int64, error) {
	match := sizeLabel.FindStringSubmatch(value)
	if match == nil {
		return 0, fmt.Errorf("the label %s is %q, which is no size; set it in whole GiB, such as 192Gi", key, value)
	}
	return strconv.ParseInt(match[1], 10, 64)
}

// positive reads a count or a size in MiB, and anything else as 0.
func positive(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 20)
	if err != nil {
		return 0
	}
	return int64(n)
}

func divideUp(n, by int64) int64 { return (n + by - 1) / by }

func gibOf(mib int64) int64 { return divideUp(mib, 1024) }

// partsOf is how many parts of one size make a whole of another, or 1 if either is unknown.
func partsOf(whole, part int64) int64 {
	if part == 0 {
		return 1
	}
	return max(1, (whole+part/2)/part)
}
