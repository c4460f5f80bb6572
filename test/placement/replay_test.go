package main

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/gomega"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/placement/model"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Each node has one GPU.
var smallAndLarge = model.Fleet{whole("small", 16, 1), whole("large", 32, 1)}

func jobOf(size int64, arrival, runtime model.Seconds, models ...string) model.Job {
	request := vram.Request{Kind: kaiwo.Whole, TotalBytes: size * gib, Models: models, AllowedCounts: allowedCounts}
	return model.Job{Demand: demandOf(request), Arrival: arrival, Runtime: runtime}
}

func mustReplay(t *testing.T, fleet model.Fleet, jobs []model.Job, s strategy) []model.Run {
	t.Helper()
	var policy *model.Policy
	if s.partitions {
		jobs, policy = allowingPartitions(jobs), new(model.DefaultPolicy(cuts...))
	}
	outcome, err := model.Replay(fleet, jobs, s.picker, policy)
	if err != nil {
		t.Fatal(err)
	}
	return outcome.Runs
}

// overload returns the generated fleet, and an hour of jobs at twice the load that it can carry.
func overload(t *testing.T, seed uint64) (model.Fleet, []model.Job) {
	t.Helper()
	generated := generateTrace()
	jobs, err := drawJobs(generated.fleet, generated.tied, 2, model.Hour, seed)
	if err != nil {
		t.Fatal(err)
	}
	return generated.fleet, jobs
}

func TestEveryJobRunsOnceOnDevicesThatExistAndHoldIt(t *testing.T) {
	fleet, jobs := overload(t, 1)
	for _, s := range strategies {
		runs := mustReplay(t, fleet, jobs, s)
		ran := map[int]bool{}
		for _, r := range runs {
			job, request := jobs[r.Job], jobs[r.Job].Demand.Request
			ran[r.Job] = true
			if r.Start <= job.Arrival || r.End-r.Start != job.Runtime || r.GiB()*gib < request.TotalBytes ||
				isTied(job) && !slices.Contains(request.Models, r.Layout.Model) || r.Layout.WithCut(1) != fleet[r.Node] ||
				r.Layout.Cut > 1 && (r.Devices > 1 || !s.partitions) {
				t.Fatalf("%s: %+v ran as %+v", s.name, job, r)
			}
			if used := inUseAtStart(t, r, runs); used > r.Layout.Devices() {
				t.Fatalf("%s: %d devices are in use at the start of %+v", s.name, used, r)
			}
		}
		if len(runs) != len(jobs) || len(ran) != len(jobs) {
			t.Errorf("%s: %d runs of %d jobs out of %d", s.name, len(runs), len(ran), len(jobs))
		}
		if s.partitions && !slices.ContainsFunc(runs, func(r model.Run) bool { return r.Layout.Cut > 1 }) {
			t.Errorf("%s: no job got a partition", s.name)
		}
	}
}

// inUseAtStart counts the devices in use on the run's node when the run starts, including its own. It fails the test if the node has had
// too little time to change its layout.
func inUseAtStart(t *testing.T, r model.Run, runs []model.Run) (devices int64) {
	t.Helper()
	for _, other := range runs {
		switch {
		case other.Node != r.Node || other.Start > r.Start:
		case other.Layout != r.Layout && r.Start < other.End+model.ChangeTime:
			t.Fatalf("%+v follows too soon on %+v", r, other)
		case r.Start < other.End:
			devices += other.Devices
		}
	}
	return devices
}

func TestTheSeedDecidesTheResult(t *testing.T) {
	runsOf := func(seed uint64) []model.Run {
		fleet, jobs := overload(t, seed)
		return mustReplay(t, fleet, jobs, strategies[len(strategies)-1])
	}
	if first := runsOf(1); !slices.Equal(first, runsOf(1)) || slices.Equal(first, runsOf(2)) {
		t.Error("the same seed must give the same runs, and another seed others")
	}
}

func TestNoJobStartsAheadOfAnOlderOneThatFitsTheSameGPUs(t *testing.T) {
	fleet, jobs := overload(t, 1)
	runs := mustReplay(t, fleet, jobs, roomFirst)
	var passable int
	for _, older := range runs {
		request := jobs[older.Job].Demand.Request
		for _, later := range runs {
			if later.Job <= older.Job || later.Start >= older.Start || jobs[later.Job].Arrival == jobs[older.Job].Arrival {
				continue
			}
			passable++
			if later.GiB()*gib >= request.TotalBytes && (pod{models: request.Models}).fits(later.Layout) {
				t.Fatalf("%+v passed %+v", later, older)
			}
		}
	}
	if passable == 0 {
		t.Error("no job passed another, not even for other GPUs")
	}
}

