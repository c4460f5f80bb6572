// Command placement is a benchmark that compares ways of choosing GPUs for a job. It replays a trace of pods through
// the solver and a model of Kueue, and reports waiting times and wasted vRAM. A job is called tied if it accepts only
// certain GPU models.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	dir := flag.String("trace", "", "folder with the trace's CSV files; without it, a trace is generated")
	plotFile := flag.String("plot", "bin/placement.svg", "where to write the plot")
	flag.Parse()
	if err := benchmark(*dir, *plotFile); err != nil {
		fmt.Fprintln(os.Stderr, "placement:", err)
		os.Exit(1)
	}
}

// benchmark replays the trace in dir, or a generated one if dir is empty, without and with ties. It prints the tables
// and writes the plot.
func benchmark(dir, plotFile string) (err error) {
	var t trace
	if dir == "" {
		t = generateTrace()
	} else if t, err = readTrace(dir); err != nil {
		return err
	}
	e := experiment{seeds: 5, measured: window{from: longestRun, to: 10 * hour}}
	fmt.Printf("%d GPUs in %d flavors, %d pods, means of %d seeds. Waits are in minutes. vRAM sizes and demands are assumed.\n",
		t.fleet.gpus(), len(t.fleet), len(t.untied), e.seeds)

	untied, err := e.compare(t.fleet, t.untied)
	if err != nil {
		return err
	}
	fmt.Printf("\n### No ties\n\n%s\n%s", untied.table(false), untied.targets())
	tied, err := e.compare(t.fleet, t.tied)
	if err != nil {
		return err
	}
	fmt.Printf("\n### With ties to models\n\n%s\n%s", tied.table(true), tied.targets())

	return chartOf(untied, tied).Write(plotFile)
}
