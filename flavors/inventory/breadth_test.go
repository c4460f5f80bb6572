package inventory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// sizesOf describes a choice by its count and the sizes that its affinity admits.
func sizesOf(choice *kaiwo.Choice) string {
	at := slices.IndexFunc(choice.Affinity, func(r corev1.NodeSelectorRequirement) bool { return r.Key == keys.NodeVRAM })
	return fmt.Sprintf("%d of %s", choice.Count, strings.Join(choice.Affinity[at].Values, " "))
}

func TestWhichSizesAChoiceAdmits(t *testing.T) {
	const (
		hugeFlavor = "mi325x-8x256gi-128c-1536gi"
		open       = "namespaceSelector: {},"
		reclaiming = open + " cohortName: all, preemption: {reclaimWithinCohort: Any},"
		preempting = open + " preemption: {withinClusterQueue: LowerPriority},"
	)
	withPriority := func(workload string, priority int) string {
		return strings.Replace(workload, "}, status", fmt.Sprintf("-%d}, spec: {priority: %[1]d}, status", priority), 1)
	}
	for name, c := range map[string]struct {
		gib               int64
		breadth           inventory.Breadth
		leastWaste        bool
		queues, workloads string
		want              string
	}{
		"no size that is too small":            {gib: 230, breadth: inventory.EverySize, want: "1 of 256Gi"},
		"every size that the count serves":     {gib: 384, breadth: inventory.EverySize, want: "2 of 192Gi 256Gi"},
		"all, for a small request":             {gib: 100, breadth: inventory.SameCount, want: "1 of 128Gi 192Gi 256Gi"},
		"larger ones too, without standbys":    {gib: 640, breadth: inventory.EverySize, want: "5 of 128Gi 192Gi 256Gi"},
		"not those that a standby serves":      {gib: 640, breadth: inventory.SameCount, want: "5 of 128Gi"},
		"one size, for several pod sets":       {gib: 100, breadth: inventory.OneSize, want: "1 of 128Gi"},
		"one size under the policy LeastWaste": {gib: 100, leastWaste: true, want: "1 of 128Gi"},
		"one size where Kueue would take a larger one first": {
			gib: 100, queues: queue("team", open, bigFlavor, "8", smallFlavor, "8"), want: "1 of 128Gi",
		},
		"but all once nothing has room there": {
			gib: 100, queues: queue("team", open, bigFlavor, "8", smallFlavor, "8"),
			workloads: holding("team", bigFlavor, 8) + withPriority(holding("team", smallFlavor, 8), 0), want: "1 of 128Gi 192Gi",
		},
		"the least waste, where nothing can be preempted": {
			gib: 1000, breadth: inventory.SameCount, queues: queue("team", preempting, bigFlavor, "8", hugeFlavor, "8"),
			workloads: holding("team", bigFlavor, 8) + withPriority(holding("team", hugeFlavor, 8), 0), want: "4 of 256Gi",
		},
		"the pool with work of a lower priority": {
			gib: 1000, breadth: inventory.SameCount, queues: queue("team", preempting, bigFlavor, "8", hugeFlavor, "8"),
			workloads: withPriority(holding("team", bigFlavor, 8), -1) + holding("team", hugeFlavor, 8), want: "6 of 192Gi",
		},
		"the pool whose quota the queue has lent": {
			gib: 1000, breadth: inventory.SameCount,
			queues: queue("team", reclaiming, bigFlavor, "8", hugeFlavor, "0") +
				queue("rich", reclaiming, bigFlavor, "0", hugeFlavor, "8"),
			workloads: holding("rich", bigFlavor, 8) + withPriority(holding("rich", hugeFlavor, 8), 0), want: "6 of 192Gi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := offline.Objects(fleet.MI300A("small"), fleet.MI300X("big"), fleet.MI325X("huge"))
			objects.Queues = append(objects.Queues, decode[[]kueue.ClusterQueue](t, "["+c.queues+"]")...)
			objects.Workloads = decode[[]kueue.Workload](t, "["+c.workloads+"]")
			objects.Namespaces = decode[[]corev1.Namespace](t, "[{metadata: {name: team}}]")
			target, given := inventory.Target{Namespace: "team", Pod: &corev1.PodSpec{}, Breadth: c.breadth}, settings.Default()
			if target.LocalQueue, target.ClusterQueue = "kaiwo", "kaiwo"; c.queues != "" {
				target.LocalQueue, target.ClusterQueue = "team", "team"
			}
			if c.leastWaste {
				given.VRAMPolicy = settings.LeastWaste
			}
			demand := vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, TotalBytes: c.gib << 30}, Replicas: 1}
			result := inventory.NewSnapshot(given, objects).Solve(demand, target)
			if result.Refusal != nil {
				t.Fatal(result.Refusal)
			}
			if got := sizesOf(result.Choice); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
