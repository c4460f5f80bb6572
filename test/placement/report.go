package main

import (
	"fmt"
	"strings"
)

// table returns the results as a Markdown table. withTied adds the figures of the jobs that are tied to GPU models.
func (r results) table(withTied bool) string {
	header := []string{"Load", "Policy", "Wasted vRAM", "GPUs allocated", "Mean wait (range)", "p95 wait"}
	if withTied {
		header = append(header, "Untied mean", "Tied mean", "Tied p95", "Worst tie")
	}
	var text strings.Builder
	line := func(cells []string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	line(header)
	fmt.Fprintf(&text, "|---|---|%s\n", strings.Repeat("--:|", len(header)-2))
	for _, load := range loads {
		for _, p := range policies {
			s := r[setting{load, p.name}]
			least, most := s.extremes(meanWait)
			cells := []string{
				fmt.Sprintf("%d%%", load), p.name, s.format(waste) + "%", s.format(allocation) + "%",
				fmt.Sprintf("%s (%.1f–%.1f)", s.format(meanWait), least, most), s.format(p95Wait),
			}
			if withTied {
				cells = append(cells, s.format(untiedMean), s.format(tiedMean), s.format(tiedP95), s.format(worstTie))
			}
			line(cells)
		}
		if withTied {
			s := r[setting{load, tiedAlone}]
			line([]string{
				fmt.Sprintf("%d%%", load), tiedAlone, "", "", "", "", "", s.format(tiedMean), s.format(tiedP95), s.format(worstTie),
			})
		}
	}
	return text.String()
}

func (s sample) format(of metric) string {
	return fmt.Sprintf("%.1f", s.mean(of))
}

// targets returns a Markdown list that says whether RoomFirst meets its targets for waiting time and for waste.
func (r results) targets() string {
	ours, pinned, first := r[setting{fullLoad, roomFirst.name}], r[setting{fullLoad, leastWaste.name}], r[setting{fullLoad, firstFit.name}]
	judge := func(other sample, of metric, meets func(ours, other float64) bool) string {
		outcome, seeds := "missed", 0
		if meets(ours.mean(of), other.mean(of)) {
			outcome = "met"
		}
		for seed := range ours {
			if meets(of(ours[seed]), of(other[seed])) {
				seeds++
			}
		}
		return fmt.Sprintf("%s, %.2f against %.2f; it holds for %d of %d seeds.", outcome, ours.mean(of), other.mean(of), seeds, len(ours))
	}
	return fmt.Sprintf("- At most half the mean wait of pinned LeastWaste at full load: %s\n- Less waste than first fit at full load: %s\n",
		judge(pinned, meanWait, func(ours, other float64) bool { return ours <= other/2 }),
		judge(first, waste, func(ours, other float64) bool { return ours < other }))
}
