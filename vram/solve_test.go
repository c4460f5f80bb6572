package vram

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
)

const gpu corev1.ResourceName = "amd.com/gpu"

var roomFirst = Policy{DefaultVendor: kaiwo.AMD, Catalogue: catalogue}

// poolBuilder builds a Pool for a test with chained calls.
type poolBuilder struct{ Pool }

// pool starts a pool of idle nodes with 8 whole GPUs each. Its flavor is named after the model.
func pool(model string, size, nodes int64) poolBuilder {
	return poolBuilder{Pool{
		Flavor: model,
		Device: Device{
			Vendor: catalogue.Models[model], Model: model, Kind: kaiwo.Whole,
			Resource: catalogue.Resources[catalogue.Models[model]], GiB: size, PerGPU: 1,
		},
		Nodes: []NodeGroup{{
			Count: nodes, Devices: 8, GPUs: 8, Allocatable: Amounts{corev1.ResourceCPU: 128_000, corev1.ResourceMemory: 1024 * gib},
			Usable: histogram(8, nodes), Free: histogram(8, nodes),
		}},
	}}
}

// histogram returns a NodeGroup histogram in which all nodes have the same number of devices.
func histogram(devices, nodes int64) []int64 {
	return append(make([]int64, devices), nodes)
}

func (b poolBuilder) named(flavor string) poolBuilder {
	b.Flavor = flavor
	return b
}

func (b poolBuilder) withModel(model string) poolBuilder {
	b.Device.Model = model
	return b
}

// split divides each GPU into equal partitions.
func (b poolBuilder) split(parts int64) poolBuilder {
	b.Flavor += "-split"
	b.Device.Kind, b.Device.GiB, b.Device.PerGPU = kaiwo.Partitioned, b.Device.GiB/parts, parts
	group := &b.Nodes[0]
	group.Devices *= parts
	group.Usable, group.Free = histogram(group.Devices, group.Count), histogram(group.Devices, group.Count)
	return b
}

func (b poolBuilder) mig(parts int64) poolBuilder {
	b = b.split(parts)
	b.Device.Isolated, b.Flavor = true, fmt.Sprint("mig-", parts)
	return b
}

func (b poolBuilder) throughDRA() poolBuilder {
	b.Device.Resource, b.Device.Class = "gpu.amd.com/dra", "gpu.amd.com"
	return b
}

func (b poolBuilder) timeSliced() poolBuilder {
	b.Device.Kind, b.Device.Unreserved = kaiwo.Shared, true
	return b
}

// free sets the number of unused devices of each node.
func (b poolBuilder) free(devices ...int64) poolBuilder {
	b.Nodes[0].Free = make([]int64, b.Nodes[0].Devices+1)
	for _, n := range devices {
		b.Nodes[0].Free[n]++
	}
	return b
}

func (b poolBuilder) cordoned() poolBuilder {
	b.Nodes[0].Usable, b.Nodes[0].Free = nil, nil
	return b
}

func (b poolBuilder) quota(limit, free int64) poolBuilder {
	b.Quota = map[corev1.ResourceName]Quota{b.Device.Resource: {Limit: limit, Free: free}}
	return b
}

func (b poolBuilder) waiting(devices int64) poolBuilder {
	b.Waiting = devices
	return b
}

func pools(builders ...poolBuilder) []Pool {
	all := make([]Pool, len(builders))
	for i, b := range builders {
		all[i] = b.Pool
	}
	return all
}

