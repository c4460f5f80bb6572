package vram

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
)

// drawPools generates up to six pools with random devices, quota and usage.
func drawPools(t *rapid.T) []Pool {
	all := make([]Pool, rapid.IntRange(0, 6).Draw(t, "pools"))
	for i := range all {
		nodes := rapid.Int64Range(1, 4).Draw(t, "nodes")
		b := pool(rapid.SampledFrom([]string{"mi300x", "mi300a", "mi250x", "l40s"}).Draw(t, "model"),
			rapid.SampledFrom([]int64{48, 64, 128, 192}).Draw(t, "size"), nodes)
		if rapid.IntRange(0, 3).Draw(t, "split") == 0 {
			b = b.split(2)
		}
		limit := rapid.Int64Range(0, 64).Draw(t, "limit")
		all[i] = b.named(fmt.Sprint("flavor", i)).quota(limit, rapid.Int64Range(0, limit).Draw(t, "freeQuota")).
			free(rapid.SliceOfN(rapid.Int64Range(0, b.Nodes[0].Devices), int(nodes), int(nodes)).Draw(t, "free")...).Pool
	}
	return all
}

func drawDemand(t *rapid.T) Demand {
	request := Request{
		Kind:       rapid.SampledFrom([]kaiwo.DeviceKind{kaiwo.Whole, kaiwo.Whole, kaiwo.Partitioned}).Draw(t, "kind"),
		TotalBytes: rapid.Int64Range(1, 700).Draw(t, "total") * 1e9,
		MinBytes:   rapid.SampledFrom([]int64{0, 0, 64 * gib}).Draw(t, "min"),
		Models:     rapid.SampledFrom([][]string{nil, nil, {"mi300a", "mi300x"}}).Draw(t, "models"),
	}
	switch rapid.IntRange(0, 3).Draw(t, "form") {
	case 0:
		request.Count = rapid.Int32Range(1, 9).Draw(t, "count")
	case 1:
		request.AllowedCounts = []int32{1, 2, 4, 8}
	}
	if request.Kind == kaiwo.Whole && request.Count <= 1 && rapid.Bool().Draw(t, "allowPartitions") {
		request.AllowPartitions, request.TotalBytes = true, request.TotalBytes/5
	}
	return Demand{
		Request: request, Replicas: rapid.Int32Range(1, 4).Draw(t, "replicas"), Gang: rapid.Bool().Draw(t, "gang"),
		Host: Amounts{corev1.ResourceCPU: rapid.Int64Range(0, 130).Draw(t, "cpu") * 1000},
	}
}

// answer holds the properties by which one choice is better than another.
type answer struct {
	Room         bool
	Waste, Count int64
}

// bruteForce finds the best answer without the solver: it tries every size and count, and places the replicas one by one.
func bruteForce(d Demand, all []Pool) (best answer, found bool) {
	for size := int64(1); size <= 192; size++ {
		count := int64(1)
		for count <= 16 && !holds(d.Request, count, size) {
			count++
		}
		kinds := []kaiwo.DeviceKind{d.Request.Kind}
		if d.Request.AllowPartitions && count == 1 {
			kinds = append(kinds, kaiwo.Partitioned)
		}
		for _, kind := range kinds {
			asked := d
			asked.Request.Kind = kind
			if place(asked, all, size, count, false) < int64(d.Replicas) || !holds(d.Request, count, size) {
				continue
			}
			a := answer{place(asked, all, size, count, true) >= int64(d.Replicas), count*size*gib - d.Request.TotalBytes, count}
			if !found || a.Room && !best.Room ||
				a.Room == best.Room && (a.Waste < best.Waste || a.Waste == best.Waste && a.Count < best.Count) {
				best, found = a, true
			}
		}
	}
	return best, found
}

// holds reports whether count devices of size GiB satisfy the request.
func holds(r Request, count, size int64) bool {
	return count*size*gib >= r.TotalBytes && size*gib >= r.MinBytes && (r.Count == 0 || int64(r.Count) == count) &&
		(r.AllowedCounts == nil || slices.Contains(r.AllowedCounts, int32(count)))
}

