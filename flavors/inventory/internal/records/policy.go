package records

import (
	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
)

// Policy is a PartitioningPolicy that could give some nodes another layout.
type Policy struct {
	Name  string
	Phase infra.PolicyPhase
	// Prospects list those nodes, with the layouts that they could get.
	Prospects []infra.Prospect
}

// OfPolicy returns the record of a PartitioningPolicy, or nil if it can change no node.
func OfPolicy(policy *infra.PartitioningPolicy) *Policy {
	if len(policy.Status.Prospects) == 0 || policy.DeletionTimestamp != nil {
		return nil
	}
	return &Policy{Name: policy.Name, Phase: policy.Status.Phase, Prospects: policy.Status.Prospects}
}
