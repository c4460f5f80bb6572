package planner_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/partitioning/planner"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

const (
	whole = iota
	halves
	eighths
)

var (
	now     = time.Unix(1e9, 0)
	perNode = []int64{whole: 8, halves: 16, eighths: 64}
	names   = []string{whole: "whole", halves: "halves", eighths: "eighths"}
	// The resource stands for the layout, and any partition will do for work that asks for "part".
	resources = []corev1.ResourceName{whole: "gpu", halves: "part", eighths: "part"}
)

func place(profile int, free int64) *inventory.Place {
	return &inventory.Place{
		Flavor: names[profile], Pools: []vram.Pool{{Device: vram.Device{Resource: resources[profile], GiB: 192 * 8 / perNode[profile]}}},
		Free: vram.Amounts{resources[profile]: free}, WholeGPUs: map[int]int64{whole: perNode[whole]}[profile],
	}
}

func busy(profile int, free int64) planner.Node {
	return planner.Node{Profile: profile, Place: place(profile, free)}
}

func idle(profile, count int) []planner.Node {
	node := busy(profile, perNode[profile])
	for option, devices := range perNode {
		node.Options = append(node.Options, place(option, devices))
	}
	return slices.Repeat([]planner.Node{node}, count)
}

// fleetOf has no bounds, and a queue called team with a quarter of every flavor.
func fleetOf(nodes ...planner.Node) planner.Fleet {
	fleet, present := planner.Fleet{Nodes: slices.Clone(nodes)}, map[string]int64{}
	for range names {
		fleet.Profiles = append(fleet.Profiles, planner.Profile{Max: math.MaxInt})
	}
	for i, node := range nodes {
		fleet.Nodes[i].Name = fmt.Sprint("n", i)
		present[node.Place.Flavor]++
	}
	fleet.Quota = func(queue, flavor string, added int64) []inventory.Allowance {
		profile := slices.Index(names, flavor)
		total := (present[flavor] + added) * perNode[profile]
		free := map[string]int64{"all": total, "team": total / 4, "static": 3 * int64(profile/eighths)}[queue]
		return []inventory.Allowance{{Account: queue + flavor, Free: vram.Amounts{resources[profile]: free}}}
	}
	return fleet
}

type work inventory.Waiting

func gang(replicas int64, count int32, name corev1.ResourceName) work {
	return work{Queue: "all", Since: now.Add(-time.Minute), Sets: []inventory.PodSet{{
		Key: fmt.Sprint(count, name), Reach: string(name), Choice: kaiwo.Choice{Resource: name, Count: count},
		Replicas: replicas, Needs: vram.Amounts{name: int64(count)},
	}}}
}

func small() work { return gang(1, 1, "part") }

func (w work) with(change func(*work)) work {
	w.Sets = slices.Clone(w.Sets)
	change(&w)
	return w
}

func (w work) in(queue string) work { return w.with(func(w *work) { w.Queue = queue }) }

func (w work) times(n int) []work { return slices.Repeat([]work{w}, n) }

func pending(all []work) []inventory.Waiting {
	waiting := make([]inventory.Waiting, len(all))
	for i, w := range all {
		waiting[i] = inventory.Waiting(w)
		waiting[i].Name = fmt.Sprintf("w%05d", i)
	}
	return waiting
}

