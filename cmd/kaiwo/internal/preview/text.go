package preview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/cluster"
	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
)

// mostShown bounds each list in the text. The JSON has all.
const mostShown = 20

// String gives a table of the writes, and below it who gains access and what to beware of.
func (r Report) String() string {
	var rows [][]string
	for _, c := range r.Changes {
		rows = append(rows, []string{string(c.Action), c.Kind, c.Name, c.detail()})
	}
	byFlavor := map[string][]nodeChange{}
	for _, node := range r.Nodes {
		byFlavor[node.Labels[keys.NodePool]] = append(byFlavor[node.Labels[keys.NodePool]], node)
	}
	for _, flavor := range slices.Sorted(maps.Keys(byFlavor)) {
		nodes := byFlavor[flavor]
		name, verb := nodes[0].Name, "label"
		if len(nodes) > 1 {
			name += fmt.Sprintf(" and %d more", len(nodes)-1)
		}
		if nodes[0].Tainted {
			verb += " and taint"
		}
		rows = append(rows, []string{verb, "Node", name, "as " + cmp.Or(flavor, "having no flavor")})
	}
	text := "The operator would change nothing.\n"
	if len(rows) > 0 {
		text = table.Format([]table.Column{{Heading: "ACTION"}, {Heading: "KIND"}, {Heading: "NAME"}, {Heading: "DETAIL"}}, rows)
	}
	text += "\n" + r.access()
	for _, warning := range some(r.Warnings) {
		text += "\n" + table.Wrap("Warning: ", warning)
	}
	return text
}

// detail gives a queue's GPU quota in each flavor in which that changes.
func (c change) detail() string {
	queue, isQueue := c.Object.(*kueue.ClusterQueue)
	if !isQueue {
		return ""
	}
	after, before := cluster.GPUQuota(queue.Spec.ResourceGroups), map[string]int64{}
	if old, existed := c.before.(*kueue.ClusterQueue); existed {
		before = cluster.GPUQuota(old.Spec.ResourceGroups)
	}
	either := maps.Clone(before)
	maps.Copy(either, after)
	var parts []string
	for _, flavor := range slices.Sorted(maps.Keys(either)) {
		if c.Action == creating {
			parts = append(parts, fmt.Sprintf("%d of %s", after[flavor], flavor))
		} else if before[flavor] != after[flavor] {
			parts = append(parts, fmt.Sprintf("%d of %s instead of %d", after[flavor], flavor, before[flavor]))
		}
	}
	return strings.Join(parts, "; ")
}

func (r Report) access() string {
	text := table.Wrap("", "Access is Open: Kaiwo makes a LocalQueue for any ClusterQueue that admits a namespace.")
	if r.Access == settings.Closed {
		text = table.Wrap("", "Access is Closed: Kaiwo's queues admit only namespaces with the label "+keys.DefaultQueue+"=true.")
	}
	if len(r.Gains) == 0 {
		return text + "No namespace gains access to GPUs.\n"
	}
	for _, g := range r.Gains {
		who := some(g.Namespaces)
		if g.NewNamespaces {
			who = append(who, "any new namespace")
		}
		text += table.Wrap("", "These gain access to ClusterQueue "+g.ClusterQueue+": "+strings.Join(who, ", ")+".")
	}
	return text
}

// some returns the start of a long list, with a last item that counts the rest.
func some(items []string) []string {
	if len(items) <= mostShown {
		return slices.Clone(items)
	}
	return append(slices.Clone(items[:mostShown]), fmt.Sprintf("%d more", len(items)-mostShown))
}
