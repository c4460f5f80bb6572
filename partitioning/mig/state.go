package mig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// These end the keys of the labels that a config decides.
var (
	sliceFacts = []string{".product", ".count"}
	allFacts   = []string{".product", ".count", ".replicas", ".sharing-strategy"}
)

// Shortfall also counts devices that should be gone. Where preflight could not count the GPUs, the new labels do.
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

// Hint tells what the manager has done since its result, and where a sharing config goes astray.
func (*migDriver) Hint(node *corev1.Node, target infra.Target) string {
	text := pauseHint(node)
	if state := node.Labels[stateLabel]; state == stateFailed || atWork(node) {
		text += " The MIG manager's state is " + state + "."
	}
	if target.NVIDIA != nil && target.NVIDIA.DevicePluginConfig != "" {
		text += " The device plugin's container config-manager logs whether it took " + target.NVIDIA.DevicePluginConfig + "."
	}
	return text
}

func pauseHint(node *corev1.Node) string {
	if len(pausedLabels(node)) == 0 {
		return ""
	}
	return " The MIG manager has left NVIDIA's pods paused, so the node has no GPUs until a config succeeds."
}

// Drift also counts the labels that select a config, since the agents apply what they say at their next start.
func (*migDriver) Drift(node *corev1.Node, target infra.Target) string {
	switch {
	case target.Profile != "" && (node.Labels[stateLabel] == stateFailed || atWork(node)):
		return "the MIG manager's state is " + node.Labels[stateLabel]
	case retrying(node) && node.Labels[productLabel] == "":
		// A cloud's labels may make the node readable before that.
		return "GPU Feature Discovery has yet to label it"
	}
	return cmp.Or(relabelled(node, target), contradiction(node, target, allFacts))
}

func relabelled(node *corev1.Node, target infra.Target) string {
	for _, label := range []struct{ key, want string }{{configLabel, target.Profile}, {sharingLabel, target.NVIDIA.DevicePluginConfig}} {
		if have := node.Labels[label.key]; label.want != "" && have != label.want {
			return fmt.Sprintf("its label %s is %s, not %s", label.key, cmp.Or(have, "not set"), label.want)
		}
	}
	return ""
}

// contradiction compares the labels whose keys have one of the endings. A node without any contradicts nothing.
func contradiction(node *corev1.Node, target infra.Target, endings []string) string {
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

// shows says whether the node has the target's devices, healthy or not, with no failed run of ours behind it.
func (d *migDriver) shows(node *corev1.Node, target infra.Target) bool {
	shape, err := d.inspector.Node(node)
	return err == nil && !retrying(node) && len(pausedLabels(node)) == 0 &&
		maps.Equal(countsOf(shape), target.NVIDIA.Resources) && contradiction(node, target, allFacts) == ""
}

func countsOf(shape inspect.Shape) map[corev1.ResourceName]int64 {
	counts := map[corev1.ResourceName]int64{}
	for _, devices := range shape.Devices {
		counts[devices.Resource] = devices.Count
	}
	return counts
}
