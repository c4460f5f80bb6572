package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	// longestRun cuts off services that run for months, with which no replay would settle.
	longestRun = 2 * model.Hour

	gib = 1 << 30
)

var allowedCounts = []int32{1, 2, 4, 8}

// isTied reports whether a job accepts only certain GPU models.
func isTied(job model.Job) bool {
	return len(job.Demand.Request.Models) > 0
}

// drawJobs generates the jobs of one replay, by sampling the trace's pods as Poisson arrivals over the span. At a load
// of 1, the GPU time that they held in the trace equals all that the fleet has.
func drawJobs(fleet model.Fleet, pods []pod, load float64, span model.Seconds, seed uint64) ([]model.Job, error) {
	runtime := func(p pod) model.Seconds { return min(max(p.runtime, 1), longestRun) }
	var work float64
	for _, p := range pods {
		if !slices.ContainsFunc(fleet, p.fits) {
			return nil, fmt.Errorf("no node holds a pod with %d GPUs and models %v", p.gpus, p.models)
		}
		work += float64(p.gpus) * float64(runtime(p))
	}
	gap := work / float64(len(pods)) / (load * float64(fleet.GPUs()))

	random := rand.New(rand.NewPCG(seed, 0))
	var jobs []model.Job
	for now := gap * random.ExpFloat64(); now < float64(span); now += gap * random.ExpFloat64() {
		p := pods[random.IntN(len(pods))]
		// The trace has no vRAM figures. Assume that the pod was written for some GPU of the fleet, and fills its share
		// of that, or at least half of a whole one.
		size, filled := p.drawNode(fleet, random).GiB, 1-random.Float64()/2
		if p.milli < 1000 {
			filled = float64(p.milli) / 1000
		}
		request := vram.Request{
			Kind: kaiwo.Whole, TotalBytes: int64(filled * float64(p.gpus*size*gib)), Models: p.models, AllowedCounts: allowedCounts,
		}
		jobs = append(jobs, model.Job{Demand: demandOf(request), Arrival: model.Seconds(now), Runtime: runtime(p)})
	}
	return jobs, nil
}

func demandOf(request vram.Request) *vram.Demand {
	return &vram.Demand{Request: request, Replicas: 1, Gang: true}
}

// allowingPartitions returns the same jobs with allowPartitions.
func allowingPartitions(jobs []model.Job) []model.Job {
	jobs = slices.Clone(jobs)
	for i := range jobs {
		request := jobs[i].Demand.Request
		request.AllowPartitions = true
		jobs[i].Demand = demandOf(request)
	}
	return jobs
}

// fits says whether the pod could have run on a node as it was written.
func (p pod) fits(node model.Node) bool {
	return node.GPUs >= p.gpus && (len(p.models) == 0 || slices.Contains(p.models, node.Model))
}

// drawNode returns the node of a random GPU on which the pod could have run.
func (p pod) drawNode(fleet model.Fleet, random *rand.Rand) model.Node {
	fleet = slices.DeleteFunc(slices.Clone(fleet), func(node model.Node) bool { return !p.fits(node) })
	gpu := int64(random.Float64() * float64(fleet.GPUs()))
	for i := 0; ; i++ {
		if gpu -= fleet[i].GPUs; gpu < 0 {
			return fleet[i]
		}
	}
}

// fleetOf returns so many nodes of each sort, in the order of Kaiwo's queue.
func fleetOf(counts map[model.Node]int) (fleet model.Fleet) {
	for _, node := range model.Fleet(slices.Collect(maps.Keys(counts))).Layouts() {
		fleet = append(fleet, slices.Repeat([]model.Node{node}, counts[node])...)
	}
	return fleet
}

// whole describes a node whose GPUs are not partitioned.
func whole(name string, sizeGiB, gpus int64) model.Node {
	return model.Node{Model: name, GiB: sizeGiB, GPUs: gpus, Cut: 1}
}
