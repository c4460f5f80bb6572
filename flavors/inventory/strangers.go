package inventory

import (
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kaiwo-scheduling/kaiwo/flavors"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaims,verbs=list;watch

// factsOfClaim counts the GPUs of a ResourceClaim that is not from one of our templates, as if a pod held them.
// Ours count through their pods.
func factsOfClaim(claim *resourcev1.ResourceClaim) *podFacts {
	allocation := claim.Status.Allocation
	if allocation == nil || allocation.NodeSelector == nil || flavors.Managed(claim) {
		return nil
	}
	facts := &podFacts{devices: vram.Amounts{}}
	for _, term := range allocation.NodeSelector.NodeSelectorTerms {
		if len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
			facts.node = term.MatchFields[0].Values[0]
		}
	}
	for _, result := range allocation.Devices.Results {
		// A node's devices are all of one class, so the others do no harm.
		for _, class := range inspect.ClassesOf(result.Driver) {
			if !ptr.Deref(result.AdminAccess, false) {
				facts.devices[inspect.QuotaName(class)]++
			}
		}
	}
	if len(facts.devices) == 0 {
		return nil
	}
	return facts
}
