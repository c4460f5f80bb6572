package vram

import (
	"strings"
	"testing"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

func TestAllowPartitions(t *testing.T) {
	whole, eighths := func() poolBuilder { return pool("mi300a", 128, 1) }, func() poolBuilder { return pool("mi300x", 192, 1).split(8) }
	for name, c := range map[string]struct {
		request string
		pools   []Pool
		want    string
	}{
		"a partition wastes less": {"totalVram: 10Gi", pools(whole(), eighths()), "1 × 24Gi on mi300x-split, wasting 14Gi"},
		"a free GPU beats a wait": {"totalVram: 10Gi", pools(whole(), eighths().free(0)), "1 × 128Gi on mi300a, wasting 118Gi"},
		"partitions never add up": {"totalVram: 30Gi", pools(whole(), eighths()), "1 × 128Gi on mi300a, wasting 98Gi"},
		"whole GPUs still do":     {"totalVram: 200Gi", pools(whole(), eighths()), "2 × 128Gi on mi300a, wasting 56Gi"},
		"a small GPU beats a large partition": {
			"totalVram: 60Gi", pools(pool("mi250x", 64, 1), pool("mi300x", 192, 1).split(2)), "1 × 64Gi on mi250x, wasting 4Gi",
		},
		"without a size, the whole GPU is spared": {"count: 1", pools(whole(), eighths().free(1)), "1 × 24Gi on mi300x-split, wasting 0Gi"},
		"the least size binds":                    {"minVramPerGpu: 40Gi", pools(whole(), eighths()), "1 × 128Gi on mi300a, wasting 0Gi"},
		"a share is no partition": {
			"totalVram: 10Gi", pools(whole().timeSliced()), "KindNotFound: Every mi300a node is shared. Set shared: true to get shares.",
		},
		"no partition is large enough": {
			"totalVram: 30Gi", pools(eighths()), "DeviceTooSmall: totalVram is 30Gi; mi300x-split has partitions of 24Gi, " +
				"and allowPartitions takes only one. To add several up, set partitioned: true in its place.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			demand := Demand{Request: mustParse(t, "allowPartitions: true\n"+c.request), Replicas: 1}
			if got := summary(Solve(demand, c.pools, roomFirst)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAllowPartitionsIsRefusedWhereNoPartitionCouldServe(t *testing.T) {
	for beside, want := range map[string]string{
		"partitioned: true":     "request.allowPartitions: Forbidden: cannot stand beside partitioned",
		"shared: true":          "request.allowPartitions: Forbidden: cannot stand beside shared",
		"count: 2":              "for several partitions set partitioned: true",
		"allowedCounts: [2, 4]": "allowedCounts must allow 1",
		"models: a100-80gb":     "use minVramPerGpu",
	} {
		if _, err := parse("allowPartitions: true\n" + beside); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("beside %s: got %v, want %q", beside, err, want)
		}
	}
}

func TestAWidenedChoiceTakesEitherKind(t *testing.T) {
	all := pools(pool("mi300x", 192, 1), pool("mi300x", 192, 1).split(8), pool("mi300x", 192, 1).split(2).named("halves"))
	for request, want := range map[string][]bool{
		"{totalVram: 10Gi, allowPartitions: true}":     {true, true, true},
		"{totalVram: 30Gi, allowPartitions: true}":     {true, false, true},
		"{totalVram: 200Gi, allowPartitions: true}":    {true, false, false},
		"{minVramPerGpu: 30Gi, allowPartitions: true}": {true, false, true},
		"{allowPartitions: true}":                      {true, true, true},
		"{totalVram: 10Gi}":                            {true, false, false},
	} {
		demand := Demand{Request: mustParse(t, request), Replicas: 1}
		wide := Widen(demand, *Solve(demand, all, roomFirst).Choice, all, true)
		for i, p := range all {
			if Covers(wide, p) != want[i] {
				t.Errorf("%s: covers %s: %t, want %t", request, p.Flavor, !want[i], want[i])
			}
		}
		if granted := Granted(wide, demand.Request, "mi300x", all[0].Device); granted.Kind != kaiwo.Whole {
			t.Errorf("%s: on a whole GPU it is reported as %s", request, granted.Kind)
		}
	}
}

func TestOnlyARequestThatWouldWasteLessGetsAHint(t *testing.T) {
	const hint = "It would waste less with allowPartitions: true, since one partition of 96Gi on halves holds it."
	halves := func() poolBuilder { return pool("mi300x", 192, 1).split(2).named("halves") }
	for name, c := range map[string]struct {
		request string
		other   poolBuilder
		want    string
	}{
		"a partition holds it":       {"totalVram: 70Gi", halves(), hint},
		"even if none is free":       {"totalVram: 70Gi", halves().free(0), hint},
		"none holds it":              {"totalVram: 100Gi", halves(), ""},
		"a whole GPU wastes less":    {"totalVram: 60Gi", halves(), ""},
		"the queue can grant none":   {"totalVram: 70Gi", halves().quota(0, 0), ""},
		"it needs two devices":       {"{totalVram: 70Gi, count: 2}", halves(), ""},
		"it names another model":     {"{totalVram: 70Gi, models: mi300a}", halves(), ""},
		"it allows them":             {"{totalVram: 70Gi, allowPartitions: true}", halves(), ""},
		"it does not state its size": {"count: 1", halves(), ""},
	} {
		all := pools(pool("mi300a", 128, 1), pool("mi250x", 64, 1).free(8).quota(1, 1), c.other)
		if got := Solve(Demand{Request: mustParse(t, c.request), Replicas: 1}, all, roomFirst).Hint; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
