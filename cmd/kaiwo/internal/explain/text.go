package explain

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/cmd/kaiwo/internal/table"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

var candidateColumns = []table.Column{
	{Heading: "  POOL"}, {Heading: "VRAM", Right: true}, {Heading: "COUNT", Right: true},
	{Heading: "WASTE", Right: true}, {Heading: "ROOM", Right: true}, {Heading: "VERDICT"},
}

// String gives, for each subject, the outcome in a sentence and then a table of the pools.
func (r Report) String() string {
	blocks := make([]string, len(r))
	for i, e := range r {
		blocks[i] = e.text()
	}
	return strings.Join(blocks, "\n\n")
}

func (e explanation) text() string {
	var text strings.Builder
	text.WriteString(table.Wrap("", fmt.Sprintf("%s %s %s. %s", e.Kind, e.Name, e.outcome(), e.Message)))
	if e.Image != "" {
		text.WriteString(table.Wrap("Image: ", string(e.Image)))
	}
	for _, warning := range e.Warnings {
		text.WriteString(table.Wrap("Warning: ", warning))
	}
	if e.Live != nil {
		text.WriteString("\n" + e.Live.text())
	}
	if len(e.Candidates) == 0 {
		return text.String()
	}
	if e.Live != nil {
		text.WriteString("\nIf it were submitted now:\n")
	}
	rows := make([][]string, len(e.Candidates))
	for i, candidate := range e.Candidates {
		rows[i] = row(candidate)
	}
	return text.String() + "\n" + table.Format(candidateColumns, rows)
}

func (e explanation) outcome() string {
	switch {
	case e.Denied:
		return fmt.Sprintf("does not fit, and would be denied (%s)", e.Reason)
	case !e.Schedulable:
		return fmt.Sprintf("does not fit (%s)", e.Reason)
	case e.Reason == admitted:
		return "was admitted"
	case e.Reason == rolloutBlocked:
		return fmt.Sprintf("runs, but its rollout hangs (%s)", e.Reason)
	case e.Reason == noRequest:
		return "has no request"
	case e.Reason != fits:
		return fmt.Sprintf("fits, but has to wait (%s)", e.Reason)
	}
	return "fits"
}

func (s liveStatus) text() string {
	var text strings.Builder
	line := func(name, value string) { text.WriteString(table.Wrap(fmt.Sprintf("  %-14s", name+":"), value)) }
	if s.Admitted {
		line("Status", cmp.Or(s.Status, "Admitted"))
	} else {
		line("Status", cmp.Or(s.Status, "Not admitted"))
	}
	if s.Choice != nil && len(s.Choice.Flavors) > 0 {
		line("Choice", describe(s.Choice)+", on "+cmp.Or(s.Choice.Flavor, strings.Join(s.Choice.Flavors, " or ")))
	} else if s.Choice != nil {
		line("Choice", describe(s.Choice))
	}
	if s.Line != nil {
		line("In line", fmt.Sprintf("%d of %d in ClusterQueue %s", s.Line.Place, s.Line.Length, s.Line.ClusterQueue))
	}
	for _, w := range s.WaitsFor {
		w.write(line)
	}
	for _, c := range s.Conditions {
		if c.Reason == "" {
			line(c.Type, fmt.Sprintf("%s %s", c.Status, c.Message))
		} else {
			line(c.Type, fmt.Sprintf("%s (%s) %s", c.Status, c.Reason, c.Message))
		}
	}
	return text.String()
}

func row(c vram.Candidate) []string {
	mark, why := "  ", c.Message
	if c.Chosen {
		mark, why = "* ", "chosen"
	}
	var count, room string
	if c.Count > 0 {
		count = strconv.FormatInt(c.Count, 10)
	}
	if c.Fits {
		room = strconv.FormatInt(c.Room, 10)
	}
	return []string{mark + c.Flavor, c.VRAMPerGPU, count, c.Waste, room, why}
}
