package dcm

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// plainGPU is the resource name of all devices under the device plugin's default naming strategy.
const plainGPU corev1.ResourceName = "amd.com/gpu"

// modeResource is the resource name of a group's devices under the mixed naming strategy, such as amd.com/cpx_nps4.
func modeResource(group infra.GPUGroup) corev1.ResourceName {
	return corev1.ResourceName("amd.com/" + labelSpelling(group))
}

func deviceCount(layout []infra.GPUGroup) int64 {
	var devices int64
	for _, group := range layout {
		devices += group.GPUs * group.DevicesPerGPU
	}
	return devices
}

// countMatches says whether a node offers as many devices as its layout implies.
// It accepts 63 for 64, because the BMC's display often takes the DRM slot of the last device.
func countMatches(actual, implied int64) bool {
	return actual == implied || implied == 64 && actual == 63
}

// Shortfall names the devices that the node should offer and does not, under either of the device plugin's naming strategies.
func (*Driver) Shortfall(node *corev1.Node, target infra.Target) string {
	offered := func(name corev1.ResourceName) int64 { return node.Status.Allocatable.Name(name, "").Value() }
	var expected []string
	for _, group := range target.Layout {
		implied, actual := group.GPUs*group.DevicesPerGPU, offered(modeResource(group))
		if len(target.Layout) == 1 {
			actual += offered(plainGPU)
		}
		// There may be more devices than implied, if GPUs that the profile skips are in the same mode.
		if !countMatches(actual, implied) && (target.SkippedGPUs == 0 || actual < implied) {
			expected = append(expected, fmt.Sprintf("%d devices in %s", implied, group.Mode))
		}
	}
	return strings.Join(expected, " and ")
}

// Hint explains the two wrong device counts that users often report, and names the driver's version.
func (*Driver) Hint(node *corev1.Node, target infra.Target) string {
	group, text := target.Layout[0], ""
	switch count := node.Status.Allocatable.Name(plainGPU, "").Value() + node.Status.Allocatable.Name(modeResource(group), "").Value(); {
	case count == 63:
		text = " The BMC's display often takes the 64th device; expect 63, or leave expectedResources out."
	case group.DevicesPerGPU > 1 && count == group.GPUs:
		text = " The device plugin sees whole GPUs, as those before 1.31.0.9 can."
	}
	if version := node.Labels["amd.com/gpu.driver-version"]; version != "" {
		text += " The driver is " + version + "."
	}
	return text
}

// Drift says how the node differs from the target. DCM's own labels count too, since it applies what they say when it next starts.
func (d *Driver) Drift(node *corev1.Node, target infra.Target) string {
	switch named := node.Labels[profileLabel]; {
	case named != "" && node.Labels[stateLabel] == stateFailure:
		return "DCM reports a failure"
	case named != "" && target.Profile != "" && named != target.Profile:
		return fmt.Sprintf("its label %s is %s, not %s", profileLabel, named, target.Profile)
	}
	return d.layoutMismatch(node, d.withoutLostGPUs(node, target))
}

// withoutLostGPUs cuts a layout of one mode down to the GPUs that the node still has. A lost GPU is a fault of the hardware, which
// another change would not mend.
func (d *Driver) withoutLostGPUs(node *corev1.Node, target infra.Target) infra.Target {
	if _, gpus, err := d.inspector.AMDGPUs(node); err == nil && len(target.Layout) == 1 && gpus > 0 {
		target.Layout = slices.Clone(target.Layout)
		target.Layout[0].GPUs = min(target.Layout[0].GPUs, gpus)
	}
	return target
}

// layoutMismatch says how the node's hardware differs from a layout. It returns "" if they match, or if the node cannot be read.
func (d *Driver) layoutMismatch(node *corev1.Node, target infra.Target) string {
	shape, err := d.inspector.Node(node)
	if err != nil {
		return ""
	}
	for _, group := range target.Layout {
		if !slices.ContainsFunc(shape.Devices, func(have inspect.Devices) bool {
			named := have.Resource == plainGPU || have.Resource == modeResource(group)
			return named && have.PerGPU == group.DevicesPerGPU && have.Count >= group.GPUs*group.DevicesPerGPU
		}) {
			return fmt.Sprintf("it shows %s, not %s", describeShape(shape), describeLayout(target.Layout))
		}
	}
	if labelled := inspect.AMDLayout(node); labelled != "" && labelled != labelSpelling(target.Layout[0]) {
		return fmt.Sprintf("its labels say %s, not %s", labelled, describeLayout(target.Layout))
	}
	return ""
}