func mustParse(t *testing.T, text string) Request {
	t.Helper()
	request, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

// summary gives a result in one line.
func summary(r Result) string {
	if r.Refusal != nil {
		return fmt.Sprintf("%s: %s", r.Refusal.Reason, r.Refusal.Message)
	}
	text := fmt.Sprintf("%d × %s on %s, wasting %s", r.Choice.Count, r.Choice.VRAMPerGPU,
		strings.Join(r.Choice.Flavors, "+"), r.Choice.Waste)
	if r.Shortage != nil {
		text += "; " + string(r.Shortage.Reason)
	}
	if r.Caveat != "" {
		text += "; " + r.Caveat[:36]
	}
	return text
}

func TestSolve(t *testing.T) {
	big, small := func() poolBuilder { return pool("mi300x", 192, 2) }, func() poolBuilder { return pool("mi300a", 128, 2) }
	for name, c := range map[string]struct {
		request    string
		replicas   int32
		spread     bool
		host       Amounts
		leastWaste bool
		pools      []Pool
		want       string
	}{
		"least waste wins": {request: "totalVram: 230Gi", pools: pools(big(), small()), want: "2 × 128Gi on mi300a, wasting 26Gi"},
		"the largest claim": {
			request: "{count: 32, partitioned: true}",
			pools:   pools(big().split(8).throughDRA()),
			want:    "32 × 24Gi on mi300x-split, wasting 0Gi",
		},
		"one more": {
			request: "{totalVram: 770Gi, partitioned: true}",
			pools:   pools(big().split(8).throughDRA()),
			want: "ClaimTooLarge: A replica needs 33 partitions of mi300x-split, " +
				"and Kubernetes gives one claim at most 32 devices. Use more replicas, or larger devices.",
		},
		"an MI250X is two devices": {
			request: "totalVram: 230Gi", pools: pools(big(), pool("mi250x", 64, 1)), want: "4 × 64Gi on mi250x, wasting 26Gi",
		},
		"then the fewest devices": {
			request: "totalVram: 230Gi", pools: pools(pool("mi250x", 64, 9), small()), want: "2 × 128Gi on mi300a, wasting 26Gi",
		},
		"decimal units": {request: "totalVram: 200GB", pools: pools(big()), want: "1 × 192Gi on mi300x, wasting 5.74Gi"},
		"count binds beside vRAM": {
			request: "{count: 4, totalVram: 100Gi}", pools: pools(big(), small()), want: "4 × 128Gi on mi300a, wasting 412Gi",
		},
		"counts are raised": {
			request: "{totalVram: 380Gi, allowedCounts: [1, 2, 4]}", pools: pools(small()), want: "4 × 128Gi on mi300a, wasting 132Gi",
		},
		"a count takes any size": {request: "count: 2", pools: pools(big(), small()), want: "2 × 128Gi on mi300a+mi300x, wasting 0Gi"},
		"models narrow": {
			request: "{totalVram: 230Gi, models: mi300x}", pools: pools(big(), small()), want: "2 × 192Gi on mi300x, wasting 154Gi",
		},
		"models imply the vendor": {
			request: "models: h100", pools: pools(big(), pool("h100-nvl", 94, 1)), want: "1 × 94Gi on h100-nvl, wasting 0Gi",
		},
		"a minimum size narrows": {
			request: "minVramPerGpu: 130Gi", pools: pools(big(), small()), want: "1 × 192Gi on mi300x, wasting 0Gi",
		},
		"whole GPUs by default": {
			request: "totalVram: 24Gi", pools: pools(big(), big().split(8)), want: "1 × 192Gi on mi300x, wasting 168Gi",
		},
		"partitions are added up": {
			request: "{totalVram: 50Gi, partitioned: true}",
			pools:   pools(big(), big().split(8)),
			want:    "3 × 24Gi on mi300x-split, wasting 22Gi",
		},
		"room comes before waste": {
			request: "totalVram: 230Gi", pools: pools(big(), small().free(1, 1)), want: "2 × 192Gi on mi300x, wasting 154Gi",
		},
		"unless room is ignored": {
			request:    "totalVram: 230Gi",
			leastWaste: true,
			pools:      pools(big(), small().free(1, 1)),
			want:       "2 × 128Gi on mi300a, wasting 26Gi; GPUsScattered",
		},
		"quota bounds room": {
			request: "totalVram: 230Gi", pools: pools(big(), small().quota(16, 1)), want: "2 × 192Gi on mi300x, wasting 154Gi",
		},
		"what waits takes room": {
			request: "totalVram: 230Gi", pools: pools(big(), small().waiting(15)), want: "2 × 192Gi on mi300x, wasting 154Gi",
		},
		"without room, least waste": {
			request: "totalVram: 230Gi",
			pools:   pools(big().quota(16, 0), small().quota(16, 0)),
			want:    "2 × 128Gi on mi300a, wasting 26Gi; QuotaInUse",
		},
		"a cordon is a wait": {
			request: "count: 8", pools: pools(big().cordoned()), want: "8 × 192Gi on mi300x, wasting 0Gi; NodesUnavailable",
		},
		"other pods hold the GPUs": {
			request: "count: 8", pools: pools(big().free(2, 2)), want: "8 × 192Gi on mi300x, wasting 0Gi; GPUsInUse",
		},
		"others come first": {
			request: "count: 8", pools: pools(big().waiting(16)), want: "8 × 192Gi on mi300x, wasting 0Gi; Queued",
		},
		"one slice, never three": {
			request: "{totalVram: 30Gi, partitioned: true, vendor: nvidia}",
			pools:   pools(pool("a100", 80, 1).mig(8), pool("a100", 80, 1).mig(2)),
			want:    "1 × 40Gi on mig-2, wasting 10Gi",
		},
		"nor with a count": {
			request: "{totalVram: 30Gi, count: 3, partitioned: true, vendor: nvidia}", pools: pools(pool("a100", 80, 1).mig(8)),
			want: "DeviceTooSmall: totalVram is 30Gi; mig-8 has partitions of 10Gi, which do not add up, since a process can use only one.",
		},
		"several slices get a caveat": {
			request: "{count: 2, partitioned: true, vendor: nvidia}",
			pools:   pools(pool("a100", 80, 1).mig(8)),
			want:    "2 × 10Gi on mig-8, wasting 0Gi; A process may see only one of the 2 ",
		},
		"a share": {request: "shared: true", pools: pools(big(), small().timeSliced()), want: "1 × 128Gi on mi300a, wasting 0Gi"},
		"a share's size gets a caveat": {
			request: "{shared: true, totalVram: 100Gi}",
			pools:   pools(small().timeSliced()),
			want:    "1 × 128Gi on mi300a, wasting 28Gi; A time-sliced share promises no memo",
		},
		"only shares": {
			request: "partitioned: true",
			pools:   pools(big().timeSliced()),
			want:    "KindNotFound: Every mi300x node is shared. Leave out partitioned and set shared: true to get shares.",
		},
		"no shares": {
			request: "shared: true",
			pools:   pools(big()),
			want:    "KindNotFound: No mi300x node is shared. Leave out shared to get a whole GPU.",
		},
		"a model that only the cluster knows": {
			request: "models: RTX 4090",
			pools:   pools(big(), pool("l40s", 24, 1).withModel("rtx-4090")),
			want:    "1 × 24Gi on l40s, wasting 0Gi",
		},
		"a Deployment spans flavors": {
			request:  "count: 8",
			replicas: 4,
			spread:   true,
			pools:    pools(big(), big().named("other")),
			want:     "8 × 192Gi on mi300x+other, wasting 0Gi",
		},

		"a gang does not": {
			request: "count: 8", replicas: 4, pools: pools(big(), big().named("other")),
			want: "TooFewNodes: 4 replicas of 8 GPUs need 4 nodes; mi300x has 2 (8 GPUs each). At most 2 replicas fit.",
		},
		"5 × 6 on 4 × 8": {
			request: "count: 6", replicas: 5, pools: pools(pool("mi300x", 192, 4)),
			want: "TooFewNodes: 5 replicas of 6 GPUs need 5 nodes; mi300x has 4 (8 GPUs each). At most 4 replicas fit.",
		},
		"more GPUs than a node has": {
			request: "count: 16", pools: pools(big()),
			want: "TooFewDevices: A replica of 16 GPUs must fit one node; those of mi300x have 8. At most count: 8 fits.",
		},
		"more vRAM than a node has": {
			request: "totalVram: 2Ti", pools: pools(small(), big()),
			want: "TooFewDevices: 2048Gi needs 11 GPUs of 192Gi on one node; those of mi300x have 8. At most 1536Gi fits a replica.",
		},
		"a count that cannot hold the vRAM": {
			request: "{count: 1, totalVram: 230Gi}", pools: pools(small(), big()),
			want: "DeviceTooSmall: On mi300x, 1 × 192Gi is 192Gi, less than totalVram 230Gi. It takes count: 2.",
		},
		"no count could": {
			request: "{count: 1, totalVram: 3000Gi}", pools: pools(big()),
			want: "DeviceTooSmall: On mi300x, 1 × 192Gi is 192Gi, less than totalVram 3000Gi. At most 1536Gi fits a replica.",
		},
		"allowed counts that cannot": {
			request: "{allowedCounts: [1, 2], totalVram: 400Gi}", pools: pools(big()),
			want: "DeviceTooSmall: 400Gi needs 3 GPUs of 192Gi on mi300x, but allowedCounts ends at 2, which hold 384Gi.",
		},
		"too much memory": {
			request: "count: 1", host: Amounts{corev1.ResourceMemory: 2048 * gib}, pools: pools(big()),
			want: "NodeTooSmall: A replica needs 2048Gi memory; the nodes of mi300x have 1024Gi.",
		},
		"too little quota": {
			request: "count: 4", replicas: 3, pools: pools(big().quota(10, 10)),
			want: "QuotaTooSmall: The queue can grant at most 10 amd.com/gpu on mi300x, borrowing included; " +
				"3 replicas of 4 GPUs would take 4 per replica. At most 2 replicas fit.",
		},
		"no other vendor stands in": {
			request: "count: 1", pools: pools(pool("l40s", 48, 1)),
			want: "VendorNotFound: The cluster has no amd GPUs, only nvidia. Set vendor: nvidia if the image is built for it.",
		},
		"an absent model": {
			request: "models: mi355x",
			pools:   pools(big(), small()),
			want:    "ModelNotFound: The cluster has no mi355x; its amd models are mi300a and mi300x.",
		},
		"no partitions": {
			request: "partitioned: true",
			pools:   pools(big()),
			want:    "KindNotFound: No mi300x node is partitioned. Leave out partitioned to get a whole GPU.",
		},
		"only partitions": {
			request: "count: 1",
			pools:   pools(big().split(8)),
			want: "KindNotFound: Every mi300x node is partitioned. Set partitioned: true to get partitions, " +
				"or allowPartitions: true to get either one partition or whole GPUs.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			policy := roomFirst
			policy.IgnoreRoom = c.leastWaste
			result := Solve(Demand{Request: mustParse(t, c.request), Replicas: c.replicas, Gang: !c.spread, Host: c.host}, c.pools, policy)
			if got := summary(result); got != c.want {
				t.Errorf("\n got %s\nwant %s", got, c.want)
			}
			for _, row := range result.Candidates {
				if row.Chosen == (row.Reason != "" && row.Message != "") {
					t.Errorf("a pool must either win or say why it lost: %+v", row)
				}
			}
		})
	}
}

