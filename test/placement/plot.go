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
	for _, p := range policies {
		chart.Series = append(chart.Series, p.name)
	}
	return chart
}

// panel returns a panel of one metric, with a bar for each policy at each load.
func (r results) panel(title string, of metric) plot.Panel {
	panel := plot.Panel{Title: title}
	for _, load := range loads {
		group := plot.Group{Name: fmt.Sprintf("%d%% load", load)}
		for _, p := range policies {
			group.Values = append(group.Values, r[setting{load, p.name}].mean(of))
		}
		panel.Groups = append(panel.Groups, group)
	}
	return panel
}
