package gpus

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
)

var poolColumns = []table.Column{
	{Heading: "FLAVOR"}, {Heading: "MODEL"}, {Heading: "KIND"}, {Heading: "VRAM", Right: true},
	{Heading: "NODES", Right: true}, {Heading: "FREE", Right: true}, {Heading: "USABLE", Right: true}, {Heading: "TOTAL", Right: true},
}

// String gives a table of the pools, and below it the nodes that have a problem.
func (r Report) String() string {
	var rows [][]string
	var tainted strings.Builder
	for _, f := range r.Flavors {
		if len(f.Pools) == 0 {
			rows = append(rows, []string{f.Name, "", "no GPUs", "", number(f.Nodes), "", "", ""})
		}
		for _, p := range f.Pools {
			rows = append(rows,
				[]string{f.Name, p.Model, string(p.Kind), p.VRAMPerGPU, number(f.Nodes), number(p.Free), number(p.Usable), number(p.Total)})
			if p.Tainted > 0 {
				tainted.WriteString("\n" + table.Wrap("", fmt.Sprintf("%s has %d more free on nodes with a taint, such as %s.",
					f.Name, p.Tainted, p.Taint)))
			}
		}
	}
	if len(rows) == 0 {
		return "The cluster has no nodes that Kaiwo can read.\n" + r.problems()
	}
	return table.Format(poolColumns, rows) + tainted.String() + r.problems()
}

// problems lists the nodes that have a problem. It groups those with the same one, since a missing labeller affects a whole fleet.
func (r Report) problems() string {
	const shown = 10
	var problems []string
	affected := map[string][]string{}
	for _, n := range r.Nodes {
		if n.Problem == "" {
			continue
		}
		if affected[n.Problem] == nil {
			problems = append(problems, n.Problem)
		}
		affected[n.Problem] = append(affected[n.Problem], n.Name)
	}
	var text strings.Builder
	for _, problem := range problems {
		names := affected[problem]
		heading := strings.Join(names[:min(len(names), shown)], ", ")
		if len(names) > shown {
			heading += fmt.Sprintf(" and %d more", len(names)-shown)
		}
		text.WriteString("\n" + table.Wrap("", "Problem on "+heading+":") + table.Wrap("  ", problem))
	}
	return text.String()
}

func number(n int64) string {
	return strconv.FormatInt(n, 10)
}
