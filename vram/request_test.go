package vram

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

var catalogue = Catalogue{
	Resources: map[kaiwo.Vendor]corev1.ResourceName{
		kaiwo.AMD: "amd.com/gpu", kaiwo.NVIDIA: "nvidia.com/gpu", kaiwo.Intel: "gpu.intel.com/i915",
	},
	Models: map[string]kaiwo.Vendor{
		"mi300x": kaiwo.AMD, "mi300a": kaiwo.AMD, "mi250x": kaiwo.AMD, "flex170": kaiwo.Intel,
		"k80": kaiwo.NVIDIA, "l40s": kaiwo.NVIDIA, "a100": kaiwo.NVIDIA, "h100-nvl": kaiwo.NVIDIA,
	},
	Brands: []string{"amd", "instinct", "nvidia", "tesla", "intel"},
}

func parse(text string) (Request, error) {
	request, errs := ParseAnnotation(text, catalogue, field.NewPath("request"))
	return request, errs.ToAggregate()
}

func TestRequestsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]Request{
		`{"count": 4}`: {Kind: kaiwo.Whole, Count: 4},
		"\ufeffcount: \"4\"\r\nvendor: ' AMD'\r\n": {Kind: kaiwo.Whole, Count: 4, Vendor: kaiwo.AMD},
		`{}`:                                         {Kind: kaiwo.Whole, Count: 1},
		`count: 0`:                                   {},
		`partitioned: true`:                          {Kind: kaiwo.Partitioned, Count: 1},
		`{partitioned: "true", count: null}`:         {Kind: kaiwo.Partitioned, Count: 1},
		`allowedCounts: [8, 2, 2]`:                   {Kind: kaiwo.Whole, Count: 2, AllowedCounts: []int32{2, 8}},
		`totalVram: 80Gi`:                            {Kind: kaiwo.Whole, TotalBytes: 80 * gib},
		`totalVram: 80GiB`:                           {Kind: kaiwo.Whole, TotalBytes: 80 * gib},
		`totalVram: 80 GB`:                           {Kind: kaiwo.Whole, TotalBytes: 80e9},
		"totalVram: 80\u00a0GB":                      {Kind: kaiwo.Whole, TotalBytes: 80e9},
		`totalVram: 80gb`:                            {Kind: kaiwo.Whole, TotalBytes: 80e9},
		`totalVram: 80G`:                             {Kind: kaiwo.Whole, TotalBytes: 80e9},
		`totalVram: 1.5Ti`:                           {Kind: kaiwo.Whole, TotalBytes: 1536 * gib},
		`minVramPerGpu: 81559 MiB`:                   {Kind: kaiwo.Whole, Count: 1, MinBytes: 81559 * mib},
		`models: MI300X`:                             {Kind: kaiwo.Whole, Count: 1, Models: []string{"mi300x"}},
		`models: [AMD Instinct MI300X, mi300x]`:      {Kind: kaiwo.Whole, Count: 1, Models: []string{"mi300x"}},
		`models: [teslak80, NVIDIA_A100-SXM4, L40S]`: {Kind: kaiwo.Whole, Count: 1, Models: []string{"a100", "k80", "l40s"}},
		`models: NVIDIA-A100-SXM4-80GB`:              {Kind: kaiwo.Whole, Count: 1, Models: []string{"a100"}, MinBytes: 80e9},
		`models: [Flex_170, Intel Flex 170]`:         {Kind: kaiwo.Whole, Count: 1, Models: []string{"flex170"}},
		`shared: true`:                               {Kind: kaiwo.Shared, Count: 1},
		`tuning: " h100.training"`:                   {Kind: kaiwo.Whole, Count: 1, Tuning: "h100.training"},
	} {
		got, err := parse(text)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%q: error %v, request (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestMalformedRequestsNameTheFieldAndTheFix(t *testing.T) {
	for text, want := range map[string][2]string{
		``:                                      {"request", "must be a JSON or YAML mapping"},
		`4`:                                     {"request", "must be a JSON or YAML mapping"},
		"count: 1\ncount: 2":                    {"request", "already set"},
		strings.Repeat(" ", 5000):               {"request", "4096"},
		`totalVram: 80`:                         {"request.totalVram", "did you mean 80Gi?"},
		`totalVram: 85899345920`:                {"request.totalVram", "did you mean 80Gi?"},
		`totalVram: 0Gi`:                        {"request.totalVram", "above zero"},
		`totalVram: -8Gi`:                       {"request.totalVram", "positive size"},
		`totalVram: 1,5Ti`:                      {"request.totalVram", "1.5Ti"},
		`totalVram: 99999999999999999999Ti`:     {"request.totalVram", "at most 64Ti"},
		`totalVram: [80Gi]`:                     {"request.totalVram", "such as 80Gi"},
		`count: -1`:                             {"request.count", "from 0 (none) to 65536"},
		`count: 0.5`:                            {"request.count", "whole number"},
		`count: 99999999999`:                    {"request.count", "whole number"},
		`{count: 0, totalVram: 8Gi}`:            {"request.count", "leave count out"},
		`{count: 3, allowedCounts: [2, 4]}`:     {"request.count", "one of allowedCounts [2 4]"},
		`allowedCounts: [0]`:                    {"request.allowedCounts[0]", "from 1 to"},
		`{count:2}`:                             {"request.count:2", "space after the colon"},
		`gpus: 2`:                               {"request.gpus", "did you mean count?"},
		`total_vram: 8Gi`:                       {"request.total_vram", "did you mean totalVram?"},
		`colour: red`:                           {"request.colour", "the fields are allowPartitions, allowedCounts, "},
		`vendor: acme`:                          {"request.vendor", `"amd", "intel", "nvidia"`},
		`{shared: true, count: 2}`:              {"request.count", "must be 1 with shared"},
		`{shared: true, allowedCounts: [2]}`:    {"request.allowedCounts", "must allow 1"},
		`{shared: true, partitioned: true}`:     {"request.shared", "cannot stand beside partitioned"},
		`tuning: nvidia-h100-multiNodeTraining`: {"request.tuning", "not of its package or profile"},
		`{tuning: a, count: 0}`:                 {"request.tuning", "nodeSelector"},
		`models: [a100-80gb, l40s]`:             {"request.models", "use minVramPerGpu"},
		`models: mi300x, mi250x`:                {"request.models[0]", "list several as"},
		`models: [AMD]`:                         {"request.models[0]", "such as mi300x"},
		`models: [mi300x, k80]`:                 {"request.models", "amd and nvidia"},
		`{models: [mi300x], vendor: "nvidia"}`:  {"request.models", "leave vendor out"},
	} {
		if _, err := parse(text); err == nil || !strings.HasPrefix(err.Error(), want[0]+": ") || !strings.Contains(err.Error(), want[1]) {
			t.Errorf("%.40q: got error %v, want %s with %q", text, err, want[0], want[1])
		}
	}
}

func TestModelsMatchByWholeToken(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"l4", "l40s"}: false, {"mi300", "mi300x"}: false, {"mi250", "mi250x"}: false,
		{"h100", "h100-nvl"}: true, {"h100-nvl", "h100"}: false, {"mi300x", "mi300x"}: true,
		{"rtx4090", "rtx-4090"}: true, {"6000-ada", "rtx6000-ada"}: false, {"6000ada", "rtx-6000-ada-generation"}: true, {"", "l4"}: false,
	} {
		if got := ModelMatches(pair[0], pair[1]); got != want {
			t.Errorf("ModelMatches(%q, %q) = %t", pair[0], pair[1], got)
		}
	}
}

func TestAnyAnnotationIsRefusedOrWithinLimits(t *testing.T) {
	key := rapid.SampledFrom([]string{"count", "totalVram", "minVramPerGpu", "models", "vendor", "allowedCounts", "partitioned", "x"})
	value := rapid.OneOf(rapid.String(), rapid.StringMatching(`\[?-?\d{1,24}(\.\d{1,12})?(e\d{1,9})? ?([MGTPE]i?B?)?\]?`))
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		for k, v := range rapid.MapOfN(key, value, 1, 2).Draw(t, "fields") {
			text.WriteString(k + ": " + v + "\n")
		}
		r, err := parse(text.String())
		if err == nil && (r.Count < 0 || r.Count > maxCount || r.TotalBytes < 0 || r.TotalBytes > maxGiB*gib ||
			r.WantsGPUs() && r.Count == 0 && r.TotalBytes == 0) {
			t.Fatalf("accepted %+v", r)
		}
	})
}
