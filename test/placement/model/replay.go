package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// run is where and when a job ran.
type run struct {
	slot

	job, node  int
	start, end seconds
}

// cluster is the state of one replay: the simulated nodes, the queue and the running jobs.
type cluster struct {
	policy policy
	jobs   []job
	now    seconds

	pools []vram.Pool
	// free has the unused devices of each node, pool by pool.
	free [][]int64
	// untried has the jobs that Kueue has yet to see, and waiting those that it has turned away.
	untried, waiting queue
	// running is sorted by end, and started by start.
	running, started []run
}

// replay runs the jobs, which are sorted by arrival, until all have ended, and returns their runs. Kueue sees a
// submission one second later, so others can take the room that the solver saw.
func replay(f fleet, jobs []job, p policy) ([]run, error) {
	c := cluster{policy: p, jobs: jobs, pools: f.idlePools()}
	for _, one := range f {
		c.free = append(c.free, slices.Repeat([]int64{one.perNode}, int(one.nodes)))
	}
	const never = seconds(math.MaxInt64)
	for next := 0; c.now != never; {
		c.finish()
		c.admit(&c.waiting)
		c.admit(&c.untried)
		c.addStandbys()
		c.admit(&c.waiting)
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
		if len(c.untried) > 0 {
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

// admit models Kueue: the oldest job that fits starts, until none fits. Each choice gets the first flavor that holds it, and there the
// fullest node. Of several choices that get one, the operator keeps the best.
func (c *cluster) admit(from *queue) {
	for group := from.oldest(c.admissible); group != nil; group = from.oldest(c.admissible) {
		var offers []slot
		for _, slots := range group.slots {
			if first := slices.IndexFunc(slots, c.hasNodeFor); first >= 0 {
				offers = append(offers, slots[first])
			}
		}
		s := slices.MinFunc(offers, func(a, b slot) int { return c.policy.compare(c.pools, a, b) })
		job, node := from.pop(group), slices.Index(c.free[s.pool], c.leastFree(s))
		c.adjust(s.pool, node, -s.count)

		r := run{slot: s, job: job, node: node, start: c.now, end: c.now + c.jobs[job].runtime}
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
func (c *cluster) admissible(group *choiceGroup) bool {
	return slices.ContainsFunc(group.slots, func(slots []slot) bool { return slices.ContainsFunc(slots, c.hasNodeFor) })
}

// submit chooses devices for a job that has just arrived. Those that arrived with it have reserved theirs, which are no room.
func (c *cluster) submit(index int) error {
	choice, refusal := c.policy.choose(c.jobs[index].demand, c.pools, nil)
	if choice == nil {
		return fmt.Errorf("job %d can never run: %s", index, cmp.Or(refusal, &vram.Refusal{}).Message)
	}
	vram.Claim(c.pools, *choice, 1)
	c.untried.push(index, []kaiwo.Choice{*choice}, c.pools)
	return nil
}

// addStandbys models the operator: each job that Kueue has just turned away also waits for its other choices, at its own place.
func (c *cluster) addStandbys() {
	for i := range c.pools {
		c.pools[i].Waiting = 0
	}
	for len(c.untried) > 0 {
		group := c.untried.oldest(func(*choiceGroup) bool { return true })
		job, choices := c.untried.pop(group), slices.Clone(group.choices)
		for !c.policy.pinned && len(choices) <= maxStandbys {
			next, _ := c.policy.choose(c.jobs[job].demand, c.pools, choices)
			if next == nil {
				break
			}
			choices = append(choices, *next)
		}
		c.waiting.push(job, choices, c.pools)
	}
}
