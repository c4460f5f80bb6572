package main

import (
	"fmt"
	"math"
	"strings"
)

// markdown returns a table whose first two columns are text, and whose others are figures.
func markdown(header []string, rows [][]string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "| %s |\n|---|---|%s\n", strings.Join(header, " | "), strings.Repeat("--:|", len(header)-2))
	for _, cells := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	return text.String()
}

// table returns the results as a Markdown table. withTied adds the figures of the jobs that are tied to GPU models.
func (r results) table(withTied bool) string {
	header := []string{"Load", "Strategy", "Wasted vRAM", "Bound", "GPUs allocated", "Mean wait (range)", "p95 wait", "Changes an hour"}
	if withTied {
		header = append(header, "Untied mean", "Tied mean", "Tied p95", "Worst tie")
	}
	var rows [][]string
	for _, load := range loads {
		for _, strategy := range strategies {
			s := r[setting{load, strategy.name}]
			least, most := s.extremes(meanWait)
			cells := []string{
				fmt.Sprintf("%d%%", load), strategy.name, s.percent(waste), s.percent(bound), s.percent(allocation),
				fmt.Sprintf("%s (%.1f–%.1f)", s.format(meanWait), least, most), s.format(p95Wait), s.format(changes),
			}
			if withTied {
				cells = append(cells, s.format(untiedMean), s.format(tiedMean), s.format(tiedP95), s.format(worstTie))
			}
			rows = append(rows, cells)
		}
		if withTied {
			s := r[setting{load, tiedAlone}]
			rows = append(rows, []string{
				fmt.Sprintf("%d%%", load), tiedAlone, "", "", "", "", "", "", "", s.format(tiedMean), s.format(tiedP95), s.format(worstTie),
			})
		}
	}
	return markdown(header, rows)
}

func (s sample) format(of metric) string {
	return fmt.Sprintf("%.1f", s.mean(of))
}

// percent is empty for a figure that some seed lacks.
func (s sample) percent(of metric) string {
	if math.IsNaN(s.mean(of)) {
		return ""
	}
	return s.format(of) + "%"
}

// mixTable returns the results of the mixes as a Markdown table.
func mixTable(all []mixResults, seeds int) string {
	var rows [][]string
	for _, m := range all {
		perJob, perGPU := m.rows[0].perJob.value(), m.rows[1].perGPU.value()
		for _, row := range m.rows {
			rows = append(rows, []string{
				m.name, row.name, fmt.Sprintf("%.3f", row.perJob.value()), fmt.Sprintf("%.2f", row.perJob.value()/perJob),
				fmt.Sprintf("%.2f", row.perGPU.value()), fmt.Sprintf("%.2f", row.perGPU.value()/perGPU),
				fmt.Sprintf("%.2f", row.small.value()), fmt.Sprintf("%.2f", row.large.value()),
				fmt.Sprintf("%.0f", float64(row.changes)/float64(seeds)/(minutes(mixWindow.to)/60/24)),
			})
		}
	}
	header := []string{"Mix", "Layout", "Per job", "× best fixed", "Per GPU", "× best fixed", "Small jobs", "Large jobs", "Changes a day"}
	return markdown(header, rows)
}
