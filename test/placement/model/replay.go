package model

import (
	"container/heap"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// Seconds is a point in simulated time, or a length of it.
type Seconds int64

// Lengths of time.
const (
	Minute Seconds = 60
	Hour           = 60 * Minute
	// SubmitTime is how long Kueue takes to see a job. Others can meanwhile take the room that the solver saw.
	SubmitTime Seconds = 1

	never = Seconds(math.MaxInt64)
)

func (s Seconds) duration() time.Duration {
	return time.Duration(s) * time.Second
}

// Job is one simulated job with a single replica. Alike jobs should share their Demand, which is then solved less often.
type Job struct {
	Demand           *vram.Demand
	Arrival, Runtime Seconds
}

// Run is where and when a job ran.
type Run struct {
	// Job and Node are indexes into the replay's jobs and fleet, and Layout is the node as it then was.
	Job, Node  int
	Layout     Node
	Devices    int64
	Start, End Seconds
	// Choices counts those for which the job waited: its own, and one for each standby.
	Choices int
}

// GiB is the memory that the run held.
func (r Run) GiB() int64 {
	return r.Devices * r.Layout.DeviceGiB()
}

// Outcome is what happened in a replay.
type Outcome struct {
	// Runs are in the order of their starts.
	Runs []Run
	// Changes counts the changes of layout.
	Changes int
}

// cluster is the state of one replay: the simulated nodes, the queue and the running jobs.
type cluster struct {
	Outcome

	picker Picker
	// policy is nil if the layouts are fixed.
	policy *Policy
	jobs   []Job
	now    Seconds

	nodes []*node
	// flavors are in the queue's order, and include those without nodes. possible has each of them with all the nodes that it could have.
	flavors  []*flavor
	possible []vram.Pool
	// untried has the jobs that Kueue has yet to see, and waiting those that it has turned away.
	untried, waiting queue
	running          byEnd
	// solved has the choices of each demand that has been seen, which are nil if they depend on the room.
	solved map[*vram.Demand]*choices
}

// Replay runs the jobs, which are sorted by arrival, until all have ended. The policy may be nil.
func Replay(fleet Fleet, jobs []Job, picker Picker, policy *Policy) (Outcome, error) {
	c := newCluster(fleet, jobs, picker, policy)
	var busyAt Seconds
	for next := 0; c.now != never; c.now = c.nextEvent(next) {
		c.finish()
		c.advanceChanges()
		c.admit(&c.waiting)
		c.admit(&c.untried)
		c.addStandbys()
		c.admit(&c.waiting)
		if c.policy != nil && c.now%planEvery == 0 {
			c.plan()
			c.admit(&c.waiting)
		}
		for ; next < len(jobs) && jobs[next].Arrival <= c.now; next++ {
			if err := c.submit(next); err != nil {
				return Outcome{}, err
			}
		}
		if len(c.running) > 0 || len(c.waiting) == 0 {
			busyAt = c.now
		} else if c.now > busyAt+24*Hour {
			return Outcome{}, errors.New("jobs have waited for a day on an idle cluster")
		}
	}
	return c.Outcome, nil
}

func newCluster(fleet Fleet, jobs []Job, picker Picker, policy *Policy) *cluster {
	c := &cluster{picker: picker, policy: policy, jobs: jobs, solved: map[*vram.Demand]*choices{}}
	// The nodes point into the runs, which must therefore never move.
	c.Runs = make([]Run, 0, len(jobs))
	var cuts []int64
	if policy != nil {
		cuts = policy.cuts()
	}
	for _, layout := range fleet.Layouts(cuts...) {
		c.flavors = append(c.flavors, newFlavor(layout))
		if policy != nil {
			pool := newFlavor(layout).pool
			pool.Nodes[0].Count = 1
			c.possible = append(c.possible, pool)
		}
	}
	for i, given := range fleet {
		c.nodes = append(c.nodes, &node{index: i})
		c.nodes[i].join(c.flavorOf(given))
	}
	return c
}

func (c *cluster) flavorOf(layout Node) *flavor {
	return c.flavors[slices.IndexFunc(c.flavors, func(f *flavor) bool { return f.layout == layout })]
}

// present returns the pools that have nodes.
func (c *cluster) present() []vram.Pool {
	pools := make([]vram.Pool, 0, len(c.flavors))
	for _, f := range c.flavors {
		if len(f.nodes) > 0 {
			pools = append(pools, f.pool)
		}
	}
	return pools
}

// nextEvent returns when anything next happens, given the index of the next job to arrive.
func (c *cluster) nextEvent(next int) Seconds {
	if len(c.untried) > 0 {
		return c.now + SubmitTime
	}
	wake := never
	if next < len(c.jobs) {
		wake = c.jobs[next].Arrival
	}
	if len(c.running) > 0 {
		wake = min(wake, c.running[0].End)
	}
	if c.policy != nil && len(c.Runs) < len(c.jobs) {
		wake = min(wake, c.now/planEvery*planEvery+planEvery)
	}
	return wake
}

// finish frees the devices of the jobs that have ended by now.
func (c *cluster) finish() {
	for len(c.running) > 0 && c.running[0].End <= c.now {
		r := c.running[0]
		heap.Pop(&c.running)
		n := c.nodes[r.Node]
		n.set(n.free+r.Devices, n.inService)
		n.runs, n.idleSince = slices.DeleteFunc(n.runs, func(other *Run) bool { return other == r }), c.now
	}
}

// admit models Kueue: the oldest job that fits starts, until none fits. Each choice gets the first flavor that holds it, and there the
// fullest node. Of several choices that get one, the operator keeps the best.
func (c *cluster) admit(from *queue) {
	for group := from.oldest((*choiceGroup).admissible); group != nil; group = from.oldest((*choiceGroup).admissible) {
		var offers []slot
		for _, slots := range group.slots {
			if first := slices.IndexFunc(slots, slot.isFree); first >= 0 {
				offers = append(offers, slots[first])
			}
		}
		s := slices.MinFunc(offers, c.picker.compare)
		job, n := from.pop(group), s.fullest(s.count)
		n.set(n.free-s.count, true)
		end := c.now + c.jobs[job].Runtime
		c.Runs = append(c.Runs, Run{
			Job: job, Node: n.index, Layout: s.layout, Devices: s.count, Start: c.now, End: end, Choices: len(group.list),
		})
		n.runs = append(n.runs, &c.Runs[len(c.Runs)-1])
		heap.Push(&c.running, &c.Runs[len(c.Runs)-1])
	}
}

// submit chooses devices for a job that has just arrived. Those that arrived with it have reserved theirs, which are no room.
func (c *cluster) submit(index int) error {
	demand := c.jobs[index].Demand
	known, seen := c.solved[demand]
	if known != nil {
		c.untried.push(index, known)
		return nil
	}
	present := c.present()
	for _, group := range c.untried {
		vram.Claim(present, group.list[0], int64(len(group.pending)))
	}
	choice, refusal := c.picker.choose(*demand, present, c.possible)
	if choice == nil {
		return fmt.Errorf("job %d can never run: %s", index, refusal.Message)
	}
	own := newChoices([]kaiwo.Choice{*choice}, c.flavors)
	c.solved[demand] = nil
	if seen && vram.Solve(*demand, except(slices.Concat(present, c.possible), own.list), byWaste).Refusal != nil {
		own.complete, c.solved[demand] = true, own
	}
	c.untried.push(index, own)
	return nil
}

// addStandbys models the operator: each job that Kueue has just turned away also waits for its other choices, at its own place.
func (c *cluster) addStandbys() {
	for len(c.untried) > 0 {
		group := c.untried.oldest(func(*choiceGroup) bool { return true })
		job := c.untried.pop(group)
		if group.complete || c.picker.pinned {
			c.waiting.push(job, group.choices)
			continue
		}
		list := slices.Clone(group.list)
		for len(list) <= maxStandbys {
			next, _ := c.picker.choose(*c.jobs[job].Demand, except(c.present(), list), nil)
			if next == nil {
				break
			}
			list = append(list, *next)
		}
		c.waiting.push(job, newChoices(list, c.flavors))
	}
}

// byEnd is a heap of runs, with the one that ends first on top.
type byEnd []*Run

func (h byEnd) Len() int           { return len(h) }
func (h byEnd) Less(i, j int) bool { return h[i].End < h[j].End }
func (h byEnd) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byEnd) Push(r any)        { *h = append(*h, r.(*Run)) }

func (h *byEnd) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
