package rollout

import (
	"cmp"
	"fmt"
	"strings"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
)

// Policy has the fields of a report that only a PartitioningPolicy has.
type Policy struct {
	Profiles        []infra.ProfileCount `json:"profiles"`
	Decisions       []infra.Decision     `json:"decisions"`
	Recommendations []infra.Change       `json:"recommendations"`
}

var decisionColumns = []table.Column{{Heading: "DECIDED"}, {Heading: "NODE"}, {Heading: "CHANGE"}, {Heading: "OUTCOME"}, {Heading: "WHY"}}

func fromPolicy(policy *infra.PartitioningPolicy, nodes []Node) Plan {
	status := policy.Status
	ready := conditionOf(status.Conditions, infra.ConditionReady)
	return Plan{
		Name: policy.Name, Phase: cmp.Or(infra.PlanPhase(status.Phase), infra.PlanPending), Reason: ready.Reason, Message: ready.Message,
		Stale: status.ObservedGeneration != policy.Generation, Summary: infra.Summary{TotalNodes: status.Nodes}, Nodes: nodes,
		Policy: &Policy{neverNil(status.Profiles), neverNil(status.Decisions), neverNil(status.Recommendations)},
	}
}

// counts says how many nodes have each profile, such as "Nodes by profile: 3 whole, 1 eighths."
func (p *Policy) counts() string {
	if p == nil || len(p.Profiles) == 0 {
		return ""
	}
	counts := make([]string, len(p.Profiles))
	for i, profile := range p.Profiles {
		counts[i] = fmt.Sprintf("%d %s", profile.Nodes, profile.Name)
	}
	return "Nodes by profile: " + strings.Join(counts, ", ") + "."
}

// rows returns the table of decisions and then recommendations, in the order of decisionColumns.
func (p *Policy) rows() (rows [][]string) {
	if p == nil {
		return nil
	}
	row := func(when string, change infra.Change, outcome string) {
		rows = append(rows, []string{when, change.Node, cmp.Or(change.From, "other") + " → " + change.To, outcome, change.Message})
	}
	for _, d := range p.Decisions {
		row(d.Time.Format("Jan 2 15:04:05"), d.Change, cmp.Or(string(d.Outcome), "Under way"))
	}
	for _, change := range p.Recommendations {
		row("", change, "Recommended")
	}
	return rows
}
