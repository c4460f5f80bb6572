package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// run is where and when a job ran.
type run struct {
	slot

	job, node, moves int
	start, end       seconds
}

// cluster is the state of one replay: the simulated nodes, the queue and the running jobs.
type cluster struct {
	policy policy
	jobs   []job
	now    seconds

	pools []vram.Pool
	// free has the unused devices of each node, pool by pool.
	free  [][]int64
	queue queue
	// fits holds, for each job, its slots in all the pools that could run it.
	fits [][]slot
	// running is sorted by end, and started by start.
	running, started []run
}

// replay runs the jobs, which are sorted by arrival, until all have ended, and returns their runs. Kueue sees a
// submission or a move one second later, so others can take the room that the solver saw.
func replay(f fleet, jobs []job, p policy) ([]run, error) {
	c := cluster{policy: p, jobs: jobs, pools: f.idlePools(), fits: make([][]slot, len(jobs))}
	for _, one := range f {
		c.free = append(c.free, slices.Repeat([]int64{one.perNode}, int(one.nodes)))
	}
	const never = seconds(math.MaxInt64)
	for next := 0; c.now != never; {
		pushed := c.queue.pushed
		c.finish()
		c.admit()
		c.move()
		for ; next < len(jobs) && jobs[next].arrival <= c.now; next++ {
			if err := c.submit(next); err != nil {
				return nil, err
			}
		}

		wake := never
		if next < len(jobs) {
			wake = jobs[next].arrival
		}
		if len(c.running) > 0 {
			wake = min(wake, c.running[0].end)
		}
		if c.queue.pushed > pushed {
			wake = c.now + 1
		}
		c.now = wake
	}
	return c.started, nil
}

// finish frees the devices of the jobs that have ended by now.
func (c *cluster) finish() {
	for ; len(c.running) > 0 && c.running[0].end <= c.now; c.running = c.running[1:] {
		r := c.running[0]
		c.adjust(r.pool, r.node, r.count)
	}
}

// adjust changes the number of free devices on a node, and keeps the pool's histogram in step.
func (c *cluster) adjust(pool, node int, devices int64) {
	histogram, free := c.pools[pool].Nodes[0].Free, &c.free[pool][node]
	histogram[*free]--
	*free += devices
	histogram[*free]++
}

// admit models Kueue: the oldest job that fits goes to the first flavor that holds it, on the fullest node, until no job fits.
func (c *cluster) admit() {
	for l := c.queue.oldest(c.admissible); l != nil; l = c.queue.oldest(c.admissible) {
		s := l.own[slices.IndexFunc(l.own, c.hasNodeFor)]
		t := c.queue.pop(l)
		node := slices.Index(c.free[s.pool], c.leastFree(s))
		c.adjust(s.pool, node, -s.count)

		r := run{slot: s, job: t.job, node: node, moves: t.moves, start: c.now, end: c.now + c.jobs[t.job].runtime}
		i, _ := slices.BinarySearchFunc(c.running, r, func(a, b run) int { return cmp.Compare(a.end, b.end) })
		c.running, c.started = slices.Insert(c.running, i, r), append(c.started, r)
	}
}

// leastFree returns the number of free devices on the fullest node that holds the slot, or 0 if none does.
func (c *cluster) leastFree(s slot) int64 {
	histogram := c.pools[s.pool].Nodes[0].Free
	for free := s.count; free < int64(len(histogram)); free++ {
		if histogram[free] > 0 {
			return free
		}
	}
	return 0
}

func (c *cluster) hasNodeFor(s slot) bool {
	return c.leastFree(s) > 0
}

// admissible reports whether the group's first job could start now.
func (c *cluster) admissible(l *choiceGroup) bool {
	return slices.ContainsFunc(l.own, c.hasNodeFor)
}

// reserveForPending sets free devices aside for the jobs that wait, so that the solver does not count them as room.
func (c *cluster) reserveForPending() {
	for i := range c.pools {
		c.pools[i].Waiting = 0
	}
	for _, l := range c.queue.groups {
		if c.admissible(l) {
			vram.Claim(c.pools, l.choice, int64(len(l.pending)))
		}
	}
}

// submit chooses devices for a job that has just arrived, and queues it.
func (c *cluster) submit(index int) error {
	c.reserveForPending()
	demand := c.jobs[index].demand
	result := c.policy.solve(demand, c.pools)
	if result.Refusal != nil {
		return fmt.Errorf("job %d can never run: %s", index, result.Refusal.Message)
	}
	c.fits[index] = c.slotsOf(demand.Request)
	c.enqueue(pendingJob{job: index}, result)
	return nil
}

// slotsOf lists the slots that could serve a request, as a cheap filter for moves. It may list too many, since the
// solver decides on a move, but never too few.
func (c *cluster) slotsOf(request vram.Request) []slot {
	var slots []slot
	for i, pool := range c.pools {
		enough := slices.IndexFunc(request.AllowedCounts, func(count int32) bool {
			return int64(count)*pool.Device.GiB*gib >= request.TotalBytes
		})
		if enough >= 0 && (len(request.Models) == 0 || slices.Contains(request.Models, pool.Device.Model)) {
			slots = append(slots, slot{i, int64(request.AllowedCounts[enough])})
		}
	}
	return slots
}

// enqueue puts a job at the back of the queue with the solver's choice. A job that has used up its moves gets no alternatives.
func (c *cluster) enqueue(t pendingJob, result vram.Result) {
	var alternatives []slot
	t.queuedAt = c.now
	if t.moves < c.policy.moves {
		alternatives = c.fits[t.job]
	}
	c.queue.push(t, *result.Choice, alternatives, c.pools)
}

// move models the operator: a job that Kueue has turned away, and whose choice has no room, gives up its place in the
// queue for a different choice that has room.
func (c *cluster) move() {
	// Kueue has just admitted all that it could, so the waiting jobs reserve nothing, and none is kept out by its own reservation.
	c.reserveForPending()
	var staying []*choiceGroup
	unreserved := func(s slot) bool {
		return c.hasNodeFor(s) && c.pools[s.pool].FreeDevices()-c.pools[s.pool].Waiting >= s.count
	}
	worthSolving := func(l *choiceGroup) bool {
		return l.pending[0].queuedAt < c.now && slices.ContainsFunc(l.alternatives, unreserved) && !slices.Contains(staying, l)
	}
	for l := c.queue.oldest(worthSolving); l != nil; l = c.queue.oldest(worthSolving) {
		demand := c.jobs[l.pending[0].job].demand
		other := c.policy.solve(demand, c.pools)
		if !hasRoom(other) || vram.SameDevices(*other.Choice, l.choice) || hasRoom(vram.Recheck(demand, l.choice, c.pools, byRoom)) {
			staying = append(staying, l)
			continue
		}
		t := c.queue.pop(l)
		t.moves++
		c.enqueue(t, other)
		c.reserveForPending()
	}
}
