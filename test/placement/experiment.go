package main

import (
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
)

// fullLoad is the load, in percent, at which jobs ask for all the fleet's GPU time.
const fullLoad = 100

// loads are the loads at which the strategies are compared, in percent.
var loads = []int{70, fullLoad, 130}

// cuts are the layouts that a policy can give a node of the trace.
var cuts = []int64{1, 2, 4, 8}

// strategy is a way of choosing devices and layouts.
type strategy struct {
	name   string
	picker model.Picker
	// partitions is set if every job allows partitions, and a policy with the default settings follows them.
	partitions bool
}

var (
	roomFirst  = strategy{name: "RoomFirst", picker: model.RoomFirst}
	strategies = []strategy{
		roomFirst,
		{name: "LeastWaste, pinned", picker: model.LeastWaste},
		{name: "First fit", picker: model.FirstFit},
		{name: "RoomFirst, with partitions", picker: model.RoomFirst, partitions: true},
	}
)

// cuts returns the layouts that the strategy can use.
func (s strategy) cuts() []int64 {
	if s.partitions {
		return cuts
	}
	return cuts[:1]
}

// experiment says which random job lists to replay at each load, and which part of each replay to measure.
type experiment struct {
	seeds    []uint64
	measured window
}

// sample holds the figures of several replays, one for each seed.
type sample []figures

// metric picks one figure out of those of a replay.
type metric func(figures) float64

func waste(f figures) float64      { return f.waste }
func bound(f figures) float64      { return f.leastWaste }
func allocation(f figures) float64 { return f.allocation }
func changes(f figures) float64    { return f.changes }
func meanWait(f figures) float64   { return f.all.mean }
func p95Wait(f figures) float64    { return f.all.p95 }
func tiedMean(f figures) float64   { return f.tied.mean }
func tiedP95(f figures) float64    { return f.tied.p95 }
func worstTie(f figures) float64   { return f.worstTie }
func untiedMean(f figures) float64 { return f.untied.mean }

func (s sample) mean(of metric) (mean float64) {
	for _, f := range s {
		mean += of(f) / float64(len(s))
	}
	return mean
}

func (s sample) extremes(of metric) (least, most float64) {
	least, most = of(s[0]), of(s[0])
	for _, f := range s {
		least, most = min(least, of(f)), max(most, of(f))
	}
	return least, most
}

// setting is one combination of a load and a strategy.
type setting struct {
	load     int
	strategy string
}

// results holds the figures of every setting.
type results map[setting]sample

// tiedAlone names the control run: RoomFirst with only the jobs that are tied to GPU models. It shows the wait that
// those cause each other.
const tiedAlone = "Tied jobs alone"

// compare replays the same jobs under every strategy, for each load and seed.
func (e experiment) compare(fleet model.Fleet, pods []pod) (results, error) {
	all := results{}
	record := func(key setting, jobs []model.Job, s strategy) error {
		var policy *model.Policy
		if s.partitions {
			jobs, policy = allowingPartitions(jobs), new(model.DefaultPolicy(cuts...))
		}
		outcome, err := model.Replay(fleet, jobs, s.picker, policy)
		f := measure(fleet, jobs, outcome, e.measured)
		f.leastWaste = leastWaste(fleet, s.cuts(), jobs, e.measured)
		all[key] = append(all[key], f)
		return err
	}
	for _, load := range loads {
		for _, seed := range e.seeds {
			jobs, err := drawJobs(fleet, pods, float64(load)/fullLoad, e.measured.to, seed)
			if err != nil {
				return nil, err
			}
			for _, s := range strategies {
				if err := record(setting{load, s.name}, jobs, s); err != nil {
					return nil, err
				}
			}
			tied := slices.DeleteFunc(jobs, func(job model.Job) bool { return !isTied(job) })
			if err := record(setting{load, tiedAlone}, tied, roomFirst); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}
