package main

import (
	"slices"
	"strings"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

// fewestForMean is how many jobs must be tied to the same models for their mean wait to count towards worstTie.
const fewestForMean = 20

// window is the time that is measured: after the cluster has filled, and while jobs still arrive.
type window struct {
	from, to model.Seconds
}

// figures are the measurements of one replay. Waits are in minutes.
type figures struct {
	// waste is the percentage of the held vRAM that was not asked for, and allocation that of the GPU time that was held.
	waste, allocation float64
	// leastWaste is a lower bound on that of any scheduler.
	leastWaste float64
	// These are the waits of all jobs, of those that accept only certain GPU models, and of the others.
	all, tied, untied waits
	// worstTie is the longest mean wait of jobs that are tied to the same models.
	worstTie float64
	// changes is the number of changes of layout in an hour.
	changes float64
}

type waits struct {
	mean, p95 float64
}

// measure computes the figures of a replay. It follows every job that arrives in the window to its end, so that none
// drops out by waiting long.
func measure(fleet model.Fleet, jobs []model.Job, outcome model.Outcome, w window) figures {
	var held, asked, busy, worstTie float64
	byTie := map[string][]model.Seconds{}
	var tied, untied []model.Seconds
	for _, r := range outcome.Runs {
		busy += float64(r.Devices) / float64(r.Layout.Cut) * float64(max(0, min(r.End, w.to)-max(r.Start, w.from)))
		job := jobs[r.Job]
		if job.Arrival < w.from {
			continue
		}
		held += float64(r.GiB()*gib) * float64(job.Runtime)
		asked += float64(job.Demand.Request.TotalBytes) * float64(job.Runtime)
		if isTied(job) {
			tie := strings.Join(job.Demand.Request.Models, "|")
			tied, byTie[tie] = append(tied, waitOf(job, r)), append(byTie[tie], waitOf(job, r))
		} else {
			untied = append(untied, waitOf(job, r))
		}
	}
	for _, each := range byTie {
		if len(each) >= fewestForMean {
			worstTie = max(worstTie, summarize(each).mean)
		}
	}
	return figures{
		worstTie:   worstTie,
		changes:    float64(outcome.Changes) * float64(model.Hour) / float64(w.to),
		waste:      100 * (held - asked) / max(held, 1),
		allocation: 100 * busy / float64(fleet.GPUs()) / float64(w.to-w.from),
		all:        summarize(slices.Concat(tied, untied)),
		tied:       summarize(tied),
		untied:     summarize(untied),
	}
}

// summarize returns the mean and the 95th percentile of the waits, in minutes. It sorts its argument.
func summarize(each []model.Seconds) waits {
	if len(each) == 0 {
		return waits{}
	}
	slices.Sort(each)
	var total model.Seconds
	for _, wait := range each {
		total += wait
	}
	return waits{mean: minutes(total) / float64(len(each)), p95: minutes(each[(len(each)*95+99)/100-1])}
}

// waitOf is how long a job waited once Kueue had seen it.
func waitOf(job model.Job, r model.Run) model.Seconds {
	return r.Start - job.Arrival - model.SubmitTime
}

func minutes(s model.Seconds) float64 {
	return float64(s) / float64(model.Minute)
}
