package main

import (
	"slices"
	"strings"
)

// fewestForMean keeps a tie that only a few jobs have from counting as the worst.
const fewestForMean = 20

// window is the time that is measured: after the cluster has filled, and while jobs still arrive.
type window struct {
	from, to seconds
}

// figures describe one replay. Shares are in percent and waits in minutes.
type figures struct {
	waste, allocation float64
	all, tied, untied waits
	// worstTie is the longest mean wait of jobs that are tied to the same models.
	worstTie float64
}

type waits struct {
	mean, p95 float64
}

// measure follows every job that arrives in the window to its end, so that none drops out by waiting long.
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
