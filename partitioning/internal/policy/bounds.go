package policy

import (
	"fmt"
	"math"

	"k8s.io/utils/ptr"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
)

// profileCounts says how many members have each profile, or are getting it.
func (p *pass) profileCounts() []infra.ProfileCount {
	counts := make([]infra.ProfileCount, len(p.policy.Spec.Profiles))
	for i := range counts {
		counts[i].Name = p.profileName(i)
	}
	for _, m := range p.members {
		if m.profile != planner.NoProfile {
			counts[m.profile].Nodes++
		}
	}
	return counts
}

// brokenBound returns a sentence about the first minNodes or maxNodes that does not hold, or "" if all do.
func (p *pass) brokenBound() string {
	for i, count := range p.profileCounts() {
		switch wanted := p.policy.Spec.Profiles[i]; {
		case count.Nodes < wanted.MinNodes:
			return p.describeBelowMin(i)
		case count.Nodes > maxNodes(wanted):
			return p.describeAboveMax(i)
		}
	}
	return ""
}

// maxNodes returns a profile's upper bound, which is no limit if it is not set.
func maxNodes(wanted infra.PolicyProfile) int32 {
	return ptr.Deref(wanted.MaxNodes, math.MaxInt32)
}

func (p *pass) describeBelowMin(index int) string {
	return fmt.Sprintf("The profile %s has fewer than its minNodes, %d.", p.profileName(index), p.policy.Spec.Profiles[index].MinNodes)
}

func (p *pass) describeAboveMax(index int) string {
	return fmt.Sprintf("The profile %s has more than its maxNodes, %d.", p.profileName(index), maxNodes(p.policy.Spec.Profiles[index]))
}
