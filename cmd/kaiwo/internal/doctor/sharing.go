package doctor

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
)

// sharing finds GPUs that are booked both in an admin's flavor and in Kaiwo's, and says who may use the default queue.
func (t Target) sharing(context.Context) []finding {
	var findings []finding
	for _, overlap := range t.State.Overlaps() {
		findings = append(findings, warning.findingf("%s", overlap))
	}
	if flavors.AccessIn(t.State.Settings, t.State.Found) == settings.Closed {
		findings = append(findings, ok.findingf("Access is Closed. To let a namespace use the default queue, label it %s=true.",
			keys.DefaultQueue))
	}
	return findings
}

// vendorTaints tells of the nodes with a vendor's taint, for which a plain GPU request waits without a word.
func (t Target) vendorTaints() []finding {
	var taints []string
	for _, node := range t.State.Nodes {
		for _, taint := range node.Spec.Taints {
			_, isVendors := inspect.VendorOf(corev1.ResourceName(taint.Key))
			if isVendors && taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.Contains(taints, taint.Key) {
				taints = append(taints, taint.Key)
			}
		}
	}
	findings := make([]finding, len(taints))
	for i, key := range slices.Sorted(slices.Values(taints)) {
		findings[i] = ok.findingf("GPU nodes have the taint %s. Work that asks through Kaiwo tolerates it. A plain request for %[1]s "+
			"waits in the queue until it has the toleration {key: %[1]s, operator: Exists}, or the annotation %s.", key, keys.GPUResources)
	}
	return findings
}
