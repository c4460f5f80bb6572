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

type cluster struct {
	policy policy
	jobs   []job
	now    seconds

	pools []vram.Pool
	// free has the unused devices of each node, pool by pool.
	free  [][]int64
	queue queue
	// fits has each job's slots in all the pools that could hold it.
	fits [][]slot
	// running is sorted by end, and started by start.
	running, started []run
}

// replay runs jobs, which are sorted by arrival, until all have ended. Kueue sees a submission
// or a move one second later, so others can take the room that the solver saw.
func replay(f fleet, jobs []job, p policy) ([]run, error) {
	c := cluster{policy: p, jobs: jobs, pools: f.idlePools(), fits: make([][]slot, len(jobs))}
	for _, one := range f {
		c.free = append(c.free, slices.Repeat([]int64{one.perNode}, int(one.nodes)))
	}
	const never = seconds(math.MaxInt64)
	for next := 0; c.now != never; {
		turns := c.queue.turns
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
		if c.queue.turns > turns {
			wake = c.now + 1
		}
		c.now = wake
	}
	return c.started, nil
}

func (c *cluster) finish() {
	for ; len(c.running) > 0 && c.running[0].end <= c.now; c.running = c.running[1:] {
		r := c.running[0]
		c.adjust(r.pool, r.node, r.count)
	}
}

func (c *cluster) adjust(pool, node int, devices int64) {
	histogram, free := c.pools[pool].Nodes[0].Free, &c.free[pool][node]
	histogram[*free]--
	*free += devices
	histogram[*free]++
}

// admit is Kueue: the oldest job that fits goes to the first flavor that holds it, on the fullest node.
func (c *cluster) admit() {
	for l := c.queue.oldest(c.admissible); l != nil; l = c.queue.oldest(c.admissible) {
		s := l.own[slices.IndexFunc(l.own, c.vacant)]
		t := c.queue.pop(l)
		node := slices.Index(c.free[s.pool], c.tightest(s))
		c.adjust(s.pool, node, -s.count)

		r := run{slot: s, job: t.job, node: node, moves: t.moves, start: c.now, end: c.now + c.jobs[t.job].runtime}
		i, _ := slices.BinarySearchFunc(c.running, r, func(a, b run) int { return cmp.Compare(a.end, b.end) })
		c.running, c.started = slices.Insert(c.running, i, r), append(c.started, r)
	}
}

// tightest is the number of free devices on the fullest node that holds the slot, or 0 if none does.
func (c *cluster) tightest(s slot) int64 {
	histogram := c.pools[s.pool].Nodes[0].Free
	for free := s.count; free < int64(len(histogram)); free++ {
		if histogram[free] > 0 {
			return free
		}
	}
	return 0
}

func (c *cluster) vacant(s slot) bool {
	return c.tightest(s) > 0
}

func (c *cluster) admissible(l *lane) bool {
	return slices.ContainsFunc(l.own, c.vacant)
}

// claim sets devices aside for the jobs that wait.
func (c *cluster) claim() {
	for i := range c.pools {
		c.pools[i].Waiting = 0
	}
	for _, l := range c.queue.lanes {
		if c.admissible(l) {
			vram.Claim(c.pools, l.choice, int64(len(l.tickets)))
		}
	}
}

func (c *cluster) submit(index int) error {
	c.claim()
	demand := c.jobs[index].demand
	result := c.policy.solve(demand, c.pools)
	if result.Refusal != nil {
		return fmt.Errorf("job %d can never run: %s", index, result.Refusal.Message)
	}
	c.fits[index] = c.slotsOf(demand.Request)
	c.enqueue(ticket{job: index}, result)
	return nil
}

// slotsOf may list too much, since the solver has the last word on a move, but never too little.
func (c *cluster) slotsOf(request vram.Request) []slot {
	var slots []slot
	for i, pool := range c.pools {
		enough := slices.IndexFunc(request.AllowedCounts, func(count int32) bool { return int64(count)*pool.Device.GiB*gib >= request.TotalBytes })
		if enough >= 0 && (len(request.Models) == 0 || slices.Contains(request.Models, pool.Device.Model)) {
			slots = append(slots, slot{i, int64(request.AllowedCounts[enough])})
		}
	}
	return slots
}

func (c *cluster) enqueue(t ticket, result vram.Result) {
	var alternatives []slot
	if t.issued = c.now; t.moves < c.policy.moves {
		alternatives = c.fits[t.job]
	}
	c.queue.push(t, *result.Choice, alternatives, c.pools)
}

// move is the operator's rule: a job that Kueue has turned away, and whose choice
// has no room, gives up its place for a different choice that has.
func (c *cluster) move() {
	// Kueue has just admitted all that it could, so these jobs claim nothing, and none is kept out by its own claim.
	c.claim()
	var staying []*lane
	unclaimed := func(s slot) bool {
		return c.vacant(s) && c.pools[s.pool].FreeDevices()-c.pools[s.pool].Waiting >= s.count
	}
	worthSolving := func(l *lane) bool {
		return l.tickets[0].issued < c.now && slices.ContainsFunc(l.alternatives, unclaimed) && !slices.Contains(staying, l)
	}
	for l := c.queue.oldest(worthSolving); l != nil; l = c.queue.oldest(worthSolving) {
		demand := c.jobs[l.tickets[0].job].demand
		other := c.policy.solve(demand, c.pools)
		if !hasRoom(other) || vram.SameDevices(*other.Choice, l.choice) || hasRoom(vram.Recheck(demand, l.choice, c.pools, byRoom)) {
			staying = append(staying, l)
			continue
		}
		t := c.queue.pop(l)
		t.moves++
		c.enqueue(t, other)
		c.claim()
	}
}
