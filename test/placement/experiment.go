package main

import "slices"

// fullLoad is the load, in percent, at which jobs ask for all the fleet's GPU time.
const fullLoad = 100

// loads are the loads at which the policies are compared, in percent.
var loads = []int{70, fullLoad, 130}

// experiment says how many random job lists to replay at each load, and which part of each replay to measure.
type experiment struct {
	seeds    uint64
	measured window
}

// sample holds the figures of several replays, one for each seed.
type sample []figures

// metric picks one figure out of those of a replay.
type metric func(figures) float64

func waste(f figures) float64      { return f.waste }
func allocation(f figures) float64 { return f.allocation }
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

// setting is one combination of a load and a policy.
type setting struct {
	load   int
	policy string
}

// results holds the figures of every setting.
type results map[setting]sample

// tiedAlone names the control run: RoomFirst with only the jobs that are tied to GPU models. It shows the wait that
// those cause each other.
const tiedAlone = "Tied jobs alone"

// compare replays the same jobs under every policy, for each load and seed.
func (e experiment) compare(f fleet, pods []pod) (results, error) {
	all := results{}
	record := func(key setting, jobs []job, p policy) error {
		runs, err := replay(f, jobs, p)
		all[key] = append(all[key], measure(f, jobs, runs, e.measured))
		return err
	}
	for _, load := range loads {
		for seed := range e.seeds {
			jobs, err := drawJobs(f, pods, float64(load)/fullLoad, e.measured.to, seed)
			if err != nil {
				return nil, err
			}
			for _, p := range policies {
				if err := record(setting{load, p.name}, jobs, p); err != nil {
					return nil, err
				}
			}
			tied := slices.DeleteFunc(jobs, func(j job) bool { return !j.tied() })
			if err := record(setting{load, tiedAlone}, tied, roomFirst); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}
