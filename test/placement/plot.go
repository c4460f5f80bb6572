package main

import (
	"fmt"

	"github.com/kaiwo-scheduling/kaiwo/test/plot"
)

// chartOf returns the benchmark's chart, with one row for the jobs without ties to GPU models and one for those with.
func chartOf(untied, tied results) plot.Chart {
	chart := plot.Chart{Panels: []plot.Panel{
		untied.panel("No ties: mean wait, minutes", meanWait),
		untied.panel("No ties: wasted vRAM, %", waste),
		untied.panel("No ties: GPUs allocated, %", allocation),
		tied.panel("With ties: mean wait, minutes", meanWait),
		tied.panel("With ties: wasted vRAM, %", waste),
		tied.panel("With ties: tied jobs' mean wait, minutes", tiedMean),
	}}
	for _, s := range strategies {
		chart.Series = append(chart.Series, s.name)
	}
	return chart
}

// panel returns a panel of one metric, with a bar for each strategy at each load.
func (r results) panel(title string, of metric) plot.Panel {
	panel := plot.Panel{Title: title}
	for _, load := range loads {
		group := plot.Group{Name: fmt.Sprintf("%d%% load", load)}
		for _, s := range strategies {
			group.Values = append(group.Values, r[setting{load, s.name}].mean(of))
		}
		panel.Groups = append(panel.Groups, group)
	}
	return panel
}

// mixChart returns the chart of the mixes, with the fixed splits and the first two policies.
func mixChart(all []mixResults) plot.Chart {
	const shown = 4
	chart := plot.Chart{Panels: []plot.Panel{{Title: "Mean wait per job, minutes"}, {Title: "Per GPU"}, {Title: "Of large jobs"}}}
	for _, row := range all[0].rows[:shown] {
		chart.Series = append(chart.Series, row.name)
	}
	for _, m := range all {
		for i := range chart.Panels {
			group := plot.Group{Name: m.name}
			for _, row := range m.rows {
				group.Values = append(group.Values, []mean{row.perJob, row.perGPU, row.large}[i].value())
			}
			chart.Panels[i].Groups = append(chart.Panels[i].Groups, group)
		}
	}
	return chart
}
