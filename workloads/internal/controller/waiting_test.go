package controller

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
)

// backlog has two nodes whose halves are all in use, and so many jobs that wait for a whole node.
func backlog(t *testing.T, waiting int) *fixture {
	t.Helper()
	f := newFixture(t, fleet.MI300X("a"), fleet.MI300X("b"))
	for _, name := range []string{"a1", "a2", "b1", "b2"} {
		f.run(name, name[:1], "gpus: 4")
	}
	for i := range waiting {
		f.submitToWait(fmt.Sprint("job-", i), fmt.Sprintf("gpus: 8, entrypoint: train --trial %d", i))
	}
	f.inventoryChanged()
	f.takeEvents()
	f.writes, f.passes, f.turns = 0, 0, 0
	return f
}

func TestAJobsEndCostsTheSameHoweverManyWait(t *testing.T) {
	type cost struct{ writes, events, passes, turns int }
	costOf := func(waiting int) cost {
		f := backlog(t, waiting)
		// First the free GPUs are too few, then scattered, and then a node is free for the first in line.
		for _, name := range []string{"a1", "b1", "a2"} {
			f.finish(name, batchv1.JobComplete)
			f.inventoryChanged()
			if name == "b1" {
				f.Expect(f.job("job-0")).To(beIn(kaiwo.StatePending, "GPUsScattered"))
			}
		}
		f.Expect(f.job("job-2")).To(beIn(kaiwo.StatePending, "QuotaInUse"))
		return cost{f.writes, len(f.takeEvents()), f.passes, f.turns}
	}
	g := NewWithT(t)
	few := costOf(5)
	g.Expect(costOf(30)).To(Equal(few))
	g.Expect(few.writes + few.events).To(BeNumerically("<=", 2))
	g.Expect(few.turns).To(BeZero(), "a job that stays takes no turn, so it holds up no new job")
}

func TestAChangeThatMattersReachesEveryWaitingJob(t *testing.T) {
	f := backlog(t, 5)
	f.cluster = offline.Objects(fleet.MI300X("a").Cordoned(), fleet.MI300X("b").Cordoned())
	f.inventoryChanged()
	for i := range 5 {
		f.Expect(f.job(fmt.Sprint("job-", i))).To(beIn(kaiwo.StatePending, "NodesUnavailable"))
	}
}

func TestTheNextInLineIsToldTheLatestReason(t *testing.T) {
	f := backlog(t, 2)
	f.finish("a1", batchv1.JobComplete)
	f.finish("b1", batchv1.JobComplete)
	f.inventoryChanged()
	f.Expect(f.job("job-1")).To(beIn(kaiwo.StatePending, "QuotaInUse"))

	f.must(f.api.Delete(f.ctx, f.job("job-0")))
	f.dropWorkload("job-0")
	f.inventoryChanged()
	f.Expect(f.job("job-1")).To(beIn(kaiwo.StatePending, "GPUsScattered"))
}

func TestWaitingJobsNeverFillTheWorkQueue(t *testing.T) {
	const groups = 100
	f := newFixture(t)
	for i := range groups {
		f.waiting.add(waiter{key: jobKey(fmt.Sprint(i)), group: fmt.Sprint(i)})
	}
	var length atomic.Int32
	// Each wake-up reports the length of the queue that it has joined.
	lengths := make(chan int32, groups)
	f.waiting.wakeThrough(func(key) { lengths <- length.Add(1) })
	ctx, stop := context.WithCancel(f.ctx)
	defer stop()
	go f.wakeWaiting(ctx, func() int { return int(length.Load()) })
	f.changed <- struct{}{}

	for woken := range groups {
		f.Expect(<-lengths).To(BeNumerically("<=", workers))
		if woken >= workers-1 {
			length.Add(-1)
			f.waiting.passEnded()
		}
	}
}