func TestPlan(t *testing.T) {
	urgent := func(w *work) { w.Priority = 1 }
	for name, c := range map[string]struct {
		nodes  []planner.Node
		bounds map[int][2]int
		work   []work
		want   string
	}{
		"nothing waits":                  {nodes: idle(whole, 4)},
		"the layout with fewest changes": {nodes: idle(whole, 4), work: small().times(100), want: "n0>eighths:64 n1>eighths:36"},
		"devices on their way count": {
			nodes: append(idle(whole, 3), busy(eighths, 64)), work: small().times(100), want: "n0>eighths:36",
		},
		"so do those of an idle node": {nodes: append(idle(whole, 1), idle(halves, 1)...), work: small().times(16)},
		"busy nodes stay":             {nodes: []planner.Node{busy(whole, 8)}, work: small().times(1)},
		"a gang gets all that it needs": {
			nodes: append(idle(whole, 2), idle(eighths, 2)...), work: gang(4, 8, "gpu").times(1), want: "n2>whole:1 n3>whole:1",
		},
		"or nothing":               {nodes: append(idle(eighths, 3), busy(eighths, 63)), work: gang(4, 8, "gpu").times(1)},
		"and then holds nobody up": {nodes: idle(whole, 1), work: []work{gang(4, 8, "gpu"), small()}, want: "n0>eighths:1"},
		"unless its queue is strict": {
			nodes: idle(whole, 1), work: []work{gang(4, 8, "gpu").with(func(w *work) { w.Blocks = true }), small()},
		},
		"older work comes first": {
			nodes: idle(halves, 1),
			work:  []work{gang(1, 20, "part"), gang(1, 8, "gpu").with(func(w *work) { w.Since = w.Since.Add(-1) })},
			want:  "n0>whole:1",
		},
		"and priority before that": {
			nodes: idle(halves, 1), work: []work{gang(1, 20, "part"), gang(1, 8, "gpu").with(urgent)}, want: "n0>whole:1",
		},
		"young work changes nothing":   {nodes: idle(whole, 1), work: small().with(func(w *work) { w.Since = now.Add(1) }).times(9)},
		"quota that is used up":        {nodes: idle(whole, 2), work: small().in("none").times(9)},
		"quota that is fixed":          {nodes: idle(whole, 4), work: small().in("static").times(100), want: "n0>eighths:3"},
		"a share grows with the nodes": {nodes: idle(whole, 4), work: small().in("team").times(20), want: "n0>eighths:20 n1>eighths:1"},
		"a share that could never do":  {nodes: idle(eighths, 3), work: gang(1, 8, "gpu").in("team").times(1)},
		"but not with a twin profile": {
			nodes: append([]planner.Node{{Profile: planner.NoProfile, Place: place(eighths, 64), Options: idle(whole, 1)[0].Options}},
				idle(whole, 1)...),
			bounds: map[int][2]int{halves: {0, 0}}, work: gang(1, 20, "part").in("team").times(1), want: "n1>eighths:1",
		},
		"maxNodes": {
			nodes: idle(whole, 4), bounds: map[int][2]int{eighths: {0, 1}, halves: {0, 0}}, work: small().times(100), want: "n0>eighths:64",
		},
		"minNodes": {
			nodes: idle(whole, 4), bounds: map[int][2]int{whole: {3, 9}}, work: small().times(100), want: "n0>eighths:64",
		},
		"minNodes is reached unasked": {
			nodes: idle(whole, 2), bounds: map[int][2]int{halves: {1, 9}}, work: small().times(3), want: "n0>halves:3(MinNodes)",
		},
		"by a node that is over a maximum": {
			nodes: append(idle(whole, 1), idle(eighths, 2)...), bounds: map[int][2]int{halves: {1, 9}, eighths: {0, 0}},
			want: "n1>halves:0(MinNodes) n2>whole:0(MaxNodes)",
		},
		"all sets or none": {
			nodes: idle(halves, 1), work: []work{gang(1, 8, "gpu").with(func(w *work) { w.Sets = append(w.Sets, small().Sets...) })},
		},
		"only nodes that the pods may use": {
			nodes: idle(whole, 1),
			work: []work{small().with(func(w *work) {
				w.Sets[0].Domain = func(p *inventory.Place) (string, bool) { return "", p.Flavor == "halves" }
			})},
			want: "n0>halves:1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := fleetOf(c.nodes...)
			for profile, bounds := range c.bounds {
				fleet.Profiles[profile].Min, fleet.Profiles[profile].Max = bounds[0], bounds[1]
			}
			var got []string
			for _, change := range planner.Plan(fleet, pending(c.work), now) {
				text := fmt.Sprintf("%s>%s:%d(%s)", change.Node, names[change.To], len(change.Starts), change.Reason)
				got = append(got, strings.TrimSuffix(text, "(Demand)"))
			}
			NewWithT(t).Expect(strings.Join(got, " ")).To(Equal(c.want))
		})
	}
}

func TestRandomDemandKeepsTheBoundsAndSettles(t *testing.T) {
	profile := rapid.IntRange(whole, eighths)
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		var nodes []planner.Node
		for _, p := range rapid.SliceOfN(profile, 1, 8).Draw(t, "profiles") {
			nodes = append(nodes, rapid.SampledFrom([]planner.Node{idle(p, 1)[0], idle(p, 1)[0], busy(p, 0), busy(p, 5)}).Draw(t, "node"))
		}
		var all []work
		for range rapid.IntRange(0, 6).Draw(t, "kinds of work") {
			replicas, count := rapid.Int64Range(1, 3).Draw(t, "replicas"), rapid.Int32Range(1, 8).Draw(t, "count")
			one := gang(replicas, count, resources[profile.Draw(t, "wants")])
			one = one.in(rapid.SampledFrom([]string{"all", "team"}).Draw(t, "queue"))
			all = append(all, one.times(rapid.IntRange(1, 20).Draw(t, "copies"))...)
		}
		fleet, before := fleetOf(nodes...), make([]int, len(names))
		for _, node := range nodes {
			before[node.Profile]++
		}
		for i := range fleet.Profiles {
			fleet.Profiles[i].Min = rapid.IntRange(0, before[i]).Draw(t, "min")
			fleet.Profiles[i].Max = rapid.IntRange(before[i], 8).Draw(t, "max")
		}
		changes, counts := planner.Plan(fleet, pending(all), now), slices.Clone(before)
		g.Expect(planner.Plan(fleet, pending(all), now)).To(Equal(changes), "it changed its arguments")
		for _, change := range changes {
			i := slices.IndexFunc(fleet.Nodes, func(node planner.Node) bool { return node.Name == change.Node })
			g.Expect(nodes[i].Options).NotTo(BeEmpty(), "it took a node that is busy, or took one twice")
			g.Expect(change.Starts).NotTo(BeEmpty(), "it changed a node for nobody")
			nodes[i] = busy(change.To, perNode[change.To])
			// Changes are made in order, so the bounds must hold after each.
			counts[change.From]--
			counts[change.To]++
			for p, bounds := range fleet.Profiles {
				g.Expect(counts[p]).To(And(BeNumerically(">=", bounds.Min), BeNumerically("<=", bounds.Max)))
			}
		}
	})
}

func TestGPUsThatTeamsCountOnStayWhole(t *testing.T) {
	fleet := fleetOf(idle(whole, 4)...)
	fleet.KeepWhole = func(_, queue string) int64 { return map[string]int64{"all": 17}[queue] }
	for queue, want := range map[string]int{"all": 1, "team": 4} {
		if got := planner.Plan(fleet, pending(small().in(queue).times(300)), now); len(got) != want {
			t.Errorf("work in %s splits %d nodes, want %d", queue, len(got), want)
		}
	}
}
