// Command layouts is a benchmark that compares a PartitioningPolicy with fixed GPU layouts. It replays a mix of small
// and large jobs through the solver and the partitioning planner, and reports how long they wait.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/test/plot"
)

const seeds = 5

var strategyNames = []string{"Policy", "Fixed, best per job", "Fixed, best per GPU", "Whole GPUs only"}

func main() {
	plotFile := flag.String("plot", "bin/layouts.svg", "where to write the plot")
	flag.Parse()
	fmt.Printf("%d MI300X nodes, %.0f hours, %d seeds. Mean waits are in minutes.\n\n", nodes, simulatedTime.Hours(), seeds)
	fmt.Print("| Mix | Layout | Per job | Per GPU | Small jobs | Large jobs | Changes a day |\n|---|---|--:|--:|--:|--:|--:|\n")
	chart := plot.Chart{
		Series: strategyNames[:3],
		Panels: []plot.Panel{{Title: "Mean wait per job, minutes"}, {Title: "Per GPU"}, {Title: "Of large jobs"}},
	}
	var conclusions strings.Builder
	for _, target := range []struct {
		mix
		ratio float64
	}{{shifting, 0.5}, {steady, 1.05}} {
		c, groups := compare(target.mix), slices.Repeat([]plot.Group{{Name: target.name}}, len(chart.Panels))
		for i, f := range []figures{c.policy, c.bestPerJob, c.bestPerGPU, c.wholeOnly} {
			fmt.Printf("| %s | %s | %.3f | %.2f | %.2f | %.2f | %.0f |\n", target.name, strategyNames[i],
				f.perJob.value(), f.perGPU.value(), f.small.value(), f.large.value(), float64(f.changes)/seeds/(simulatedTime.Hours()/24))
			for panel, m := range []mean{f.perJob, f.perGPU, f.large} {
				groups[panel].Values = append(groups[panel].Values, m.value())
			}
		}
		for panel, group := range groups {
			chart.Panels[panel].Groups = append(chart.Panels[panel].Groups, group)
		}
		judge := func(policy, fixed mean) string {
			ratio := policy.value() / fixed.value()
			return fmt.Sprintf("%.2f, %s", ratio, map[bool]string{true: "met", false: "missed"}[ratio <= target.ratio])
		}
		fmt.Fprintf(&conclusions, "- %s, at most %.2f times the best fixed split. Per job: %s. Per GPU: %s.\n",
			target.name, target.ratio, judge(c.policy.perJob, c.bestPerJob.perJob), judge(c.policy.perGPU, c.bestPerGPU.perGPU))
	}
	fmt.Print("\n", conclusions.String())
	if err := chart.Write(*plotFile); err != nil {
		fmt.Fprintln(os.Stderr, "layouts:", err)
		os.Exit(1)
	}
}
