package inventory_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	infra "github.com/kaiwo-scheduling/kaiwo/apis/infrastructure/v1alpha1"
	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inventory"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	"github.com/kaiwo-scheduling/kaiwo/vram"
)

// splitInto gives the devices of an MI300X node with so many to a GPU.
func splitInto(perGPU int64) []inspect.Devices {
	shape, _ := inspect.New(settings.Default()).Node(fleet.MI300X("").Split(perGPU).Node()) // The fixture is readable.
	return shape.Devices
}

// splitters are policies that could split so many of the nodes a and b into eighths.
func splitters(phases []infra.PolicyPhase, most int32) (policies []infra.PartitioningPolicy) {
	prospects := []infra.Prospect{{
		Nodes:   []string{"a", "b", "gone"},
		Layouts: []infra.Layout{{MaxNodes: most, Devices: inspect.ToAPI(splitInto(8))}},
	}}
	for i, phase := range phases {
		policies = append(policies, infra.PartitioningPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)},
			Status:     infra.PolicyStatus{Phase: phase, Prospects: prospects},
		})
	}
	return policies
}

func TestWhatAPolicyCouldMake(t *testing.T) {
	const (
		eighths = "1 on mi300x-64x24gi-128c-1536gi; WaitingForPartitioning"
		halves  = "mi300x-16x96gi-128c-1536gi"
	)
	breadths := map[bool]inventory.Breadth{true: inventory.EverySize, false: inventory.SameCount}
	active, advisory := []infra.PolicyPhase{infra.PolicyActive}, []infra.PolicyPhase{infra.PolicyRecommending}
	for name, c := range map[string]struct {
		phases     []infra.PolicyPhase
		second     fleet.Builder
		most       int32
		replicas   int32
		cpus       int64
		busy       bool
		unqueued   bool
		fixed      bool
		want, says string
	}{
		"no policy":                  {want: "KindNotFound"},
		"an active one":              {phases: active, want: eighths, says: "will make"},
		"one that recommends":        {phases: advisory, want: eighths, says: "only recommends"},
		"one that has stopped":       {phases: []infra.PolicyPhase{infra.PolicyStopped}, want: eighths, says: "has stopped"},
		"the one that acts is named": {phases: append(active, advisory...), want: eighths, says: "will make"},
		"pods that bypass Kueue":     {phases: active, unqueued: true, want: "KindNotFound"},
		"a gang within maxNodes":     {phases: active, most: 2, replicas: 100, want: eighths},
		"a gang beyond it":           {phases: active, replicas: 100, want: "refused"},
		"only a later node is big enough": {
			phases: active, second: fleet.MI300X("b").CPUs("256"), cpus: 200, want: strings.Replace(eighths, "128c", "256c", 1),
		},
		"room beats less waste":   {phases: active, second: fleet.MI300X("b").Split(2), want: "1 on " + halves},
		"less waste beats a wait": {phases: active, second: fleet.MI300X("b").Split(2), busy: true, want: eighths},
		"but not for work that could never go back": {
			phases: active, second: fleet.MI300X("b").Split(2), busy: true, fixed: true, want: "1 on " + halves + "; QuotaInUse",
		},
		"which still waits for the only pool that could serve it": {phases: active, fixed: true, want: eighths},
		"nor if nobody would act": {
			phases: advisory, second: fleet.MI300X("b").Split(2), busy: true, want: "1 on " + halves + "; QuotaInUse",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.second.Node().Name == "" {
				c.second = fleet.MI300X("b")
			}
			objects := offline.Objects(fleet.MI300X("a"), c.second)
			objects.Policies = splitters(c.phases, max(c.most, 1))
			if c.busy {
				objects.Workloads = decode[[]kueue.Workload](t, "["+holding("kaiwo", halves, 16)+"]")
			}
			target := inventory.Target{LocalQueue: "kaiwo", ClusterQueue: "kaiwo", Pod: &corev1.PodSpec{}, Breadth: breadths[c.fixed]}
			if c.unqueued {
				target.LocalQueue, target.ClusterQueue = "", ""
			}
			demand := vram.Demand{
				Request:  vram.Request{Kind: kaiwo.Partitioned, TotalBytes: 20 << 30},
				Replicas: cmp.Or(c.replicas, 1), Gang: true, Host: vram.Amounts{corev1.ResourceCPU: 1000 * max(c.cpus, 1)},
			}
			snapshot := inventory.NewSnapshot(settings.Default(), objects)
			result := snapshot.Solve(demand, target)
			if got := summary(result); got != c.want && (c.want != "refused" || result.Refusal == nil) {
				t.Fatalf("got %s, want %s", got, c.want)
			}
			if c.says != "" && !strings.Contains(result.Shortage.Message, c.says) {
				t.Errorf("%q lacks %q", result.Shortage.Message, c.says)
			}
			if result.Refusal != nil {
				return
			}
			if again := summary(snapshot.Recheck(demand, *result.Choice, target)); again != c.want {
				t.Errorf("the recheck gives %s", again)
			}
		})
	}
}

func TestWorkThatCannotMoveWaitsForPartitionsOnlyIfItCanTakeWholeGPUsToo(t *testing.T) {
	for name, want := range map[corev1.ResourceName]vram.Reason{
		fleet.GPU: inventory.WaitingForPartitioning, "amd.com/cpx_nps4": "QuotaInUse",
	} {
		objects, devices := offline.Objects(fleet.MI300X("a")), splitInto(8)
		devices[0].Resource = name
		objects.Policies = splitters([]infra.PolicyPhase{infra.PolicyActive}, 1)
		objects.Policies[0].Status.Prospects[0].Layouts[0].Devices = inspect.ToAPI(devices)
		objects.Workloads = decode[[]kueue.Workload](t, "["+holding("kaiwo", bigFlavor, 8)+"]")
		demand := vram.Demand{Request: vram.Request{Kind: kaiwo.Whole, AllowPartitions: true, TotalBytes: 8 << 30}, Replicas: 1}
		result := inventory.NewSnapshot(settings.Default(), objects).Solve(demand, inDefaultQueue())
		if result.Choice == nil || result.Shortage == nil || result.Choice.Resource != fleet.GPU || result.Shortage.Reason != want {
			t.Errorf("with partitions called %s it gets %s", name, summary(result))
		}
	}
}

// The webhook solves inside an admission request, so nothing that grows with the nodes may be left for a snapshot's first use.
func TestWaitingForAPolicyCostsNoMoreOnALargeCluster(t *testing.T) {
	allocations := func(size int) float64 {
		objects := offline.FullWithPolicy(size)
		snapshots := []*inventory.Snapshot{
			inventory.NewSnapshot(settings.Default(), objects), inventory.NewSnapshot(settings.Default(), objects),
		}
		demand := vram.Demand{Request: vram.Request{Kind: kaiwo.Partitioned, Count: 1}, Replicas: 1}
		// AllocsPerRun calls its function twice for one run, and each call must have a snapshot that nobody has used.
		return testing.AllocsPerRun(1, func() {
			if got := summary(snapshots[0].Solve(demand, inDefaultQueue())); !strings.HasSuffix(got, "WaitingForPartitioning") {
				t.Fatal(got)
			}
			snapshots = snapshots[1:]
		})
	}
	if small, large := allocations(50), allocations(500); large > 1.2*small {
		t.Errorf("%.0f allocations with 500 nodes, and %.0f with 50", large, small)
	}
}
