package flavors

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota"
)

// A flavor's name is also a label value, which has at most 63 characters. These limits leave space for a number at the end.
const (
	maxDevicesName = 40
	maxBaseName    = 57
)

// baseName returns the name for a flavor of this shape, such as mi300x-8x192gi-128c-1536gi or cpu-64c-256gi.
// It ends in the values of any labels that part flavors, such as -spot.
func baseName(shape inspect.Shape) string {
	parts := []string{
		devicesName(shape),
		fmt.Sprintf("%.0fc-%.0fgi", shape.CPU.AsApproximateFloat64(), shape.Memory.AsApproximateFloat64()/(1<<30)),
	}
	for label := range strings.SplitSeq(shape.Labels, ",") {
		if _, value, found := strings.Cut(label, "="); found {
			parts = append(parts, value)
		}
	}
	name := strings.NewReplacer("+", "", "_", "-", ".", "-").Replace(strings.Join(parts, "-"))
	return shortened(strings.ToLower(name), maxBaseName)
}

// devicesName returns the start of a flavor's name, which describes its devices: mi300x-8x192gi, gb10-1x if their size is
// unknown, or cpu if there are none.
func devicesName(shape inspect.Shape) string {
	if len(shape.Devices) == 0 {
		return "cpu"
	}
	parts := []string{shape.Devices[0].Model}
	if isDRA(shape) {
		parts[0] = quota.DRAPrefix + parts[0]
	}
	if slices.ContainsFunc(shape.Devices, func(d inspect.Devices) bool { return d.Kind == kaiwo.Shared }) {
		parts = append(parts, string(kaiwo.Shared))
	}
	for _, d := range shape.Devices {
		if d.GiB == 0 {
			parts = append(parts, fmt.Sprintf("%dx", d.Count))
		} else {
			parts = append(parts, fmt.Sprintf("%dx%dgi", d.Count, d.GiB))
		}
	}
	return shortened(strings.Join(parts, "-"), maxDevicesName)
}

// shortened cuts a name to the limit, and removes any hyphen that this leaves at its end.
func shortened(name string, limit int) string {
	return strings.TrimRight(name[:min(len(name), limit)], "-")
}

// couldName reports whether Kaiwo could have given this name to a flavor with the shape's devices.
func couldName(name string, shape inspect.Shape) bool {
	return strings.HasPrefix(name, devicesName(shape)+"-") && len(validation.IsDNS1123Label(name)) == 0
}

// freeName returns the first of base, base-2, base-3 and so on that is not taken.
func freeName(base string, taken func(string) bool) string {
	name := base
	for n := 2; taken(name); n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	return name
}
