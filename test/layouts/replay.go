package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	tick = 5 * time.Second
	// changeTime is how long a node is out of service.
	changeTime = 3 * time.Minute

	// These are a policy's defaults, but for maxParallel.
	demandFor, idleFor, cooldown = 30 * time.Second, 2 * time.Minute, 10 * time.Minute
	maxParallel                  = 2

	gpu corev1.ResourceName = "amd.com/gpu"
)

// The layouts.
const (
	whole = iota
	split
)

var pools = []vram.Pool{whole: poolOf("whole", kaiwo.Whole, 1), split: poolOf("split", kaiwo.Partitioned, 8)}

func poolOf(name string, kind kaiwo.DeviceKind, perGPU int64) vram.Pool {
	return vram.Pool{
		Flavor: name, Device: vram.Device{Vendor: kaiwo.AMD, Model: "mi300x", Kind: kind, Resource: gpu, GiB: 192 / perGPU, PerGPU: perGPU},
		Nodes: []vram.NodeGroup{{Count: nodes, Devices: gpusPerNode * perGPU, GPUs: gpusPerNode}},
	}
}

func devicesOf(layout int) int64 { return pools[layout].Nodes[0].Devices }

// strategy is how many nodes start out split, and whether the planner may change that.
type strategy struct {
	split   int
	follows bool
}

type node struct {
	layout                   int
	free                     int64
	readyAt, idleSince, rest time.Duration
}

// lane holds the waiting jobs with one choice, the oldest first.
type lane struct {
	inventory.PodSet
	layout int
	jobs   []job
}

type cluster struct {
	now   time.Duration
	nodes []node
	// lanes are by job.gpus.
	lanes   map[int32]*lane
	endings map[time.Duration][]func()
	figures figures
}

// replay goes on until every job has started, so that none drops out by waiting long.
func replay(jobs []job, s strategy) figures {
	c := cluster{lanes: map[int32]*lane{}, endings: map[time.Duration][]func(){}}
	for i := range nodes {
		layout := whole
		if i < s.split {
			layout = split
		}
		c.nodes = append(c.nodes, node{layout: layout, free: devicesOf(layout)})
	}
	for waiting := 0; len(jobs) > 0 || waiting > 0; c.now += tick {
		for _, end := range c.endings[c.now] {
			end()
		}
		delete(c.endings, c.now)
		for ; len(jobs) > 0 && jobs[0].arrival <= c.now; jobs, waiting = jobs[1:], waiting+1 {
			l := c.laneOf(jobs[0], s)
			l.jobs = append(l.jobs, jobs[0])
		}
		for c.admitOne() {
			waiting--
		}
		if s.follows && waiting > 0 {
			c.plan()
		}
	}
	return c.figures
}

// laneOf asks the solver. Where nothing is ever split, a small job asks for a whole GPU.
func (c *cluster) laneOf(j job, s strategy) *lane {
	if c.lanes[j.gpus] == nil {
		request := vram.Request{Kind: kaiwo.Whole, Count: j.gpus}
		if j.gpus == 0 {
			if request.TotalBytes = 20 << 30; s.split > 0 {
				request.Kind = kaiwo.Partitioned
			}
		}
		choice := *vram.Solve(vram.Demand{Request: request}, pools, vram.Policy{DefaultVendor: kaiwo.AMD}).Choice
		c.lanes[j.gpus] = &lane{
			PodSet: inventory.PodSet{Key: fmt.Sprint(j.gpus), Reach: fmt.Sprint(j.gpus), Choice: choice, Replicas: 1, Needs: vram.Amounts{gpu: int64(choice.Count)}},
			layout: slices.IndexFunc(pools, func(pool vram.Pool) bool { return vram.Covers(choice, pool) }),
		}
	}
	return c.lanes[j.gpus]
}

// admitOne is Kueue: the oldest job that fits goes to the fullest node that holds it.
func (c *cluster) admitOne() bool {
	var first *lane
	var target *node
	for _, l := range c.lanes {
		if len(l.jobs) > 0 && (first == nil || l.jobs[0].arrival < first.jobs[0].arrival) {
			if n := c.fullest(l); n != nil {
				first, target = l, n
			}
		}
	}
	if first == nil {
		return false
	}
	j, count := first.jobs[0], first.Needs[gpu]
	first.jobs, target.free = first.jobs[1:], target.free-count
	end := c.now + j.runtime.Truncate(tick) + tick
	c.endings[end] = append(c.endings[end], func() { target.free, target.idleSince = target.free+count, end })
	// Waiting for the next tick is no wait.
	c.figures.add(j, (c.now - j.arrival).Truncate(tick))
	return true
}

func (c *cluster) fullest(l *lane) (best *node) {
	for i := range c.nodes {
		if n := &c.nodes[i]; n.layout == l.layout && n.readyAt <= c.now && n.free >= l.Needs[gpu] && (best == nil || n.free < best.free) {
			best = n
		}
	}
	return best
}

func placeOf(layout int, free int64) *inventory.Place {
	return &inventory.Place{Flavor: pools[layout].Flavor, Pools: pools[layout : layout+1], Free: vram.Amounts{gpu: free}}
}

func (c *cluster) plan() {
	fleet := planner.Fleet{
		Profiles: []planner.Profile{whole: {Max: nodes}, split: {Max: nodes}},
		Quota: func(string, string, int64) []inventory.Allowance {
			return []inventory.Allowance{{Free: vram.Amounts{gpu: vram.Unlimited}}}
		},
	}
	slots, anyIdle := maxParallel, false
	for i, n := range c.nodes {
		seen := planner.Node{Name: strconv.Itoa(i), Profile: n.layout, Place: placeOf(n.layout, n.free)}
		if n.readyAt > c.now {
			slots--
		} else if n.free == devicesOf(n.layout) && c.now >= n.idleSince+idleFor && c.now >= n.rest {
			seen.Options, anyIdle = []*inventory.Place{placeOf(whole, devicesOf(whole)), placeOf(split, devicesOf(split))}, true
		}
		fleet.Nodes = append(fleet.Nodes, seen)
	}
	if !anyIdle || slots == 0 {
		return
	}
	var start time.Time
	var waiting []inventory.Waiting
	for _, l := range c.lanes {
		for _, j := range l.jobs {
			waiting = append(waiting, inventory.Waiting{Since: start.Add(j.arrival), Sets: []inventory.PodSet{l.PodSet}})
		}
	}
	changes := planner.Plan(fleet, waiting, start.Add(c.now-demandFor))
	for _, change := range changes[:min(len(changes), slots)] {
		i := slices.IndexFunc(fleet.Nodes, func(n planner.Node) bool { return n.Name == change.Node })
		ready := c.now + changeTime
		c.nodes[i] = node{layout: change.To, free: devicesOf(change.To), readyAt: ready, idleSince: ready, rest: ready + cooldown}
		c.figures.changes++
	}
}
