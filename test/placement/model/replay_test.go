package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Each flavor has one GPU.
var smallAndLarge = newFleet(map[shape]int64{{"small", 16, 1}: 1, {"large", 32, 1}: 1})

func jobOf(size int64, arrival, runtime seconds, models ...string) job {
	request := vram.Request{Kind: kaiwo.Whole, TotalBytes: size * gib, Models: models, AllowedCounts: allowedCounts}
	return job{vram.Demand{Request: request, Replicas: 1, Gang: true}, arrival, runtime}
}

func mustReplay(t *testing.T, f fleet, jobs []job, p policy) []run {
	t.Helper()
	runs, err := replay(f, jobs, p)
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

// overload returns the generated fleet, and an hour of jobs at twice the load that it can carry.
func overload(t *testing.T, seed uint64) (fleet, []job) {
	t.Helper()
	generated := generateTrace()
	jobs, err := drawJobs(generated.fleet, generated.tied, 2, hour, seed)
	if err != nil {
		t.Fatal(err)
	}
	return generated.fleet, jobs
}

func TestEveryJobRunsOnceOnDevicesThatExistAndHoldIt(t *testing.T) {
	f, jobs := overload(t, 1)
	for _, p := range policies {
		runs := mustReplay(t, f, jobs, p)
		ran := map[int]bool{}
		for _, r := range runs {
			j, on := jobs[r.job], f[r.pool]
			ran[r.job] = true
			if r.start <= j.arrival || r.end-r.start != j.runtime ||
				r.count*on.gib*gib < j.demand.Request.TotalBytes || j.tied() && !slices.Contains(j.demand.Request.Models, on.model) {
				t.Fatalf("%s: %+v ran as %+v on %+v", p.name, j, r, on)
			}
			if used := inUseAtStart(r, runs); used > on.perNode || int64(r.node) >= on.nodes {
				t.Fatalf("%s: node %d of %+v has %d devices in use at %d s", p.name, r.node, on, used, r.start)
			}
		}
		if len(runs) != len(jobs) || len(ran) != len(jobs) {
			t.Errorf("%s: %d runs of %d jobs out of %d", p.name, len(runs), len(ran), len(jobs))
		}
	}
}

// inUseAtStart counts the devices in use on the run's node when the run starts, including its own.
func inUseAtStart(r run, runs []run) (devices int64) {
	for _, other := range runs {
		if other.pool == r.pool && other.node == r.node && other.start <= r.start && r.start < other.end {
			devices += other.count
		}
	}
	return devices
}

func TestTheSeedDecidesTheResult(t *testing.T) {
	runsOf := func(seed uint64) []run {
		f, jobs := overload(t, seed)
		return mustReplay(t, f, jobs, roomFirst)
	}
	if first := runsOf(1); !slices.Equal(first, runsOf(1)) || slices.Equal(first, runsOf(2)) {
		t.Error("the same seed must give the same runs, and another seed others")
	}
}

func TestNoJobStartsAheadOfAnOlderOneThatFitsTheSameGPUs(t *testing.T) {
	f, jobs := overload(t, 1)
	runs, pools := mustReplay(t, f, jobs, roomFirst), f.idlePools()
	var passable int
	for _, older := range runs {
		candidates := roomFirst.solve(jobs[older.job].demand, pools).Candidates
		for _, later := range runs {
			if later.job <= older.job || later.start >= older.start || jobs[later.job].arrival == jobs[older.job].arrival {
				continue
			}
			passable++
			if slices.ContainsFunc(candidates, func(c vram.Candidate) bool {
				return c.Fits && c.Flavor == pools[later.pool].Flavor && c.Count <= later.count
			}) {
				t.Fatalf("%+v passed %+v", later, older)
			}
		}
	}
	if passable == 0 {
		t.Error("no job passed another, not even for other GPUs")
	}
}

func TestAWaitingJobTakesThePoolThatFreesFirst(t *testing.T) {
	f := newFleet(map[shape]int64{{"small", 16, 2}: 1, {"large", 32, 1}: 1})
	jobs := []job{jobOf(32, 0, 100, "large"), jobOf(32, 0, 10, "small"), jobOf(32, 5, 10), jobOf(32, 6, 10, "small")}
	onSmall := run{slot: slot{0, 2}, job: 2, start: 11, end: 21}
	onLarge := run{slot: slot{1, 1}, job: 2, start: 101, end: 111}
	for i, want := range []run{onSmall, onLarge, onSmall} {
		if runs := mustReplay(t, f, jobs, policies[i]); !slices.Contains(runs, want) {
			t.Errorf("%s: got %+v, want %+v among them", policies[i].name, runs, want)
		}
	}
}

func TestReservationsSpreadABurst(t *testing.T) {
	for _, r := range mustReplay(t, smallAndLarge, []job{jobOf(8, 0, 10), jobOf(8, 0, 10)}, roomFirst) {
		if r.start != 1 {
			t.Errorf("%+v did not start at once", r)
		}
	}
}

func TestFirstFitIgnoresWaste(t *testing.T) {
	pools, demand := newFleet(map[shape]int64{{"small", 16, 2}: 1, {"large", 24, 2}: 1}).idlePools(), jobOf(20, 0, 1).demand
	first, ours := firstFit.solve(demand, pools).Choice.Waste, roomFirst.solve(demand, pools).Choice.Waste
	if first != "12Gi" || ours != "4Gi" {
		t.Errorf("first fit wastes %s and RoomFirst %s", first, ours)
	}
}

func TestImpossibleWorkIsAnError(t *testing.T) {
	if _, err := replay(smallAndLarge, []job{jobOf(33, 0, 1)}, roomFirst); err == nil || !strings.Contains(err.Error(), "can never run") {
		t.Errorf("replaying gives %v", err)
	}
	if _, err := drawJobs(smallAndLarge, []pod{{gpus: 2}}, 1, hour, 1); err == nil || !strings.Contains(err.Error(), "no node holds") {
		t.Errorf("drawing gives %v", err)
	}
}

func TestMeasure(t *testing.T) {
	jobs := []job{jobOf(1, 0, 160), jobOf(24, 100, 100, "large"), jobOf(12, 100, 100)}
	runs := []run{
		{slot: slot{0, 1}, end: 160}, {slot: slot{1, 1}, job: 1, start: 160, end: 260}, {slot: slot{0, 1}, job: 2, start: 280, end: 380},
	}
	want := figures{waste: 25, allocation: 45, all: waits{2, 3}, tied: waits{1, 1}, untied: waits{3, 3}}
	if diff := cmp.Diff(want, measure(smallAndLarge, jobs, runs, window{100, 300}), cmp.AllowUnexported(figures{}, waits{})); diff != "" {
		t.Error(diff)
	}
}
