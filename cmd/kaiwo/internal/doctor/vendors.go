package doctor

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/kmm"
)

// nodeCaveats finds where Kaiwo treats a node otherwise than an admin may expect: as a CPU node, or without the taint for GPU nodes.
func (t Target) nodeCaveats(node *corev1.Node) []finding {
	if note := t.State.NoteOn(node); note != "" {
		return []finding{warning.findingf("Node %s: %s.", node.Name, note)}
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == keys.TaintGPU })
	if t.State.Settings.TaintGPUNodes && node.Labels[keys.NodeType] == keys.TypeGPU && !tainted && kmm.TaintMayUnload(node) {
		return []finding{warning.findingf("Node %s does not get the taint of taintGpuNodes, since KMM could unload its driver. "+
			"Have the driver's Module tolerate %s=true:NoSchedule, and then taint the node yourself.", node.Name, keys.TaintGPU)}
	}
	return nil
}

// namesFunctions matches a selector that tests for the type of Intel's SR-IOV functions.
var namesFunctions = regexp.MustCompile(`["']vf["']`)

// claimableParents warns if a claim for an SR-IOV function could get the GPU that the function is part of.
func (t Target) claimableParents(classes []resourcev1.DeviceClass) []finding {
	name := inspect.DriverOf(kaiwo.Intel)
	for _, class := range classes {
		if class.Name == name && slices.ContainsFunc(class.Spec.Selectors, func(s resourcev1.DeviceSelector) bool {
			return s.CEL != nil && namesFunctions.MatchString(s.CEL.Expression)
		}) {
			return nil
		}
	}
	if !inspect.New(t.State.Settings).PublishesParents(t.State.Nodes, inspect.SortSlices(t.State.Found.Slices)) {
		return nil
	}
	return []finding{warning.findingf("A claim for an SR-IOV function can get its parent GPU, whose memory the functions have taken. "+
		`Leave the parents out of the DeviceClass %s, with a selector such as device.attributes["%[1]s"].type == "vf".`, name)}
}
