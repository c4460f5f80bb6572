package main

import (
	"slices"
	"strings"
)

// fewestForMean is how many jobs must be tied to the same models for their mean wait to count towards worstTie.
const fewestForMean = 20

// window is the time that is measured: after the cluster has filled, and while jobs still arrive.
type window struct {
	from, to seconds
}

// figures are the measurements of one replay. Waits are in minutes.
type figures struct {
	// waste is the percentage of the held vRAM that was not asked for, and allocation that of the GPU time that was held.
	waste, allocation float64
	// These are the waits of all jobs, of those that accept only certain GPU models, and of the others.
	all, tied, untied waits
	// worstTie is the longest mean wait of jobs that are tied to the same models.
	worstTie float64
}

type waits struct {
	mean, p95 float64
}

// measure computes the figures of a replay. It follows every job that arrives in the window to its end, so that none
// drops out by waiting long.
func measure(f fleet, jobs []job, runs []run, w window) figures {
	var held, asked, busy, worstTie float64
	byTie := map[string][]seconds{}
	var tied, untied []seconds
	for _, r := range runs {
		busy += float64(r.count) * float64(max(0, min(r.end, w.to)-max(r.start, w.from)))
		j := jobs[r.job]
		if j.arrival < w.from {
			continue
		}
		held += float64(r.count*f[r.pool].gib*gib) * float64(j.runtime)
		asked += float64(j.demand.Request.TotalBytes) * float64(j.runtime)
		if j.tied() {
			tie := strings.Join(j.demand.Request.Models, "|")
			tied, byTie[tie] = append(tied, r.start-j.arrival), append(byTie[tie], r.start-j.arrival)
		} else {
			untied = append(untied, r.start-j.arrival)
		}
	}
	for _, each := range byTie {
		if len(each) >= fewestForMean {
			worstTie = max(worstTie, summarize(each).mean)
		}
	}
	return figures{
		worstTie:   worstTie,
		waste:      100 * (held - asked) / max(held, 1),
		allocation: 100 * busy / float64(f.gpus()) / float64(w.to-w.from),
		all:        summarize(slices.Concat(tied, untied)),
		tied:       summarize(tied),
		untied:     summarize(untied),
	}
}

// summarize returns the mean and the 95th percentile of the waits, in minutes. It sorts its argument.
func summarize(each []seconds) waits {
	if len(each) == 0 {
		return waits{}
	}
	slices.Sort(each)
	var total seconds
	for _, wait := range each {
		total += wait
	}
	return waits{mean: float64(total) / float64(len(each)) / 60, p95: float64(each[(len(each)*95+99)/100-1]) / 60}
}
