package main

import (
	"fmt"
	"math/rand/v2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// seconds is a point in simulated time, or a length of it.
type seconds int64

const (
	hour seconds = 3600
	// longestRun cuts off services that run for months, with which no replay would settle.
	longestRun = 2 * hour

	gib = 1 << 30
)

var allowedCounts = []int32{1, 2, 4, 8}

// job is one simulated job with a single replica.
type job struct {
	demand           vram.Demand
	arrival, runtime seconds
}

// tied reports whether the job accepts only certain GPU models.
func (j job) tied() bool {
	return len(j.demand.Request.Models) > 0
}

// drawJobs generates the jobs of one replay, by sampling the trace's pods as Poisson arrivals over the span. At a load
// of 1, the GPU time that they held in the trace equals all that the fleet has.
func drawJobs(f fleet, pods []pod, load float64, span seconds, seed uint64) ([]job, error) {
	runtime := func(p pod) seconds { return min(max(p.runtime, 1), longestRun) }
	var work float64
	for _, p := range pods {
		if len(f.flavorsFor(p)) == 0 {
			return nil, fmt.Errorf("no node holds a pod with %d GPUs and models %v", p.gpus, p.models)
		}
		work += float64(p.gpus) * float64(runtime(p))
	}
	gap := work / float64(len(pods)) / (load * float64(f.gpus()))

	random := rand.New(rand.NewPCG(seed, 0))
	var jobs []job
	for now := gap * random.ExpFloat64(); now < float64(span); now += gap * random.ExpFloat64() {
		p := pods[random.IntN(len(pods))]
		// The trace has no vRAM figures. Assume that the pod was written for some GPU of the fleet, and fills its share
		// of that, or at least half of a whole one.
		size, filled := f.flavorsFor(p).draw(random).gib, 1-random.Float64()/2
		if p.milli < 1000 {
			filled = float64(p.milli) / 1000
		}
		request := vram.Request{
			Kind: kaiwo.Whole, TotalBytes: int64(filled * float64(p.gpus*size*gib)), Models: p.models, AllowedCounts: allowedCounts,
		}
		jobs = append(jobs, job{vram.Demand{Request: request, Replicas: 1, Gang: true}, seconds(now), runtime(p)})
	}
	return jobs, nil
}