func TestAffinityNamesOnlyWhatMatters(t *testing.T) {
	mixed := pool("mi250x", 64, 1)
	mixed.MixedFlavor = "both"
	fleet := pools(pool("mi300x", 192, 1), pool("mi300a", 128, 1), mixed)
	const whole = "vendor=amd partitioned=false shared=false"
	for request, want := range map[string]string{
		"minVramPerGpu: 100Gi":     whole + " logical.vram=128Gi,192Gi",
		"totalVram: 190Gi":         whole + " logical.vram=192Gi",
		"models: [mi300x, mi355x]": whole + " model=mi300x,mi355x",
		"totalVram: 64Gi":          "node.pool=both",
		// These fit no pool, and wait for nodes.
		"models: mi355x":                      whole + " model=mi355x",
		"partitioned: true":                   "vendor=amd partitioned=true shared=false",
		"minVramPerGpu: 1Ti":                  "",
		"{count: 16, totalVram: 1Gi}":         "",
		"{models: mi355x, totalVram: 100 GB}": "",
	} {
		var terms []string
		if choice := Solve(Demand{Request: mustParse(t, request)}, fleet, roomFirst).Choice; choice != nil {
			for _, r := range choice.Affinity {
				terms = append(terms,
					strings.TrimPrefix(strings.TrimPrefix(r.Key, keys.Prefix), "node.gpu.")+"="+strings.Join(r.Values, ","))
			}
		}
		if got := strings.Join(terms, " "); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func TestHostDefaults(t *testing.T) {
	lean := pool("mi300x", 192, 1).named("lean")
	lean.Nodes[0].Allocatable = Amounts{corev1.ResourceCPU: 16_000, corev1.ResourceMemory: 160 * gib}
	for name, c := range map[string]struct {
		request string
		pools   []Pool
		want    [2]string
	}{
		"per whole GPU":              {"count: 2", pools(pool("mi300x", 192, 1)), [2]string{"8", "64Gi"}},
		"a partition's fraction":     {"partitioned: true", pools(pool("mi300x", 192, 1).split(8)), [2]string{"500m", "4Gi"}},
		"90% of the leanest's share": {"count: 2", pools(pool("mi300x", 192, 1), lean), [2]string{"3600m", "36Gi"}},
	} {
		demand := Demand{Request: mustParse(t, c.request), Unstated: []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}}
		defaults := Solve(demand, c.pools, roomFirst).Choice.Defaults
		if got := [2]string{defaults.Cpu().String(), defaults.Memory().String()}; got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestClaimTakesOnlyWhatCouldStart(t *testing.T) {
	fleet := pools(pool("mi300x", 192, 2).free(4, 3), pool("mi300a", 128, 1), pool("mi300x", 192, 1).split(8))
	whole := Solve(Demand{Request: mustParse(t, "count: 1")}, fleet, roomFirst).Choice
	for _, claim := range []struct{ count, replicas int32 }{{16, 9}, {4, 2}, {3, 5}} {
		whole.Count = claim.count
		Claim(fleet, *whole, int64(claim.replicas))
	}
	if diff := cmp.Diff([]int64{7, 7, 0}, []int64{fleet[0].Waiting, fleet[1].Waiting, fleet[2].Waiting}); diff != "" {
		t.Error(diff)
	}
}
