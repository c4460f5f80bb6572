package main

import (
	"cmp"
	"slices"
	"time"
)

// figures describe one replay, or several.
type figures struct {
	// perGPU weighs each job by the GPUs that it needs.
	perJob, perGPU, small, large mean
	changes                      int
}

type mean struct{ sum, weight float64 }

func (m mean) plus(other mean) mean { return mean{m.sum + other.sum, m.weight + other.weight} }
func (m mean) value() float64       { return m.sum / m.weight }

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
	return figures{f.perJob.plus(other.perJob), f.perGPU.plus(other.perGPU), f.small.plus(other.small), f.large.plus(other.large), f.changes + other.changes}
}

// comparison sums the figures of all seeds.
type comparison struct {
	policy, bestPerJob, bestPerGPU, wholeOnly figures
}

// compare gives every strategy the same jobs. The best fixed splits are found for each seed by itself.
func compare(m mix) (c comparison) {
	for seed := range uint64(seeds) {
		jobs := drawJobs(m, seed)
		var fixed []figures
		for count := 1; count < nodes; count++ {
			fixed = append(fixed, replay(jobs, strategy{split: count}))
		}
		c.policy = c.policy.plus(replay(jobs, strategy{split: nodes / 2, follows: true}))
		c.bestPerJob = c.bestPerJob.plus(slices.MinFunc(fixed, func(a, b figures) int { return cmp.Compare(a.perJob.value(), b.perJob.value()) }))
		c.bestPerGPU = c.bestPerGPU.plus(slices.MinFunc(fixed, func(a, b figures) int { return cmp.Compare(a.perGPU.value(), b.perGPU.value()) }))
		c.wholeOnly = c.wholeOnly.plus(replay(jobs, strategy{}))
	}
	return c
}