func TestAWaitingJobTakesThePoolThatFreesFirst(t *testing.T) {
	fleet := model.Fleet{whole("small", 16, 2), whole("large", 32, 1)}
	jobs := []model.Job{jobOf(32, 0, 100, "large"), jobOf(32, 0, 10, "small"), jobOf(32, 5, 10), jobOf(32, 6, 10, "small")}
	onSmall := model.Run{Job: 2, Node: 0, Layout: fleet[0], Devices: 2, Start: 11, End: 21, Choices: 2}
	onLarge := model.Run{Job: 2, Node: 1, Layout: fleet[1], Devices: 1, Start: 101, End: 111, Choices: 1}
	for i, want := range []model.Run{onSmall, onLarge, onSmall} {
		if runs := mustReplay(t, fleet, jobs, strategies[i]); !slices.Contains(runs, want) {
			t.Errorf("%s: got %+v, want %+v among them", strategies[i].name, runs, want)
		}
	}
}

func TestReservationsSpreadABurst(t *testing.T) {
	for _, r := range mustReplay(t, smallAndLarge, []model.Job{jobOf(8, 0, 10), jobOf(8, 0, 10)}, roomFirst) {
		if r.Start != 1 {
			t.Errorf("%+v did not start at once", r)
		}
	}
}

func TestFirstFitIgnoresWaste(t *testing.T) {
	fleet, jobs := model.Fleet{whole("small", 16, 2), whole("large", 24, 2)}, []model.Job{jobOf(20, 0, 1)}
	first, ours := mustReplay(t, fleet, jobs, strategies[2])[0].GiB(), mustReplay(t, fleet, jobs, roomFirst)[0].GiB()
	if first != 32 || ours != 24 {
		t.Errorf("first fit holds %dGi and RoomFirst %dGi", first, ours)
	}
}

func TestImpossibleWorkIsAnError(t *testing.T) {
	_, err := model.Replay(smallAndLarge, []model.Job{jobOf(33, 0, 1)}, model.RoomFirst, nil)
	if err == nil || !strings.Contains(err.Error(), "can never run") {
		t.Errorf("replaying gives %v", err)
	}
	if _, err := drawJobs(smallAndLarge, []pod{{gpus: 2}}, 1, model.Hour, 1); err == nil ||
		!strings.Contains(err.Error(), "no node holds") {
		t.Errorf("drawing gives %v", err)
	}
}

func TestMeasure(t *testing.T) {
	jobs := []model.Job{jobOf(1, 0, 160), jobOf(24, 99, 100, "large"), jobOf(12, 99, 100)}
	small, large := smallAndLarge[0], smallAndLarge[1]
	outcome := model.Outcome{Changes: 1, Runs: []model.Run{
		{Layout: small, Devices: 1, End: 159},
		{Layout: large, Devices: 1, Job: 1, Start: 160, End: 260},
		{Layout: large.WithCut(2), Devices: 1, Job: 2, Start: 280, End: 380},
	}}
	want := figures{waste: 25, allocation: 42.375, all: waits{2, 3}, tied: waits{1, 1}, untied: waits{3, 3}, changes: 3600.0 / 299}
	got := measure(smallAndLarge, jobs, outcome, window{99, 299})
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(figures{}, waits{})); diff != "" {
		t.Error(diff)
	}
}

func TestTheBoundIsTheOptimumOfACaseThatCanBeWorkedOut(t *testing.T) {
	g, w := NewWithT(t), window{0, 100}
	// The small GPU holds 100 s of these 150, at 16Gi. The rest takes the large one, at 32Gi or at 16Gi of it.
	jobs := []model.Job{jobOf(12, 0, 75), jobOf(12, 0, 75)}
	g.Expect(leastWaste(smallAndLarge, []int64{1}, jobs, w)).To(BeNumerically("~", 100*(1-12*150.0/(16*100+32*50)), 0.01))
	g.Expect(leastWaste(smallAndLarge, []int64{1, 2}, jobs, w)).To(BeNumerically("~", 25, 0.01))
	g.Expect(math.IsNaN(leastWaste(smallAndLarge, []int64{1}, slices.Concat(jobs, jobs), w))).To(BeTrue(), "no scheduler keeps up")
}

func TestAChangeOfLayoutTakesItsTime(t *testing.T) {
	g := NewWithT(t)
	// One node is split, so the last small job must wait for another.
	jobs := slices.Repeat([]model.Job{{Demand: demandOf(onlyPartitions), Arrival: mixWindow.from, Runtime: model.Hour}}, 65)
	policy := model.DefaultPolicy(1, eighths)
	fixed, err := replayMix(jobs, 1, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(fixed.small).To(Equal(mean{60, 65}))
	following, err := replayMix(jobs, 1, &policy)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(following.small).To(Equal(mean{minutes(policy.DemandFor + model.ChangeTime - model.SubmitTime), 65}))
	g.Expect(following.changes).To(Equal(1))
}

func TestAMixHasTheStatedLoad(t *testing.T) {
	var gpuSeconds float64
	for _, job := range shifting.draw(onlyPartitions, 1) {
		gpuSeconds += gpusOf(job) * float64(job.Runtime)
	}
	NewWithT(t).Expect(gpuSeconds / float64(mixWindow.to) / mixNodes / gpusPerNode).To(BeNumerically("~", mixLoad, 0.05))
}