func describeShape(shape inspect.Shape) string {
	parts := make([]string, len(shape.Devices))
	for i, devices := range shape.Devices {
		parts[i] = fmt.Sprintf("%d %s of %dGi", devices.Count, devices.Resource, devices.GiB)
	}
	return strings.Join(parts, " and ")
}

// hasLayout says whether the node is known to have the target's layout.
// That takes proof of the memory mode too, which AMD's labeller does not show by default.
func (d *Driver) hasLayout(node *corev1.Node, parsed config, target infra.Target) bool {
	shape, err := d.inspector.Node(node)
	if err != nil || d.layoutMismatch(node, target) != "" {
		return false
	}
	if node.Labels[profileLabel] != "" {
		labelled, known := d.labelledTarget(node, parsed)
		state := node.Labels[stateLabel]
		// A missing state means that DCM lost its write of that label.
		return known && slices.Equal(labelled.Layout, target.Layout) && (state == stateSuccess || state == "")
	}
	whole := len(target.Layout) == 1 && target.Layout[0].DevicesPerGPU == 1
	return whole || inspect.AMDLayout(node) != "" || shape.Devices[0].Resource != plainGPU
}

// presentProfile returns a profile that would give the node the layout that it has now, or nil if either mode is unknown.
func (d *Driver) presentProfile(node *corev1.Node, parsed config) *infra.ProfileSpec {
	if labelled, known := d.labelledTarget(node, parsed); known && d.hasLayout(node, parsed, labelled) {
		return &infra.ProfileSpec{DCMProfileName: infra.ConfigName(node.Labels[profileLabel])}
	}
	shape, err := d.inspector.Node(node)
	if err != nil || len(shape.Devices) != 1 {
		return nil
	}
	if shape.Devices[0].PerGPU == 1 {
		return &infra.ProfileSpec{AMD: &infra.AMDLayout{Compute: "SPX", Memory: "NPS1"}}
	}
	spelt := cmp.Or(inspect.AMDLayout(node), strings.TrimPrefix(string(shape.Devices[0].Resource), "amd.com/"))
	if modes := layoutSpelling.FindStringSubmatch(strings.ToUpper(spelt)); modes != nil {
		return &infra.ProfileSpec{AMD: &infra.AMDLayout{Compute: modes[1], Memory: modes[2]}}
	}
	return nil
}

// layoutSpelling matches a partitioned layout as labels spell it, in upper case, and captures its compute and memory modes.
var layoutSpelling = regexp.MustCompile(`^([DQC]PX)_(NPS[1248])$`)

// labelledTarget is the layout that DCM would give the node if it ran now.
func (d *Driver) labelledTarget(node *corev1.Node, parsed config) (target infra.Target, known bool) {
	named := parsed.Profiles[node.Labels[profileLabel]]
	model, gpus, err := d.inspector.AMDGPUs(node)
	if named == nil || err != nil {
		return target, false
	}
	target.Layout, target.SkippedGPUs, err = layoutOf(*named, model, gpus)
	return target, err == nil
}

// riskOfRerun says why another run of DCM might change a node's hardware, or returns "" if it would not.
func (d *Driver) riskOfRerun(node *corev1.Node, parsed config) string {
	state := node.Labels[stateLabel]
	switch {
	case node.Labels[profileLabel] == "":
		return ""
	case state == stateFailure || state == stateInProgress:
		return "its state is " + state
	case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key }):
		return "it is at work"
	}
	if _, err := d.inspector.Node(node); err != nil {
		return "the layout cannot be read"
	}
	if labelled, known := d.labelledTarget(node, parsed); known {
		return d.layoutMismatch(node, labelled)
	}
	return ""
}
