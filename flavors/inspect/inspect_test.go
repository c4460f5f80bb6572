package inspect_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/keys"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
	"github.com/kaiwo-scheduling/kaiwo/test/offline"
	_ "github.com/kaiwo-scheduling/kaiwo/test/seeded"
	"github.com/kaiwo-scheduling/kaiwo/webhooks"
)

const (
	plain = "amd.com/gpu."
	beta  = "beta.amd.com/gpu."

	wholeMI300X = "8 amd.com/gpu: mi300x whole 192Gi 1/1"
	splitMI300X = "64 amd.com/gpu: mi300x partitioned 24Gi 1/8"
)

var (
	mi300x = fleet.MI300X("n")
	cpx    = fleet.MI300XCPX("n")
	mixed  = fleet.MI300XMixed("n")
	cpu    = fleet.CPU("n")
)

// summary prints a shape's devices as "count resource: model kind size 1/devices-per-GPU".
func summary(shape inspect.Shape) string {
	var parts []string
	for _, d := range shape.Devices {
		part := fmt.Sprintf("%d %s: %s %s %dGi 1/%d", d.Count, d.Resource, d.Model, d.Kind, d.GiB, d.PerGPU)
		if d.Isolated {
			part += " isolated"
		}
		if d.Unreserved {
			part += " unreserved"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

// unknownID gives the node's AMD GPUs a device id that the catalogue lacks.
func unknownID(b fleet.Builder) fleet.Builder {
	return b.Label(plain+"device-id", "7fff").Label(beta+"device-id.7fff", "8")
}

// cases maps a test's name to a node, and to the summary or the error that reading it should give.
type cases = map[string]struct {
	node fleet.Builder
	want string
}

// stating adds the labels with which an admin states a node's hardware, written as "model=H100 vram=80Gi".
func stating(b fleet.Builder, facts string) fleet.Builder {
	return b.Labels(keys.Prefix+"stated.gpu.", facts)
}

var readable = cases{
	"stated, with no labeller":    {stating(mi300x.Unlabelled(), "model=MI300X vram=192G"), wholeMI300X},
	"labels win over a statement": {stating(cpx, "model=other vram=192Gi kind=whole"), splitMI300X},
	"CPU":                         {cpu, ""},
	"network cards":               {cpu.Resource("amd.com/nic", "2").Resource("nvidia.com/hostdev", "2"), ""},
	"MI300X":                      {mi300x, wholeMI300X},
	"CPX":                         {cpx, splitMI300X},
	"one card in CPX":             {fleet.MI300XOneCardCPX("n"), "8 amd.com/gpu: mi300x partitioned 24Gi 1/8"},
	"virtual":                     {fleet.MI300XVF("n"), "1 amd.com/gpu: mi300x whole 192Gi 1/1"},
	"63 of 64":                    {fleet.MI300XCPXOneShort("n"), "64 amd.com/cpx_nps4: mi300x partitioned 24Gi 1/8"},
	"mixed":                       {mixed, "24 amd.com/cpx_nps1: mi300x partitioned 24Gi 1/8; 5 amd.com/spx_nps1: mi300x whole 192Gi 1/1"},
	"MI250":                       {fleet.MI250("n"), "8 amd.com/gpu: mi250 whole 64Gi 1/1"},
	"MI250X":                      {fleet.MI250X("n"), "8 amd.com/gpu: mi250x whole 64Gi 1/1"},
	"a sick GPU":                  {fleet.MI210Sick("n"), "4 amd.com/gpu: mi210 whole 64Gi 1/1"},
	"MI325X":                      {fleet.MI325X("n"), "8 amd.com/gpu: mi325x whole 256Gi 1/1"},
	"DPX":                         {mi300x.Split(2), "16 amd.com/gpu: mi300x partitioned 96Gi 1/2"},

	"a GPU off the bus":   {mi300x.Resource(fleet.GPU, "7"), wholeMI300X},
	"nothing allocatable": {mi300x.Allocatable(fleet.GPU, "0"), wholeMI300X},
	"whole under a mixed name": {
		mi300x.Allocatable(fleet.GPU, "0").Resource("amd.com/spx_nps1", "8"), "8 amd.com/spx_nps1: mi300x whole 192Gi 1/1",
	},
	"MI300A is not divided":  {fleet.MI300A("n").Split(6).Label(plain+"vram", "16G"), "48 amd.com/gpu: mi300a partitioned 16Gi 1/6"},
	"beta labels only":       {cpu.Label(beta+"device-id", "74a1").Label(beta+"vram", "192G").Resource(fleet.GPU, "8"), wholeMI300X},
	"vram of the whole card": {cpx.WithoutLabels("vram").Label(beta+"vram", "192G").Label(beta+"vram.192G", "8"), splitMI300X},
	"left-over count keys":   {mi300x.Label(plain+"vram.24G", "24").Label(plain+"vram.192G", "5"), wholeMI300X},
	"no vram label":          {cpx.WithoutLabels("vram"), splitMI300X},
	"no cu-count":            {cpx.WithoutLabels("cu-count"), splitMI300X},
	"a size set by hand":     {mi300x.Label(plain+"vram", "192GB"), wholeMI300X},
	"a name without its X":   {fleet.MI325X("n").WithoutLabels("device-id"), "8 amd.com/gpu: mi325x whole 256Gi 1/1"},
	"a generic product name": {mi300x.Label(plain+"product-name", "AMD_Radeon_Graphics"), wholeMI300X},
	"an unknown product": {
		unknownID(mi300x).Label(plain+"product-name", "AMD_Radeon_RX_9070_XT"), "8 amd.com/gpu: rx-9070-xt whole 192Gi 1/1",
	},
	"an Intel console chip": {mi300x.Label("intel.feature.node.kubernetes.io/gpu", "true"), wholeMI300X},
	"the partition label's other spelling": {
		cpu.Label(plain+"device-id", "74a1").Label("amd.com/compute-memory-partition", "cpx_nps4").Resource(fleet.GPU, "63"), splitMI300X,
	},
	"the label wins over the catalogue": {
		cpu.Label(plain+"device-id", "7448").Label(plain+"vram", "45G").Resource(fleet.GPU, "2"), "2 amd.com/gpu: w7900 whole 45Gi 1/1",
	},
}

func TestNode(t *testing.T) {
	expectShapes(t, readable)
}

func expectShapes(t *testing.T, all cases) {
	t.Helper()
	for name, tc := range all {
		t.Run(name, func(t *testing.T) {
			shape, err := inspect.New(settings.Default()).Node(tc.node.Node())
			if got := summary(shape); err != nil || got != tc.want {
				t.Errorf("got %q, %v; want %q", got, err, tc.want)
			}
		})
	}
}

func TestUnreadableNode(t *testing.T) {
	expectProblems(t, cases{
		"stale labels and name": {
			fleet.MI300XStale("n"), "describe 8 devices on 8 mi300x cards, but it offers 63 amd.com/spx_nps1; restart",
		},
		"stale labels":          {mi300x.Resource(fleet.GPU, "64"), "inconsistent"},
		"stale plugin":          {cpx.Resource(fleet.GPU, "8"), "inconsistent"},
		"stale resource name":   {cpx.Resource(fleet.GPU, "0").Resource("amd.com/spx_nps1", "64"), "inconsistent"},
		"two GPUs on a card":    {fleet.MI250("n").Resource(fleet.GPU, "16"), "8 devices on 4 mi250 cards"},
		"half of a mixed node":  {mixed.Resource("amd.com/cpx_nps1", "0"), "inconsistent"},
		"mixed under one name":  {mixed.Resource(fleet.GPU, "29"), "resource_naming_strategy"},
		"no labels yet":         {mi300x.Unlabelled(), "node labeller"},
		"no plugin":             {mi300x.Resource(fleet.GPU, "0"), "device plugin"},
		"neither":               {mi300x.Unlabelled().Resource(fleet.GPU, "0"), "device plugin"},
		"passthrough":           {mi300x.Label(plain+"mode", "vf-passthrough"), "virtual machines"},
		"an unknown id":         {unknownID(mi300x).WithoutLabels("product-name"), "7fff is not in the catalogue"},
		"no size":               {mi300x.Label(plain+"vram", "lots"), `"lots", which is no size`},
		"a split MI300A's size": {fleet.MI300A("n").Split(6).WithoutLabels("vram"), "no size for its mi300a"},
		"vram alone":            {cpx.WithoutLabels("cu-count", "beta."), "do not say whether"},
		"two models": {
			mi300x.WithoutLabels("device-id").Label(plain+"device-id.74a1", "4").Label(plain+"device-id.740f", "4"),
			"both mi210 and mi300x",
		},
		"two vendors":   {mi300x.Resource("nvidia.com/gpu", "1"), "both amd and nvidia"},
		"a stated size": {cpu.Label(keys.StatedVRAM, "24"), `stated.gpu.vram is "24", which is no size`},
		"a stated kind": {cpu.Label(keys.StatedKind, "half"), "use whole, partitioned or shared"},
		"no kubelet":    {cpu.CPUs("0"), "kubelet"},
	})
}

func expectProblems(t *testing.T, all cases) {
	t.Helper()
	for name, tc := range all {
		t.Run(name, func(t *testing.T) {
			shape, err := inspect.New(settings.Default()).Node(tc.node.Node())
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %q, %v; want an error with %q", summary(shape), err, tc.want)
			}
		})
	}
}

func TestSettingsAddToTheCatalogue(t *testing.T) {
	s := settings.Default()
	s.Models.AMD = []settings.AMDModel{
		{
			Name:         "mi400",
			DeviceIDs:    []string{"7fff"},
			VRAMGiB:      432,
			ComputeUnits: 304,
			Partitions:   map[settings.ComputeMode]int64{settings.CPX: 8},
		},
		{Name: "renamed", DeviceIDs: []string{"740f"}, VRAMGiB: 64},
	}
	inspector := inspect.New(s)
	for want, node := range map[string]fleet.Builder{
		"64 amd.com/gpu: mi400 partitioned 54Gi 1/8": unknownID(cpx).WithoutLabels("vram"),
		"8 amd.com/gpu: renamed whole 64Gi 1/1":      fleet.MI210("n"),
	} {
		if shape, err := inspector.Node(node.Node()); summary(shape) != want {
			t.Errorf("got %q, %v; want %q", summary(shape), err, want)
		}
	}
	if models := inspector.Catalogue().Models; models["mi400"] != kaiwo.AMD || models["mi250x"] != kaiwo.AMD {
		t.Errorf("Models() = %v", models)
	}
}

func TestVendorOf(t *testing.T) {
	want := map[corev1.ResourceName]kaiwo.Vendor{
		"amd.com/gpu": kaiwo.AMD, "amd.com/cpx_nps4": kaiwo.AMD, "amd.com/gpu_vf": kaiwo.AMD,
		"nvidia.com/gpu.shared": kaiwo.NVIDIA, "nvidia.com/mig-1g.10gb": kaiwo.NVIDIA, "gpu.intel.com/i915": kaiwo.Intel,
	}
	got := map[corev1.ResourceName]kaiwo.Vendor{}
	for _, name := range append(slices.Collect(maps.Keys(want)), "amd.com/nic", "nvidia.com/hostdev", "cpu") {
		if vendor, ok := inspect.VendorOf(name); ok {
			got[name] = vendor
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDamagedNodeGivesASoundShapeOrAnError(t *testing.T) {
	inspector := inspect.New(settings.Default())
	values := rapid.SampledFrom([]string{
		"", "0", "1", "-1", "38", "65535", "99999999999999999999", "0G", "24G", "99999G", "74a0", "7fff", "tpx_nps1", "A_b.c",
		"true", "mps", "shared", "partitioned", "0g.0gb", "NVIDIA-MIG-", "GRID-A-0Q",
	})
	amounts := rapid.SampledFrom([]string{"0", "1m", "1", "8", "63", "9e18", "1e40"})
	resources := rapid.SampledFrom([]corev1.ResourceName{
		"cpu", fleet.GPU, "amd.com/spx_nps1", "amd.com/tpx_nps1", "amd.com/cpx_nps1",
		fleet.NVIDIAGPU, "nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb", fleet.I915, fleet.Xe,
	})
	var bases []fleet.Builder
	for _, all := range []cases{readable, readableNVIDIA, readableInClouds, readableIntel} {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			bases = append(bases, all[name].node)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		node := rapid.SampledFrom(bases).Draw(t, "base")
		labelKeys := rapid.SampledFrom(append(slices.Sorted(maps.Keys(node.Node().Labels)),
			plain+"vram", plain+"cu-count", plain+"compute-memory-partition", keys.StatedModel, keys.StatedVRAM, keys.StatedKind))
		for key, value := range rapid.MapOfN(labelKeys, values, 0, 4).Draw(t, "labels") {
			node = node.Label(key, value)
		}
		for name, amount := range rapid.MapOfN(resources, amounts, 0, 2).Draw(t, "resources") {
			node = node.Resource(name, amount)
		}
		shape, err := inspector.Node(node.Node())
		if err != nil && !strings.Contains(err.Error(), "; ") {
			t.Fatalf("%q names no fix", err)
		}
		// A guest that is stated to have partitions need not have all those of a GPU.
		hasEveryPart := node.Node().Labels[keys.StatedKind] != string(kaiwo.Partitioned)
		for _, d := range shape.Devices {
			if d.GiB < 0 || min(d.PerGPU, d.Count) <= 0 || d.Vendor == kaiwo.AMD && hasEveryPart && d.Count%d.PerGPU != 0 ||
				len(validation.IsDNS1123Label(d.Model)) > 0 {
				t.Fatalf("unsound shape %s", summary(shape))
			}
		}
	})
}

func TestAVendorTakesOneFile(t *testing.T) {
	g := NewWithT(t)
	g.Expect(settings.Parse([]byte("defaultGpuVendor: acme"), inspect.Vendors())).Error().NotTo(HaveOccurred())
	pod := &unstructured.Unstructured{}
	g.Expect(pod.UnmarshalJSON([]byte(`{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a"}]}, "metadata": {
		"labels": {"kueue.x-k8s.io/queue-name": "kaiwo"},
		"annotations": {"kaiwo.silogen.ai/gpu-resources": "{models: Acme Z1, totalVram: 100Gi}"}}}`))).To(Succeed())
	node := cpu.Label("acme.example/model", "z1").Resource("acme.example/card", "4").
		Taint("acme.example/card", "", corev1.TaintEffectNoSchedule)
	g.Expect(webhooks.Expand(offline.Snapshot(node), pod, nil)).To(HaveField("Result.Refusal", BeNil()))
	g.Expect(pod.MarshalJSON()).
		To(And(ContainSubstring(`"limits":{"acme.example/card":"2"}`), ContainSubstring(`"key":"acme.example/card"`)))
}
