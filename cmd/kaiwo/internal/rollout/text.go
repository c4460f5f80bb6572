package rollout

import (
	"fmt"
	"slices"
	"strings"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
)

var nodeColumns = []table.Column{{Heading: "NODE"}, {Heading: "PROFILE"}, {Heading: "PHASE"}, {Heading: "DETAIL"}}

// String gives each plan a headline, a table of its nodes, and their warnings.
func (r Report) String() string {
	if len(r) == 0 {
		return "The cluster has no PartitioningPlans or PartitioningPolicies.\n"
	}
	texts := make([]string, len(r))
	for i, plan := range r {
		texts[i] = plan.text()
	}
	return strings.Join(texts, "\n")
}

func (p Plan) text() string {
	kind := "Plan "
	if p.Policy != nil {
		kind = "Policy "
	}
	text := table.Wrap("", kind+p.Name+" is "+p.headline())
	if rows := p.Policy.rows(); len(rows) > 0 {
		text += "\n" + table.Format(decisionColumns, rows)
	}
	if len(p.Nodes) == 0 {
		return text
	}
	rows := make([][]string, len(p.Nodes))
	for i, node := range p.Nodes {
		rows[i] = []string{node.Name, node.Profile, string(node.Phase), node.detail()}
	}
	return text + "\n" + table.Format(nodeColumns, rows) + p.warnings()
}

// headline gives the phase of a plan and what it is doing, in a few sentences.
func (p Plan) headline() string {
	text := string(p.Phase)
	if p.DryRun {
		text += " (dry run)"
	}
	if p.Paused && p.Phase != infra.PlanPaused {
		text += " (paused)"
	}
	text += "."
	if p.Stale {
		return text + " The operator has yet to see its latest version."
	}
	if p.Phase == infra.PlanDegraded {
		text += fmt.Sprintf(" %d of %d nodes have their layout.", p.Summary.Succeeded-p.Summary.Drifted, p.Summary.TotalNodes)
	}
	return appendSentences(text, p.Message, p.Conflict, p.Policy.counts())
}

// detail says what a node is doing. If something is in the way, it starts with the reason, by which the troubleshooting guide is
// ordered.
func (n Node) detail() string {
	switch {
	case n.Drift != "":
		return infra.ConditionDrifted + ": " + n.Drift
	case n.Reason == "" || n.Reason == string(n.Phase) || n.Phase == infra.NodeSucceeded:
		return n.Message
	}
	text := n.Reason + ": " + n.Message
	if n.Phase == infra.NodeFailed {
		if n.Held {
			text += " The node stays cordoned."
		}
		text += " To retry: kubectl delete nodepartition " + n.NodePartitioning
	}
	if n.Phase == infra.NodeDraining && slices.ContainsFunc(n.Evictions, func(pod string) bool { return !strings.Contains(text, pod) }) {
		text += " Yet to be evicted: " + strings.Join(n.Evictions, ", ") + "."
	}
	return appendSentences(text, n.Blockers...)
}

// warnings lists the nodes' warnings. It groups nodes with the same one, since one DaemonSet affects a whole fleet.
func (p Plan) warnings() string {
	const shown = 10
	var warnings []string
	affected := map[string][]string{}
	for _, node := range p.Nodes {
		for _, warning := range node.Warnings {
			if affected[warning] == nil {
				warnings = append(warnings, warning)
			}
			affected[warning] = append(affected[warning], node.Name)
		}
	}
	var text strings.Builder
	for _, warning := range warnings {
		names := affected[warning]
		heading := strings.Join(names[:min(len(names), shown)], ", ")
		if len(names) > shown {
			heading += fmt.Sprintf(" and %d more", len(names)-shown)
		}
		text.WriteString("\n" + table.Wrap("", "Warning for "+heading+":") + table.Wrap("  ", warning))
	}
	return text.String()
}

// appendSentences appends the sentences that the text does not have yet.
func appendSentences(text string, sentences ...string) string {
	missing := slices.DeleteFunc(slices.Clone(sentences), func(sentence string) bool { return strings.Contains(text, sentence) })
	return strings.Join(append([]string{text}, missing...), " ")
}
