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

const plainGPU corev1.ResourceName = "amd.com/gpu"

func ownName(group infra.GPUGroup) corev1.ResourceName {
	return corev1.ResourceName("amd.com/" + spelling(group))
}

func total(layout []infra.GPUGroup) int64 {
	var devices int64
	for _, group := range layout {
		devices += group.GPUs * group.DevicesPerGPU
	}
	return devices
}

// enough allows for the 64th device, whose DRM slot the BMC's display often takes.
func enough(actual, implied int64) bool {
	return actual == implied || implied == 64 && actual == 63
}

// Shortfall accepts either of the device plugin's naming strategies.
func (*Driver) Shortfall(node *corev1.Node, target infra.Target) string {
	offered := func(name corev1.ResourceName) int64 { return node.Status.Allocatable.Name(name, "").Value() }
	var expected []string
	for _, group := range target.Layout {
		implied, actual := group.GPUs*group.DevicesPerGPU, offered(ownName(group))
		if len(target.Layout) == 1 {
			actual += offered(plainGPU)
		}
		// Skipped GPUs may be in the same mode.
		if !enough(actual, implied) && (target.SkippedGPUs == 0 || actual < implied) {
			expected = append(expected, fmt.Sprintf("%d devices in %s", implied, group.Mode))
		}
	}
	return strings.Join(expected, " and ")
}

// Hint knows the two miscounts that are common in the field.
func (*Driver) Hint(node *corev1.Node, target infra.Target) string {
	group, text := target.Layout[0], ""
	switch count := node.Status.Allocatable.Name(plainGPU, "").Value() + node.Status.Allocatable.Name(ownName(group), "").Value(); {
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

// Drift also counts DCM's own labels, since it applies what they say at its next start.
func (d *Driver) Drift(node *corev1.Node, target infra.Target) string {
	switch named := node.Labels[profileLabel]; {
	case named != "" && node.Labels[stateLabel] == stateFailure:
		return "DCM reports a failure"
	case named != "" && target.Profile != "" && named != target.Profile:
		return fmt.Sprintf("its label %s is %s, not %s", profileLabel, named, target.Profile)
	}
	return d.contradiction(node, target)
}

// contradiction says how the node's hardware differs from a layout. One that cannot be read contradicts nothing.
func (d *Driver) contradiction(node *corev1.Node, target infra.Target) string {
	shape, err := d.inspector.Node(node)
	if err != nil {
		return ""
	}
	for _, group := range target.Layout {
		if !slices.ContainsFunc(shape.Devices, func(have inspect.Devices) bool {
			return have.PerGPU == group.DevicesPerGPU && have.Count >= group.GPUs*group.DevicesPerGPU && (have.Resource == plainGPU || have.Resource == ownName(group))
		}) {
			return fmt.Sprintf("it shows %s, not %s", describeShape(shape), describe(target.Layout))
		}
	}
	if labelled := inspect.AMDLayout(node); labelled != "" && labelled != spelling(target.Layout[0]) {
		return fmt.Sprintf("its labels say %s, not %s", labelled, describe(target.Layout))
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

// applied wants proof of the memory mode too, which the default labels do not show.
func (d *Driver) applied(node *corev1.Node, parsed config, target infra.Target) bool {
	shape, err := d.inspector.Node(node)
	if err != nil || d.contradiction(node, target) != "" {
		return false
	}
	if node.Labels[profileLabel] != "" {
		labelled, known := d.labelledTarget(node, parsed)
		state := node.Labels[stateLabel]
		// Without a state, DCM's write of it was lost.
		return known && slices.Equal(labelled.Layout, target.Layout) && (state == stateSuccess || state == "")
	}
	whole := len(target.Layout) == 1 && target.Layout[0].DevicesPerGPU == 1
	return whole || inspect.AMDLayout(node) != "" || shape.Devices[0].Resource != plainGPU
}

// present wants proof of the memory mode too, as applied does.
func (d *Driver) present(node *corev1.Node, parsed config) *infra.ProfileSpec {
	if labelled, known := d.labelledTarget(node, parsed); known && d.applied(node, parsed, labelled) {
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

// layoutSpelling has the modes that a profile may describe.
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

// unsettled says why another run of DCM might change a node's hardware.
func (d *Driver) unsettled(node *corev1.Node, parsed config) string {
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
		return d.contradiction(node, labelled)
	}
	return ""
}
