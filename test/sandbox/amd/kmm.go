package amd

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/test/sandbox/agents"
)

// DriverLabel is on a node while Kernel Module Management (KMM) has the driver loaded there.
const DriverLabel = "kmm.node.kubernetes.io/" + Namespace + ".default.ready"

// toleratedByModule are the taints that leave the driver alone: AMD's own three, and those that KMM always tolerates.
var toleratedByModule = []string{
	Taint, "amd-gpu-driver-upgrade", "amd-gpu-unhealthy",
	corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
}

// syncDriver plays KMM, which takes its label off a node that is cordoned or has any other taint.
func (m *machine) syncDriver(ctx context.Context) error {
	node := m.Latest()
	wanted := !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.Contains(toleratedByModule, taint.Key)
	})
	if _, loaded := node.Labels[DriverLabel]; !m.installed.kmm || loaded == wanted {
		return nil
	}
	labels := map[string]any{DriverLabel: nil}
	if wanted {
		labels[DriverLabel] = ""
	}
	return m.Live.Patch(ctx, m.Reference(), agents.MetadataPatch("labels", labels))
}
