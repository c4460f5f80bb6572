package planner_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// ending is a busy node that is expected to empty in so many minutes.
func ending(profile int, inUse int64, minutes int) planner.Node {
	node := idle(profile, 1)[0]
	node.Place, node.EmptyIn = place(profile, perNode[profile]-inUse), time.Duration(minutes)*time.Minute
	node.Place.InUse = inUse
	return node
}

// emptying is such a node off which work is kept already, so that it can be split into eighths.
func emptying(node planner.Node) planner.Node {
	options := make([]*inventory.Place, len(node.Options))
	options[eighths] = node.Options[eighths]
	node.Options, node.Emptying = options, true
	return node
}

func full(profile int) planner.Node {
	node := ending(profile, perNode[profile], 0)
	node.Options = nil
	return node
}

// describe gives each change as node>profile, with a tilde if the node has to empty first.
func describe(changes []planner.Change) string {
	var all []string
	for _, change := range changes {
		text := fmt.Sprintf("%s>%s%s(%s)", change.Node, names[change.To], map[bool]string{true: "~"}[change.Later], change.Reason)
		all = append(all, strings.TrimSuffix(text, "(Demand)"))
	}
	return strings.Join(all, " ")
}

func TestWhichNodesAreEmptied(t *testing.T) {
	large := gang(1, 8, "gpu")
	since := func(minutes int) func(*work) {
		return func(w *work) { w.Since = now.Add(-time.Duration(minutes) * time.Minute) }
	}
	nodes := func(all ...planner.Node) []planner.Node { return all }
	for name, c := range map[string]struct {
		nodes []planner.Node
		work  []work
		want  string
	}{
		"the one that is likely to empty first": {
			nodes(ending(whole, 1, 90), ending(whole, 8, 20), ending(whole, 2, 40)), small().times(1), "n1>eighths~",
		},
		"none beside an idle one":        {append(nodes(ending(whole, 1, 10)), idle(whole, 1)...), small().times(1), "n1>eighths"},
		"the one that is emptying still": {nodes(ending(whole, 1, 20), emptying(ending(whole, 1, 30))), small().times(1), "n1>eighths~"},
		"unless another is far quicker":  {nodes(ending(whole, 1, 10), emptying(ending(whole, 1, 90))), small().times(1), "n0>eighths~"},
		"several for a long line": {
			nodes(ending(whole, 1, 60), ending(whole, 1, 60), ending(whole, 1, 60)), small().times(10), "n0>eighths~ n1>eighths~",
		},
		"all that a gang needs": {nodes(ending(eighths, 9, 30), ending(eighths, 9, 40)), gang(2, 8, "gpu").times(1), "n0>whole~ n1>whole~"},
		"or none":               {nodes(ending(eighths, 9, 30), full(eighths)), gang(2, 8, "gpu").times(1), ""},

		"one that its flavor can spare":     {nodes(full(whole), ending(eighths, 9, 30), busy(eighths, 9)), large.times(1), "n1>whole~"},
		"not one that it cannot":            {nodes(full(whole), ending(eighths, 9, 30), busy(eighths, 8)), large.times(1), ""},
		"until the wait has been as long":   {nodes(full(whole), ending(eighths, 9, 30)), large.with(since(30)).times(1), "n1>whole~"},
		"or more would start than it runs":  {nodes(full(eighths), ending(whole, 8, 5)), small().times(9), "n1>eighths~"},
		"not one that older work waits for": {nodes(ending(eighths, 64, 30)), []work{small().with(since(2)), large}, ""},
		"nor work of a higher priority": {
			nodes(full(eighths), ending(whole, 8, 30)), append(small().times(50), large.with(func(w *work) { w.Priority = 1 })), "",
		},
		"an emptying node goes back to work that needs it": {
			nodes(emptying(ending(whole, 4, 30))), []work{gang(1, 4, "gpu").with(since(2)), small()}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := fleetOf(c.nodes...)
			fleet.Profiles[halves].Max = 0
			NewWithT(t).Expect(describe(planner.Plan(fleet, pending(c.work), now))).To(Equal(c.want))
		})
	}
}

// Such work would fill each GPU that frees, and the node would never empty.
func TestALongLineThatTakesEitherKindDoesNotTakeItsEmptyingNodeBack(t *testing.T) {
	oneName := func(p *inventory.Place) *inventory.Place {
		if p == nil {
			return nil
		}
		free := p.Free[p.Pools[0].Device.Resource]
		return &inventory.Place{Flavor: p.Flavor, Pools: place(whole, 0).Pools, Free: vram.Amounts{"gpu": free}, InUse: p.InUse}
	}
	node := emptying(ending(whole, 6, 30))
	node.Place, node.Options[eighths] = oneName(node.Place), oneName(node.Options[eighths])
	fleet := fleetOf(node)
	fleet.Quota = func(string, string, int64) []inventory.Allowance {
		return []inventory.Allowance{{Free: vram.Amounts{"gpu": vram.Unlimited}}}
	}
	for jobs, want := range map[int]string{2: "", 20: "n0>eighths~"} {
		NewWithT(t).Expect(describe(planner.Plan(fleet, pending(gang(1, 1, "gpu").times(jobs)), now))).To(Equal(want), "%d jobs", jobs)
	}
}

func TestTimeToEmptyGrowsWithTheJobsAndTheirAges(t *testing.T) {
	g, hours := NewWithT(t), func(all ...int) time.Duration {
		var ages []time.Duration
		for _, age := range all {
			ages = append(ages, time.Duration(age)*time.Hour)
		}
		return planner.TimeToEmpty(ages)
	}
	g.Expect([]time.Duration{hours(), hours(0), hours(1), hours(1, 1), hours(72, 0, 0)}).
		To(Equal([]time.Duration{0, 10 * time.Minute, time.Hour, 90 * time.Minute, 72 * time.Hour}))
}

