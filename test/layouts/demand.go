package main

import (
	"math/rand/v2"
	"time"
)

const (
	nodes       = 16
	gpusPerNode = 8
	// load is the fraction of the cluster's GPU time that the jobs ask for.
	load          = 0.7
	simulatedTime = 48 * time.Hour
	// warmUp is the time at the start whose jobs are left out of the figures, while the cluster fills.
	warmUp = 2 * time.Hour
)

// mix is a pattern of demand. Its function gives the fraction of the load that is small jobs at each time.
type mix struct {
	name  string
	small func(at time.Duration) float64
}

var (
	steady   = mix{"Steady", func(time.Duration) float64 { return 0.5 }}
	shifting = mix{"Shifting", func(at time.Duration) float64 { return []float64{0.2, 0.8}[at/(6*time.Hour)%2] }}
)

// job is one simulated job with a single replica.
type job struct {
	arrival, runtime time.Duration
	// gpus is the number of whole GPUs that a large job needs. It is 0 for a small job, which needs only 20Gi.
	gpus int32
}

// drawJobs generates the jobs of one replay, with Poisson arrivals and exponential run times. A small job counts as an
// eighth of a GPU towards the load.
func drawJobs(m mix, seed uint64) []job {
	const smallRun, largeRun = 20 * time.Minute, time.Hour
	sizes, meanSize := []int32{1, 2, 4, 8}, 3.75
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must repeat.
	exponential := func(mean float64) time.Duration { return time.Duration(random.ExpFloat64() * mean) }
	var jobs []job
	for at := time.Duration(0); at < simulatedTime; {
		const busyGPUs = load * nodes * gpusPerNode
		smallRate, largeRate := m.small(at)*busyGPUs*8/float64(smallRun), (1-m.small(at))*busyGPUs/meanSize/float64(largeRun)
		at += exponential(1 / (smallRate + largeRate))
		if random.Float64()*(smallRate+largeRate) < smallRate {
			jobs = append(jobs, job{at, exponential(float64(smallRun)), 0})
		} else {
			jobs = append(jobs, job{at, exponential(float64(largeRun)), sizes[random.IntN(len(sizes))]})
		}
	}
	return jobs
}
