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
			rows = append(rows, []string{f.Name, "", "no GPUs", "", f.nodes(), "", "", ""})
		}
		for _, p := range f.Pools {
			rows = append(rows,
				[]string{f.Name, p.Model, string(p.Kind), p.VRAMPerGPU, f.nodes(), number(p.Free), number(p.Usable), number(p.Total)})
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

// problems lists the pools and nodes that have a problem, and then those that have a note.
func (r Report) problems() string {
	var pools strings.Builder
	for _, problem := range r.PoolProblems {
		pools.WriteString("\n" + table.Wrap("", problem))
	}
	return pools.String() + r.grouped("Problem", func(n node) string { return n.Problem }) +
		r.grouped("Note", func(n node) string { return n.Note })
}

// grouped lists what is said of nodes. It groups those with the same text, since a missing labeller affects a whole fleet.
func (r Report) grouped(title string, textOf func(node) string) string {
	const shown = 10
	var texts []string
	affected := map[string][]string{}
	for _, n := range r.Nodes {
		text := textOf(n)
		if text == "" {
			continue
		}
		if affected[text] == nil {
			texts = append(texts, text)
		}
		affected[text] = append(affected[text], n.Name)
	}
	var list strings.Builder
	for _, text := range texts {
		names := affected[text]
		heading := strings.Join(names[:min(len(names), shown)], ", ")
		if len(names) > shown {
			heading += fmt.Sprintf(" and %d more", len(names)-shown)
		}
		list.WriteString("\n" + table.Wrap("", title+" on "+heading+":") + table.Wrap("  ", text))
	}
	return list.String()
}

// nodes gives the number of the flavor's nodes, and for an ElasticPool the most that it may have.
func (f flavor) nodes() string {
	if f.MaxNodes == 0 {
		return number(f.Nodes)
	}
	return number(f.Nodes) + " of " + number(f.MaxNodes)
}

func number(n int64) string {
	return strconv.FormatInt(n, 10)
}