func TestSteps(t *testing.T) {
	for name, c := range map[string]struct {
		// changes has a word for each, with a tilde if it is for later.
		changes string
		// reason is that of the first change, if it is not Demand.
		reason          planner.Reason
		unwanted        time.Duration
		slots           int
		start, giveBack []string
	}{
		"a node goes on emptying":                  {changes: "e~ b~", slots: 1},
		"beside another if there is a slot":        {changes: "b~ e~ c~", slots: 2, start: []string{"b"}},
		"it makes way for an idle one":             {changes: "a e~", slots: 1, giveBack: []string{"e"}},
		"which need not wait if there is a slot":   {changes: "a e~", slots: 2, start: []string{"a"}},
		"but not for a reserve":                    {changes: "a e~", reason: planner.MinFree, slots: 1},
		"nor for less waste":                       {changes: "a e~", reason: planner.LessWaste, slots: 1},
		"which gets a slot that is free":           {changes: "a e~", reason: planner.LessWaste, slots: 2, start: []string{"a"}},
		"it outlasts a short pause in the demand":  {unwanted: planner.GiveBackAfter - 1, slots: 1},
		"but not a long one":                       {unwanted: planner.GiveBackAfter, slots: 1, giveBack: []string{"e"}},
		"nor the loss of its slot to other change": {changes: "e~", slots: 0, giveBack: []string{"e"}},
	} {
		var changes []planner.Change
		for word := range strings.FieldsSeq(c.changes) {
			changes = append(changes, planner.Change{Node: word[:1], Reason: cmp.Or(c.reason, planner.Demand), Later: len(word) > 1})
			c.reason = ""
		}
		start, giveBack := planner.Steps(changes, []planner.Emptying{{Node: "e", Unwanted: c.unwanted}}, c.slots)
		var started []string
		for _, change := range start {
			started = append(started, change.Node)
		}
		if !slices.Equal(started, c.start) || !slices.Equal(giveBack, c.giveBack) {
			t.Errorf("%s: it starts %v and gives back %v", name, started, giveBack)
		}
	}
}

func TestAReserveOfFreeDevices(t *testing.T) {
	large := gang(1, 8, "gpu")
	for name, c := range map[string]struct {
		nodes []planner.Node
		work  []work
		want  string
	}{
		"is made ahead of demand":   {nodes: idle(whole, 3), want: "n0>eighths(MinFree)"},
		"once":                      {nodes: append(idle(whole, 2), busy(eighths, 20))},
		"and again as work uses it": {append(idle(whole, 2), busy(eighths, 20)), small().times(1), "n0>eighths(MinFree)"},
		"from a node that can be spared": {
			nodes: []planner.Node{ending(whole, 2, 30), busy(whole, 2)}, want: "n0>eighths~(MinFree)",
		},
		"and from no other":                          {nodes: []planner.Node{ending(whole, 2, 30), busy(whole, 1)}},
		"work with nodes of its own waits for those": {nodes: append(idle(eighths, 1), full(whole)), work: large.times(1)},
		"work without takes it":                      {idle(eighths, 1), large.times(1), "n0>whole"},
		"and so does a longer line":                  {append(idle(eighths, 1), full(whole)), large.times(21), "n0>whole"},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := fleetOf(c.nodes...)
			fleet.Profiles[eighths].MinFree = 20
			NewWithT(t).Expect(describe(planner.Plan(fleet, pending(c.work), now))).To(Equal(c.want))
		})
	}
}

func TestRunningWorkThatWouldHaveTakenLess(t *testing.T) {
	running := func(pods, needed, held int64) inventory.Running {
		takes := func(_ *inventory.Place, device vram.Device) bool { return device.GiB >= needed }
		return inventory.Running{Queue: "all", Since: now, Pods: pods, GiB: held, Takes: takes}
	}
	in := func(queue string, r inventory.Running) inventory.Running { r.Queue = queue; return r }
	for name, c := range map[string]struct {
		nodes   []planner.Node
		running inventory.Running
		work    []work
		want    string
	}{
		"splits an idle node as finely as it can use": {nodes: idle(whole, 2), running: running(1, 10, 192), want: "n0>eighths(LessWaste)"},
		"and no finer": {
			nodes: idle(whole, 2), running: running(20, 30, 192), want: "n0>halves(LessWaste) n1>halves(LessWaste)",
		},
		"not while such devices are free": {nodes: append(idle(whole, 1), busy(eighths, 3)), running: running(3, 10, 192)},
		"nor for a small gain":            {nodes: idle(whole, 1), running: running(1, 10, 96)},
		"nor without quota":               {nodes: idle(whole, 1), running: in("none", running(9, 10, 192))},
		"it empties no node":              {nodes: []planner.Node{ending(whole, 1, 10), busy(whole, 8)}, running: running(9, 10, 192)},
		"waiting work comes first":        {nodes: idle(whole, 1), running: running(9, 10, 192), work: gang(1, 1, "gpu").times(1)},
		"it joins a node too":             {nodes: idle(eighths, 1), running: running(4, 150, 256), want: "n0>whole(LessWaste)"},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := fleetOf(c.nodes...)
			fleet.Running = []inventory.Running{c.running}
			NewWithT(t).Expect(describe(planner.Plan(fleet, pending(c.work), now))).To(Equal(c.want))
		})
	}
}
