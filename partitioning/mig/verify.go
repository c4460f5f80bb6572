package mig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// These are the key endings of the labels that a MIG config decides, and of those that it and a sharing config decide together.
var (
	sliceLabelEndings = []string{".product", ".count"}
	allLabelEndings   = []string{".product", ".count", ".replicas", ".sharing-strategy"}
)

// Shortfall names the devices that the node should offer, unless it offers exactly those. If preflight could not
// count the GPUs, it expects what the node's new labels say.
func (d *migDriver) Shortfall(node *corev1.Node, target infra.Target) string {
	expected := target.NVIDIA.Resources
	if expected == nil {
		shape, err := d.inspector.Node(node)
		if err != nil {
			return "the devices that its labels describe"
		}
		expected = countsOf(shape)
	}
	offered := map[corev1.ResourceName]int64{}
	for name, quantity := range node.Status.Allocatable {
		if vendor, _ := inspect.VendorOf(name); vendor == kaiwo.NVIDIA && quantity.Sign() > 0 {
			offered[name] = quantity.Value()
		}
	}
	if maps.Equal(expected, offered) {
		return ""
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		words = append(words, fmt.Sprintf("%d %s", expected[name], name))
	}
	return strings.Join(words, " and ")
}

// Hint says what the MIG manager has done since its result, and where to look if a sharing config was not taken.
func (*migDriver) Hint(node *corev1.Node, target infra.Target) string {
	text := pauseHint(node)
	if state := node.Labels[stateLabel]; state == stateFailed || managerIsBusy(node) {
		text += " The MIG manager's state is " + state + "."
	}
	if target.NVIDIA != nil && target.NVIDIA.DevicePluginConfig != "" {
		text += " The device plugin's container config-manager logs whether it took " + target.NVIDIA.DevicePluginConfig + "."
	}
	return text
}

// pauseHint returns a sentence, after a space, if the MIG manager has left NVIDIA's other pods paused.
func pauseHint(node *corev1.Node) string {
	if len(pausedLabels(node)) == 0 {
		return ""
	}
	return " The MIG manager has left NVIDIA's pods paused, so the node has no GPUs until a config succeeds."
}

// Drift says how the node differs from the target. The labels that select a config count too, since a restart would apply them.
func (*migDriver) Drift(node *corev1.Node, target infra.Target) string {
	switch {
	case target.Profile != "" && (node.Labels[stateLabel] == stateFailed || managerIsBusy(node)):
		return "the MIG manager's state is " + node.Labels[stateLabel]
	case isRetry(node) && node.Labels[productLabel] == "":
		// Without this case, a cloud provider's labels could pass for a confirmation.
		return "GPU Feature Discovery has yet to label it"
	}
	return cmp.Or(selectorMismatch(node, target), labelMismatch(node, withoutLostGPUs(node, target), allLabelEndings))
}

// withoutLostGPUs lowers a target's counts to the node's, where up to half of the devices are missing. That is a fault of the hardware,
// which another change would not mend.
func withoutLostGPUs(node *corev1.Node, target infra.Target) infra.Target {
	target.NVIDIA = target.NVIDIA.DeepCopy()
	for key, text := range target.NVIDIA.Labels {
		want, _ := strconv.Atoi(text) // Anything but a number counts as zero.
		have, _ := strconv.Atoi(node.Labels[key])
		if strings.HasSuffix(key, ".count") && have < want && 2*have >= want {
			target.NVIDIA.Labels[key] = node.Labels[key]
		}
	}
	return target
}

// selectorMismatch says how the labels that select the MIG config and the sharing config differ from the target, or returns "".
func selectorMismatch(node *corev1.Node, target infra.Target) string {
	for _, label := range []struct{ key, want string }{{configLabel, target.Profile}, {sharingLabel, target.NVIDIA.DevicePluginConfig}} {
		if have := node.Labels[label.key]; label.want != "" && have != label.want {
			return fmt.Sprintf("its label %s is %s, not %s", label.key, cmp.Or(have, "not set"), label.want)
		}
	}
	return ""
}

// labelMismatch says how GPU Feature Discovery's labels with these key endings differ from the predicted ones.
// It returns "" if they match, or if the node has no such labels.
func labelMismatch(node *corev1.Node, target infra.Target, endings []string) string {
	if node.Labels[productLabel] == "" {
		return ""
	}
	for _, ending := range endings {
		for _, key := range slices.Sorted(maps.Keys(target.NVIDIA.Labels)) {
			have, want := strings.TrimSuffix(node.Labels[key], "-SHARED"), target.NVIDIA.Labels[key]
			// Old releases write neither the replicas of an unshared device nor the sharing strategy.
			optional := ending == ".sharing-strategy" || ending == ".replicas" && want == "1"
			if strings.HasSuffix(key, ending) && have != want && (have != "" || !optional) {
				return fmt.Sprintf("its label %s is %s, not %s", key, cmp.Or(have, "not set"), want)
			}
		}
	}
	return ""
}

// hasDevices says whether the node has the target's devices, healthy or not. It is false while a failed change is still to be mended.
func (d *migDriver) hasDevices(node *corev1.Node, target infra.Target) bool {
	shape, err := d.inspector.Node(node)
	return err == nil && !isRetry(node) && len(pausedLabels(node)) == 0 &&
		maps.Equal(countsOf(shape), target.NVIDIA.Resources) && labelMismatch(node, target, allLabelEndings) == ""
}

func countsOf(shape inspect.Shape) map[corev1.ResourceName]int64 {
	counts := map[corev1.ResourceName]int64{}
	for _, devices := range shape.Devices {
		counts[devices.Resource] = devices.Count
	}
	return counts
}
