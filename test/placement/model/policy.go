package model

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	// ChangeTime is how long a node is out of service while it is re-partitioned.
	ChangeTime = 3 * Minute
	// planEvery is how often the policy looks. The real one looks at every change, and so acts a little sooner.
	planEvery Seconds = 10
)

// Policy is a PartitioningPolicy over the whole fleet.
type Policy struct {
	// MinFree has an entry for each profile, by its cut.
	MinFree                                map[int64]int64
	DemandFor, IdleFor, Cooldown, EmptyFor Seconds
	MaxParallel                            int
}

// DefaultPolicy returns a policy with a profile for each cut, and the defaults of the API.
func DefaultPolicy(cuts ...int64) Policy {
	p := Policy{MinFree: map[int64]int64{}, DemandFor: 30, IdleFor: 2 * Minute, Cooldown: 10 * Minute, EmptyFor: 4 * Hour, MaxParallel: 1}
	for _, cut := range cuts {
		p.MinFree[cut] = 0
	}
	return p
}

func (p *Policy) cuts() []int64 {
	return slices.Sorted(maps.Keys(p.MinFree))
}

// change is a decision to give a node another layout.
type change struct {
	to *flavor
	// decided is when it was made, and wanted when a plan last called for it. done is zero while the node empties.
	decided, wanted, done Seconds
}

func (n *node) emptying() bool {
	return n.change != nil && n.change.done == 0
}

// advanceChanges models the controller of NodePartitionings.
func (c *cluster) advanceChanges() {
	if c.policy == nil {
		return
	}
	for _, n := range c.nodes {
		switch {
		case n.change == nil:
		case n.emptying() && len(n.runs) == 0:
			n.change.done = c.now + ChangeTime
			c.Changes++
		case n.emptying() && c.now >= n.change.decided+c.policy.EmptyFor:
			n.set(n.free, true)
			n.change, n.cooldownEnd = nil, c.now+c.policy.Cooldown
		case !n.emptying() && c.now >= n.change.done:
			n.join(n.change.to)
			n.change, n.idleSince, n.cooldownEnd = nil, c.now, c.now+c.policy.Cooldown
		}
	}
}

// plan models the controller of PartitioningPolicies, around the real planner.
func (c *cluster) plan() {
	cuts := c.policy.cuts()
	fleet := planner.Fleet{Running: c.flexibleWork(), Quota: func(string, string, int64) []inventory.Allowance { return unlimited }}
	for _, cut := range cuts {
		fleet.Profiles = append(fleet.Profiles, planner.Profile{Max: len(c.nodes), MinFree: c.policy.MinFree[cut]})
	}
	longestIdleFirst := slices.Clone(c.nodes)
	slices.SortStableFunc(longestIdleFirst, func(a, b *node) int { return int(a.idleSince - b.idleSince) })
	for _, n := range longestIdleFirst {
		fleet.Nodes = append(fleet.Nodes, c.describe(n, cuts))
	}
	named := func(name string) *node {
		index, _ := strconv.Atoi(name) // describe wrote it.
		return c.nodes[index]
	}
	changes := slices.DeleteFunc(planner.Plan(fleet, c.pendingWork(), at(c.now)), func(change planner.Change) bool {
		n := named(change.Node)
		if n.emptying() {
			n.change.wanted = c.now
		}
		// An idle node has to rest before it is changed.
		return change.Later && len(n.runs) == 0
	})
	slots := c.policy.MaxParallel
	var emptying []planner.Emptying
	for _, n := range c.nodes {
		if n.emptying() {
			emptying = append(emptying, planner.Emptying{Node: strconv.Itoa(n.index), Unwanted: (c.now - n.change.wanted).duration()})
		} else if n.change != nil {
			slots--
		}
	}
	start, giveBack := planner.Steps(changes, emptying, slots)
	for _, name := range giveBack {
		n := named(name)
		n.set(n.free, true)
		n.change = nil
	}
	for _, decided := range start {
		n := named(decided.Node)
		n.set(n.free, false)
		n.change = &change{to: c.flavorOf(n.flavor.layout.WithCut(cuts[decided.To])), decided: c.now, wanted: c.now}
	}
	c.advanceChanges()
}

var unlimited = []inventory.Allowance{{Free: vram.Amounts{gpu: vram.Unlimited}}}

func at(moment Seconds) time.Time {
	return time.Unix(int64(moment), 0)
}

// describe returns a node as the planner takes it.
func (c *cluster) describe(n *node, cuts []int64) planner.Node {
	idle := func(f *flavor) *inventory.Place { return f.places[len(f.places)-1] }
	seen := planner.Node{Name: strconv.Itoa(n.index), Profile: slices.Index(cuts, n.flavor.layout.Cut), Place: n.flavor.places[n.free]}
	if n.change != nil && !n.emptying() {
		seen.Profile, seen.Place = slices.Index(cuts, n.change.to.layout.Cut), idle(n.change.to)
		return seen
	}
	ages := make([]time.Duration, len(n.runs))
	for i, r := range n.runs {
		ages[i] = (c.now - r.Start).duration()
	}
	seen.EmptyIn, seen.Emptying = planner.TimeToEmpty(ages), n.emptying()
	if len(n.runs) == 0 {
		seen.EmptyIn = max(0, n.idleSince+c.policy.IdleFor-c.now).duration()
	} else if seen.EmptyIn > c.policy.EmptyFor.duration() && !seen.Emptying {
		return seen
	}
	if c.now < n.cooldownEnd {
		return seen
	}
	if !seen.Emptying {
		seen.DemandFor = c.policy.DemandFor.duration()
	}
	seen.Options = make([]*inventory.Place, len(cuts))
	for i, cut := range cuts {
		if to := c.flavorOf(n.flavor.layout.WithCut(cut)); !seen.Emptying || to == n.change.to {
			seen.Options[i] = idle(to)
		}
	}
	return seen
}

// pendingWork lists the waiting jobs by their first choice, as the planner gets them.
func (c *cluster) pendingWork() []inventory.Waiting {
	var waiting []inventory.Waiting
	for _, group := range c.waiting {
		choice := group.list[0]
		key, needs := fmt.Sprint(choice.Count, choice.Affinity), vram.Amounts{gpu: int64(choice.Count)}
		sets := []inventory.PodSet{{Key: key, Reach: key, Choice: choice, Replicas: 1, Needs: needs}}
		for _, job := range group.pending {
			waiting = append(waiting, inventory.Waiting{Order: job, Since: at(c.jobs[job].Arrival), Sets: sets})
		}
	}
	return waiting
}

// flexibleWork lists the running jobs that allow partitions, with those together that hold and need the same.
func (c *cluster) flexibleWork() []inventory.Running {
	type key struct {
		held, needed int64
		models       string
	}
	var all []inventory.Running
	index := map[key]int{}
	for _, r := range c.running {
		job := c.jobs[r.Job]
		request := &job.Demand.Request
		if !request.AllowPartitions {
			continue
		}
		k := key{r.GiB(), (request.TotalBytes - 1) >> 30, strings.Join(request.Models, " ")}
		i, known := index[k]
		if !known {
			i, index[k] = len(all), len(all)
			takes := func(_ *inventory.Place, device vram.Device) bool { return request.ServedByOne(device) }
			all = append(all, inventory.Running{Since: at(job.Arrival), GiB: k.held, Takes: takes})
		}
		all[i].Pods++
		if at(job.Arrival).Before(all[i].Since) {
			all[i].Since = at(job.Arrival)
		}
	}
	return all
}
