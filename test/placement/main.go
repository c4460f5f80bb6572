// Command placement is a benchmark that compares ways of choosing GPUs for a job, and layouts for a node. It replays a trace of pods and
// two made-up mixes through the solver, the planner and a model of Kueue, and reports waiting times and wasted vRAM. A job is called tied
// if it accepts only certain GPU models.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

const seedsPerFigure = 5

func main() {
	dir := flag.String("trace", "", "folder with the trace's CSV files; without it, a trace is generated")
	plots := flag.String("plots", "bin", "folder for the plots")
	firstSeed := flag.Uint64("seed", 0, "the first of the seeds")
	flag.Parse()
	// The replays make much garbage and keep little.
	debug.SetGCPercent(800)
	var seeds []uint64
	for i := range uint64(seedsPerFigure) {
		seeds = append(seeds, *firstSeed+i)
	}
	if err := errors.Join(benchmarkTrace(*dir, *plots, seeds), benchmarkMixes(*plots, seeds)); err != nil {
		fmt.Fprintln(os.Stderr, "placement:", err)
		os.Exit(1)
	}
}

// benchmarkTrace replays the trace in dir, or a generated one if dir is empty, without and with ties. It prints the tables
// and writes the plot.
func benchmarkTrace(dir, plots string, seeds []uint64) (err error) {
	var t trace
	if dir == "" {
		t = generateTrace()
	} else if t, err = readTrace(dir); err != nil {
		return err
	}
	e := experiment{seeds: seeds, measured: window{from: longestRun, to: 10 * model.Hour}}
	fmt.Printf("%d GPUs in %d flavors, %d pods, means of %d seeds. Waits are in minutes. vRAM sizes and demands are assumed.\n",
		t.fleet.GPUs(), len(t.fleet.Layouts()), len(t.untied), len(seeds))

	untied, err := e.compare(t.fleet, t.untied)
	if err != nil {
		return err
	}
	fmt.Printf("\n### No ties\n\n%s", untied.table(false))
	tied, err := e.compare(t.fleet, t.tied)
	if err != nil {
		return err
	}
	fmt.Printf("\n### With ties to models\n\n%s", tied.table(true))
	return chartOf(untied, tied).Write(filepath.Join(plots, "placement.svg"))
}

// benchmarkMixes compares policies with the best fixed splits. It prints the table and writes the plot.
func benchmarkMixes(plots string, seeds []uint64) error {
	var all []mixResults
	for _, m := range []mix{shifting, steady} {
		results, err := m.compare(seeds)
		if err != nil {
			return err
		}
		all = append(all, results)
	}
	fmt.Printf("\n### Layouts\n\n%s", mixTable(all, len(seeds)))
	return mixChart(all).Write(filepath.Join(plots, "layouts.svg"))
}
