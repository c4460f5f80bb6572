package main

import (
	"math/rand/v2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// A mix has small and large jobs on alike nodes, each of which is whole or cut in eight.
const (
	mixNodes, gpusPerNode, eighths = 16, 8, 8
	// mixLoad is the fraction of the cluster's GPU time that the jobs ask for.
	mixLoad = 0.7
)

var mixWindow = window{from: 2 * model.Hour, to: 48 * model.Hour}

// mix is a pattern of demand. Its function gives the fraction of the load that is small jobs at each time.
type mix struct {
	name  string
	small func(at model.Seconds) float64
}

var (
	steady   = mix{"Steady", func(model.Seconds) float64 { return 0.5 }}
	shifting = mix{"Shifting", func(at model.Seconds) float64 { return []float64{0.2, 0.8}[at/(6*model.Hour)%2] }}
)

// What a small job can ask for.
var (
	onlyPartitions = vram.Request{Kind: kaiwo.Partitioned, TotalBytes: 20 * gib}
	eitherKind     = vram.Request{Kind: kaiwo.Whole, AllowPartitions: true, TotalBytes: 20 * gib}
)

// draw generates the jobs of one replay, with Poisson arrivals and exponential run times. A small job counts as an eighth of a GPU
// towards the load.
func (m mix) draw(small vram.Request, seed uint64) []model.Job {
	const (
		smallRun, largeRun = float64(20 * model.Minute), float64(model.Hour)
		busyGPUs, meanSize = mixLoad * mixNodes * gpusPerNode, 3.75
	)
	smallDemand, largeDemands := demandOf(small), []*vram.Demand{}
	for _, count := range allowedCounts {
		largeDemands = append(largeDemands, demandOf(vram.Request{Kind: kaiwo.Whole, Count: count}))
	}
	random := rand.New(rand.NewPCG(seed, 0))
	runtime := func(mean float64) model.Seconds { return model.Seconds(random.ExpFloat64()*mean) + 1 }
	var jobs []model.Job
	for at := 0.0; at < float64(mixWindow.to); {
		part := m.small(model.Seconds(at))
		smallRate, largeRate := part*busyGPUs*eighths/smallRun, (1-part)*busyGPUs/meanSize/largeRun
		at += random.ExpFloat64() / (smallRate + largeRate)
		job := model.Job{Demand: smallDemand, Arrival: model.Seconds(at)}
		if random.Float64()*(smallRate+largeRate) < smallRate {
			job.Runtime = runtime(smallRun)
		} else {
			job.Runtime, job.Demand = runtime(largeRun), largeDemands[random.IntN(len(largeDemands))]
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// gpusOf is how many GPUs a job of a mix needs.
func gpusOf(job model.Job) float64 {
	return max(float64(job.Demand.Request.Count), 1.0/eighths)
}

// mixFleet returns the nodes, of which so many are cut in eight.
func mixFleet(split int) model.Fleet {
	node := whole("mi300x", 192, gpusPerNode)
	return fleetOf(map[model.Node]int{node.WithCut(eighths): split, node: mixNodes - split})
}

// mixWaits holds the mean waits, in minutes, and the number of layout changes of one replay, or of several together.
type mixWaits struct {
	// perJob counts every job once, and perGPU weighs each by the GPUs that it needs. small and large count only those jobs.
	perJob, perGPU, small, large mean
	changes                      int
}

// mean is a weighted mean that is kept as its two sums, so that several can be added up.
type mean struct{ sum, weight float64 }

func (m mean) plus(other mean) mean { return mean{m.sum + other.sum, m.weight + other.weight} }
func (m mean) value() float64       { return m.sum / m.weight }

func (w mixWaits) plus(other mixWaits) mixWaits {
	return mixWaits{
		w.perJob.plus(other.perJob), w.perGPU.plus(other.perGPU), w.small.plus(other.small),
		w.large.plus(other.large), w.changes + other.changes,
	}
}

// replayMix replays jobs on a fleet of which so many nodes start out split. The policy may be nil.
func replayMix(jobs []model.Job, split int, policy *model.Policy) (mixWaits, error) {
	outcome, err := model.Replay(mixFleet(split), jobs, model.RoomFirst, policy)
	w := mixWaits{changes: outcome.Changes}
	for _, r := range outcome.Runs {
		job := jobs[r.Job]
		if job.Arrival < mixWindow.from {
			continue
		}
		gpus, one := gpusOf(job), mean{minutes(waitOf(job, r)), 1}
		w.perJob, w.perGPU = w.perJob.plus(one), w.perGPU.plus(mean{gpus * one.sum, gpus})
		if gpus < 1 {
			w.small = w.small.plus(one)
		} else {
			w.large = w.large.plus(one)
		}
	}
	return w, err
}
