package main

import (
	"cmp"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// mixPolicy is one PartitioningPolicy, with what the small jobs ask for.
type mixPolicy struct {
	name   string
	small  vram.Request
	adjust func(*model.Policy)
}

// eager lets a policy take every node that it wants, and without a rest.
func eager(p *model.Policy) {
	p.MaxParallel, p.IdleFor = mixNodes, 0
}

func withReserve(p *model.Policy) {
	eager(p)
	p.MinFree[eighths] = 32
}

var mixPolicies = []mixPolicy{
	{"Policy, defaults", onlyPartitions, func(*model.Policy) {}},
	{"Eager, with a reserve", onlyPartitions, withReserve},
	{"Eager", onlyPartitions, eager},
	{"Eager, never emptying", onlyPartitions, func(p *model.Policy) { eager(p); p.EmptyFor = 0 }},
	{"Eager, with a reserve and either kind", eitherKind, withReserve},
}

// mixResults are the waits under each layout, summed over all seeds. The first two rows are the best fixed splits per job and per GPU.
type mixResults struct {
	name string
	rows []mixRow
}

type mixRow struct {
	mixWaits

	name string
}

// compare replays the same jobs on fixed splits and under every policy, which starts from an even split.
func (m mix) compare(seeds []uint64) (mixResults, error) {
	rows := []mixRow{{name: "Fixed, best per job"}, {name: "Fixed, best per GPU"}}
	for _, p := range mixPolicies {
		rows = append(rows, mixRow{name: p.name})
	}
	for _, seed := range seeds {
		waits, err := bestFixed(m.draw(onlyPartitions, seed))
		if err != nil {
			return mixResults{}, err
		}
		for _, p := range mixPolicies {
			policy := model.DefaultPolicy(1, eighths)
			p.adjust(&policy)
			w, err := replayMix(m.draw(p.small, seed), mixNodes/2, &policy)
			if err != nil {
				return mixResults{}, err
			}
			waits = append(waits, w)
		}
		for i := range rows {
			rows[i].mixWaits = rows[i].plus(waits[i])
		}
	}
	return mixResults{m.name, rows}, nil
}

// bestFixed finds in hindsight the split with the least wait per job, and that with the least per GPU.
func bestFixed(jobs []model.Job) (best []mixWaits, err error) {
	fixed := make([]mixWaits, mixNodes-1)
	for i := range fixed {
		if fixed[i], err = replayMix(jobs, i+1, nil); err != nil {
			return nil, err
		}
	}
	return []mixWaits{
		slices.MinFunc(fixed, func(a, b mixWaits) int { return cmp.Compare(a.perJob.value(), b.perJob.value()) }),
		slices.MinFunc(fixed, func(a, b mixWaits) int { return cmp.Compare(a.perGPU.value(), b.perGPU.value()) }),
	}, nil
}