// place counts the replicas that fit the pools whose devices have the size. With now, it uses only free devices and free quota.
func place(d Demand, all []Pool, size, count int64, now bool) (placed int64) {
	for _, p := range all {
		if p.Device.GiB != size || p.Device.Vendor != kaiwo.AMD || p.Device.Kind != d.Request.Kind ||
			d.Request.Models != nil && !slices.Contains(d.Request.Models, p.Device.Model) {
			continue
		}
		nodes, quota, here := p.Nodes[0].Usable, p.Quota[gpu].Limit, int64(0)
		if now {
			nodes, quota = p.Nodes[0].Free, p.Quota[gpu].Free
		}
		for devices, n := range nodes {
			for range n {
				left, cpu := int64(devices), int64(128_000)
				for left >= count && cpu >= d.Host[corev1.ResourceCPU] && quota >= count {
					here++
					left, cpu, quota = left-count, cpu-d.Host[corev1.ResourceCPU], quota-count
				}
			}
		}
		if d.Gang {
			placed = max(placed, here)
		} else {
			placed += here
		}
	}
	return placed
}

func TestSolverAgreesWithBruteForceInAnyOrder(t *testing.T) {
	outcomes := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			all, demand := drawPools(t), drawDemand(t)
			result := Solve(demand, all, roomFirst)
			if diff := cmp.Diff(result, Solve(demand, rapid.Permutation(all).Draw(t, "order"), roomFirst)); diff != "" {
				t.Fatalf("the order of the pools matters:\n%s", diff)
			}
			want, fits := bruteForce(demand, all)
			outcomes[fmt.Sprint(fits, want.Room)]++
			if fits != (result.Refusal == nil) {
				t.Fatalf("brute force fits: %t; solver: %s", fits, summary(result))
			}
			if !fits {
				continue
			}
			size, count := resource.MustParse(result.Choice.VRAMPerGPU), int64(result.Choice.Count)
			if got := (answer{result.Shortage == nil, count*size.Value() - demand.Request.TotalBytes, count}); got != want {
				t.Fatalf("got %+v, want %+v", got, want)
			}
			if again := Recheck(demand, *result.Choice, all, roomFirst); summary(again) != summary(result) {
				t.Fatalf("rechecking gives %s, solving %s", summary(again), summary(result))
			}
		}
	})
	if len(outcomes) != 3 {
		t.Errorf("the draws must include refusals, waits and starts: %v", outcomes)
	}
}

func TestNothingOverflows(t *testing.T) {
	huge := func(most int64) *rapid.Generator[int64] {
		return rapid.OneOf(rapid.Int64Range(0, 9), rapid.Int64Range(most-9, most))
	}
	rapid.Check(t, func(t *rapid.T) {
		b := pool("mi300x", huge(math.MaxInt64).Draw(t, "size"), huge(1<<20).Draw(t, "nodes")).
			quota(huge(Unlimited).Draw(t, "limit"), huge(Unlimited).Draw(t, "free")).waiting(huge(Unlimited).Draw(t, "waiting"))
		b.Nodes[0].Devices = huge(maxCount).Draw(t, "devices")
		b.Nodes[0].Allocatable[corev1.ResourceMemory] = huge(Unlimited).Draw(t, "memory")
		request := Request{
			Kind: kaiwo.Whole, Count: int32(huge(maxCount).Draw(t, "count")), TotalBytes: max(1, huge(maxGiB*gib).Draw(t, "total")),
		}
		result := Solve(Demand{
			Request: request, Replicas: int32(huge(math.MaxInt32).Draw(t, "replicas")), Gang: rapid.Bool().Draw(t, "gang"),
			Host: Amounts{corev1.ResourceCPU: huge(Unlimited).Draw(t, "cpu")}, Unstated: []corev1.ResourceName{corev1.ResourceMemory},
		}, pools(b), roomFirst)
		if text := fmt.Sprintf("%s %v", summary(result), result.Candidates); strings.Contains(text, "-") {
			t.Fatalf("a figure is negative: %s", text)
		}
	})
}

func TestAmountsAreClamped(t *testing.T) {
	for text, want := range map[string]int64{"1500m": 1500, "-1": 0, "1e18": Unlimited, "1e300": Unlimited} {
		if got := AmountOf(corev1.ResourceCPU, resource.MustParse(text)); got != want {
			t.Errorf("%s CPU: got %d, want %d", text, got, want)
		}
	}
}
