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
	// tick is the step of simulated time.
	tick = 5 * time.Second
	// changeTime is how long a node is out of service while it is re-partitioned.
	changeTime = 3 * time.Minute

	// These are the settings of the simulated PartitioningPolicy. All but maxParallel are the defaults.
	demandFor, idleFor, cooldown = 30 * time.Second, 2 * time.Minute, 10 * time.Minute
	maxParallel                  = 2

	gpu corev1.ResourceName = "amd.com/gpu"
)

// A node has one of two layouts: whole GPUs, or each GPU split into eight. They are indexes into pools.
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

// devicesOf returns the number of devices that a node has in the layout.
func devicesOf(layout int) int64 { return pools[layout].Nodes[0].Devices }

// strategy says how many nodes start out split, and whether a PartitioningPolicy may change that.
type strategy struct {
	split      int
	usesPolicy bool
}

// node is one simulated node.
type node struct {
	layout int
	// free is the number of unused devices.
	free int64
	// These are when the node's last re-partitioning ends, when a job last ended on it, and when it may be changed again.
	readyAt, idleSince, cooldownEnd time.Duration
}

// jobClass holds the waiting jobs of one size, the oldest first. They all have the same choice of devices, and so need
// the same layout.
type jobClass struct {
	inventory.PodSet
	layout int
	jobs   []job
}

// cluster is the state of one replay.
type cluster struct {
	now   time.Duration
	nodes []node
	// classes holds the waiting jobs by job.gpus.
	classes map[int32]*jobClass
	// endings holds, by time, the functions that free the devices of the jobs that end then.
	endings map[time.Duration][]func()
	figures figures
}

// replay simulates the jobs under a strategy and returns their waits. It goes on until every job has started, so that
// none drops out by waiting long.
func replay(jobs []job, s strategy) figures {
	c := cluster{classes: map[int32]*jobClass{}, endings: map[time.Duration][]func(){}}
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
			l := c.classOf(jobs[0], s)
			l.jobs = append(l.jobs, jobs[0])
		}
		for c.admitOne() {
			waiting--
		}
		if s.usesPolicy && waiting > 0 {
			c.repartition()
		}
	}
	return c.figures
}

// classOf returns the class of a job, and asks the solver for its choice the first time. If the strategy splits no
// node, a small job asks for a whole GPU.
func (c *cluster) classOf(j job, s strategy) *jobClass {
	if c.classes[j.gpus] == nil {
		request := vram.Request{Kind: kaiwo.Whole, Count: j.gpus}
		if j.gpus == 0 {
			request.TotalBytes = 20 << 30
			if s.split > 0 {
				request.Kind = kaiwo.Partitioned
			}
		}
		choice := *vram.Solve(vram.Demand{Request: request}, pools, vram.Policy{DefaultVendor: kaiwo.AMD}).Choice
		c.classes[j.gpus] = &jobClass{
			PodSet: inventory.PodSet{
				Key:      fmt.Sprint(j.gpus),
				Reach:    fmt.Sprint(j.gpus),
				Choice:   choice,
				Replicas: 1,
				Needs:    vram.Amounts{gpu: int64(choice.Count)},
			},
			layout: slices.IndexFunc(pools, func(pool vram.Pool) bool { return vram.Covers(choice, pool) }),
		}
	}
	return c.classes[j.gpus]
}

// admitOne models Kueue: the oldest job that fits goes to the fullest node that holds it. It reports whether a job started.
func (c *cluster) admitOne() bool {
	var first *jobClass
	var target *node
	for _, l := range c.classes {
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

// fullest returns the node in service with the fewest free devices that can still take a job of the class, or nil.
func (c *cluster) fullest(l *jobClass) (best *node) {
	for i := range c.nodes {
		if n := &c.nodes[i]; n.layout == l.layout && n.readyAt <= c.now && n.free >= l.Needs[gpu] && (best == nil || n.free < best.free) {
			best = n
		}
	}
	return best
}

// placeOf describes a node's layout and free devices in the form that the planner takes.
func placeOf(layout int, free int64) *inventory.Place {
	return &inventory.Place{Flavor: pools[layout].Flavor, Pools: pools[layout : layout+1], Free: vram.Amounts{gpu: free}}
}

// repartition models the PartitioningPolicy: it asks the planner which idle nodes to change for the waiting jobs, and
// starts those changes.
func (c *cluster) repartition() {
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
		} else if n.free == devicesOf(n.layout) && c.now >= n.idleSince+idleFor && c.now >= n.cooldownEnd {
			seen.Options, anyIdle = []*inventory.Place{placeOf(whole, devicesOf(whole)), placeOf(split, devicesOf(split))}, true
		}
		fleet.Nodes = append(fleet.Nodes, seen)
	}
	if !anyIdle || slots == 0 {
		return
	}
	var start time.Time
	var waiting []inventory.Waiting
	for _, l := range c.classes {
		for _, j := range l.jobs {
			waiting = append(waiting, inventory.Waiting{Since: start.Add(j.arrival), Sets: []inventory.PodSet{l.PodSet}})
		}
	}
	changes := planner.Plan(fleet, waiting, start.Add(c.now-demandFor))
	for _, change := range changes[:min(len(changes), slots)] {
		i := slices.IndexFunc(fleet.Nodes, func(n planner.Node) bool { return n.Name == change.Node })
		ready := c.now + changeTime
		c.nodes[i] = node{layout: change.To, free: devicesOf(change.To), readyAt: ready, idleSince: ready, cooldownEnd: ready + cooldown}
		c.figures.changes++
	}
}
