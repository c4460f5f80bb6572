package render

import (
	"fmt"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/webhooks/expand"
	"github.com/kaiwo-scheduling/kaiwo/workloads/internal/child"
)

// Warnings lists what is allowed in the parent's spec, but is unlikely to do what its author meant. It must be called before Render.
func (d *Draft) Warnings(snapshot *inventory.Snapshot, choices []*kaiwo.Choice) []string {
	var warnings []string
	if !d.Child.Gang() && d.Spec.RequiredTopologyLabel+d.Spec.PreferredTopologyLabel != "" {
		warnings = append(warnings, "Kueue places a Deployment's pods one by one, so a topology label does not keep its replicas together")
	}
	if storage := d.Spec.Storage; storage != nil && !storage.StorageEnabled && (storage.Data != nil || storage.HuggingFace != nil) {
		warnings = append(warnings, "spec.storage is ignored, and no volume is made, unless spec.storage.storageEnabled is true")
	}
	if d.Spec.Dangerous && d.rules.Restricted && len(d.generated) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"namespace %s enforces restricted Pod Security, so with dangerous: true the image must not run as root", d.GetNamespace()))
	}
	warnings = append(warnings, d.imageWarnings()...)
	for i, set := range d.Child.PodSets() {
		if set.Role == child.Submitter {
			continue
		}
		request := d.requestOf(set)
		request.Container = d.mainContainer(set).Name
		for _, warning := range expand.Warnings(set.Template, request, choices[i], snapshot) {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}
