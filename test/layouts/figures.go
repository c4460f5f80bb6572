package main

import (
	"cmp"
	"slices"
	"time"
)

// figures holds the mean waits, in minutes, and the number of layout changes of one replay, or of several together.
type figures struct {
	// perJob counts every job once, and perGPU weighs each by the GPUs that it needs. small and large count only those jobs.
	perJob, perGPU, small, large mean
	changes                      int
}

// mean is a weighted mean that is kept as its two sums, so that several can be added up.
type mean struct{ sum, weight float64 }

func (m mean) plus(other mean) mean { return mean{m.sum + other.sum, m.weight + other.weight} }
func (m mean) value() float64       { return m.sum / m.weight }

// add counts one job's wait, unless the job arrived during the warm-up.
func (f *figures) add(j job, wait time.Duration) {
	if j.arrival < warmUp {
		return
	}
	gpus, one := max(float64(j.gpus), 1.0/8), mean{wait.Minutes(), 1}
	f.perJob, f.perGPU = f.perJob.plus(one), f.perGPU.plus(mean{gpus * one.sum, gpus})
	if j.gpus == 0 {
		f.small = f.small.plus(one)
	} else {
		f.large = f.large.plus(one)
	}
}

func (f figures) plus(other figures) figures {
	return figures{
		f.perJob.plus(other.perJob), f.perGPU.plus(other.perGPU), f.small.plus(other.small),
		f.large.plus(other.large), f.changes + other.changes,
	}
}

// comparison holds the figures, summed over all seeds, of a PartitioningPolicy, of the best fixed splits, and of whole GPUs only.
type comparison struct {
	policy, bestPerJob, bestPerGPU, wholeOnly figures
}

// compare replays the same jobs under every strategy. The best fixed splits are found for each seed by itself.
func compare(m mix) (c comparison) {
	for seed := range uint64(seeds) {
		jobs := drawJobs(m, seed)
		var fixed []figures
		for count := 1; count < nodes; count++ {
			fixed = append(fixed, replay(jobs, strategy{split: count}))
		}
		c.policy = c.policy.plus(replay(jobs, strategy{split: nodes / 2, usesPolicy: true}))
		byJobWait := func(a, b figures) int { return cmp.Compare(a.perJob.value(), b.perJob.value()) }
		byGPUWait := func(a, b figures) int { return cmp.Compare(a.perGPU.value(), b.perGPU.value()) }
		c.bestPerJob = c.bestPerJob.plus(slices.MinFunc(fixed, byJobWait))
		c.bestPerGPU = c.bestPerGPU.plus(slices.MinFunc(fixed, byGPUWait))
		c.wholeOnly = c.wholeOnly.plus(replay(jobs, strategy{}))
	}
	return c
}
