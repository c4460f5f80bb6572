package inspect_test

import (
	"fmt"
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

const gfd = "nvidia.com/"

var (
	h100      = fleet.H100("n")
	h100Mixed = fleet.H100Mixed("n")
	gke       = fleet.GKEA100("n")
	karpenter = fleet.KarpenterL4("n")
)

// guest returns a virtual machine with one vGPU.
func guest(product string, mib int64) fleet.Builder {
	return fleet.NVIDIA("n", product, mib, 1).Labels(gfd, "vgpu.present=true vgpu.host-driver-version=550.90.05 mig.capable=true")
}

var readableNVIDIA = cases{
	"whole, despite a MIG strategy": {h100, "8 nvidia.com/gpu: h100 whole 80Gi 1/1"},
	"MIG single":                    {fleet.A100Single("n"), "56 nvidia.com/gpu: a100 partitioned 5Gi 1/7 isolated"},
	"MIG mixed": {h100Mixed, "2 nvidia.com/mig-1g.10gb: h100 partitioned 10Gi 1/7 isolated; " +
		"1 nvidia.com/mig-2g.20gb: h100 partitioned 20Gi 1/3 isolated; 1 nvidia.com/mig-3g.40gb: h100 partitioned 40Gi 1/2 isolated"},
	"time-sliced":  {fleet.T4TimeSliced("n"), "16 nvidia.com/gpu: t4 shared 15Gi 1/4 unreserved"},
	"MPS, renamed": {fleet.L40SMPS("n"), "8 nvidia.com/gpu.shared: l40s shared 12Gi 1/4"},
	"GKE":          {gke, "7 nvidia.com/gpu: a100 partitioned 5Gi 1/7 isolated"},
	"Karpenter":    {karpenter, "1 nvidia.com/gpu: l4 whole 23Gi 1/1"},

	"time-sliced, renamed": {
		fleet.L40SMPS("n").Label(gfd+"gpu.sharing-strategy", "time-slicing"), "8 nvidia.com/gpu.shared: l40s shared 45Gi 1/4 unreserved",
	},
	"MPS under the usual name": {
		fleet.L40S("n").Labels(gfd, "gpu.product=NVIDIA-L40S-SHARED gpu.replicas=2 gpu.sharing-strategy=mps").
			Resource(fleet.NVIDIAGPU, "4"),
		"4 nvidia.com/gpu: l40s shared 23Gi 1/2",
	},
	"shared slices": {
		fleet.A100Single("n").Labels(gfd, "gpu.product=A100-SXM4-40GB-MIG-1g.5gb-SHARED gpu.replicas=2 gpu.sharing-strategy=time-slicing").
			Resource(fleet.NVIDIAGPU, "112"),
		"112 nvidia.com/gpu: a100 shared 5Gi 1/14 unreserved",
	},
	"some cards sliced": {
		h100.Labels(gfd, "mig.strategy=mixed mig-1g.10gb.me.count=2 mig-1g.10gb.me.memory=9984").
			Resource(fleet.NVIDIAGPU, "6").Resource(gfd+"mig-1g.10gb.me", "2"),
		"6 nvidia.com/gpu: h100 whole 80Gi 1/1; 2 nvidia.com/mig-1g.10gb.me: h100 partitioned 10Gi 1/7 isolated",
	},
	"a slice smaller than its name": {
		fleet.NVIDIA("n", "NVIDIA-H100-NVL-MIG-1g.12gb", 11008, 7), "7 nvidia.com/gpu: h100-nvl partitioned 11Gi 1/7 isolated",
	},
	"one profile, two counts": {
		fleet.NVIDIA("n", "NVIDIA-A100-PCIE-40GB-MIG-1g.10gb", 9984, 4), "4 nvidia.com/gpu: a100 partitioned 10Gi 1/4 isolated",
	},
	"a name given up": {
		fleet.L40SMPS("n").Resource(fleet.NVIDIAGPU, "2").Allocatable(fleet.NVIDIAGPU, "0"),
		"8 nvidia.com/gpu.shared: l40s shared 12Gi 1/4",
	},
	"a GPU off the bus":        {h100.Resource(fleet.NVIDIAGPU, "7"), "8 nvidia.com/gpu: h100 whole 80Gi 1/1"},
	"a plugin that restarts":   {h100.Allocatable(fleet.NVIDIAGPU, "0"), "8 nvidia.com/gpu: h100 whole 80Gi 1/1"},
	"no memory label":          {h100.WithoutLabels("gpu.memory"), "8 nvidia.com/gpu: h100 whole 80Gi 1/1"},
	"an old driver":            {fleet.NVIDIA("n", "A100-PCIE-40GB", 40536, 2), "2 nvidia.com/gpu: a100 whole 40Gi 1/1"},
	"a product not catalogued": {fleet.NVIDIA("n", "NVIDIA-GeForce-RTX-4090", 24564, 1), "1 nvidia.com/gpu: rtx-4090 whole 24Gi 1/1"},
	"an integrated GPU beside": {
		h100.Label("gpu.intel.com/device-id.0300-a7a0.present", "true").Resource(fleet.I915, "1"), "8 nvidia.com/gpu: h100 whole 80Gi 1/1",
	},

	"a vGPU with all of a card": {guest("NVIDIA-A10-24Q", 24512), "1 nvidia.com/gpu: a10 whole 24Gi 1/1"},
	"a vGPU with half":          {guest("GRID-V100-8C", 8192), "1 nvidia.com/gpu: v100 partitioned 8Gi 1/2"},
	"a vGPU of the larger card": {guest("GRID-V100DX-16Q", 16384), "1 nvidia.com/gpu: v100 partitioned 16Gi 1/2"},
	"a vGPU of an unknown card": {guest("NVIDIA-Z16-16Q", 16384), "1 nvidia.com/gpu: z16 partitioned 16Gi 1/1"},
	"a vGPU stated to be whole": {stating(guest("NVIDIA-Z16-16Q", 16384), "kind=whole"), "1 nvidia.com/gpu: z16 whole 16Gi 1/1"},
	"a vGPU with all of an A16": {guest("NVIDIA-A16-16C", 16384), "1 nvidia.com/gpu: a16 whole 16Gi 1/1"},
	"a vGPU with two letters":   {guest("NVIDIA-H100XL-47C", 48128), "1 nvidia.com/gpu: h100 partitioned 47Gi 1/2"},
	"a vGPU of an RTX PRO": {
		guest("NVIDIA-RTX-Pro-6000-Blackwell-DC-96C", 98304), "1 nvidia.com/gpu: rtx-6000-blackwell whole 96Gi 1/1",
	},

	"a B300":          {fleet.NVIDIA("n", "NVIDIA-B300-SXM6-AC", 275040, 8), "8 nvidia.com/gpu: b300 whole 269Gi 1/1"},
	"no size at all":  {fleet.NVIDIA("n", "NVIDIA-GB10", 0, 1), "1 nvidia.com/gpu: gb10 whole 0Gi 1/1"},
	"an H100 of 94GB": {fleet.NVIDIA("n", "NVIDIA-H100-MIG-1g.24gb", 22144, 4), "4 nvidia.com/gpu: h100 partitioned 22Gi 1/4 isolated"},
	"four slices to a Workstation Edition": {
		fleet.NVIDIA("n", "NVIDIA-RTX-PRO-6000-Blackwell-Workstation-Edition-MIG-1g.24gb", 23680, 4),
		"4 nvidia.com/gpu: rtx-6000-blackwell-workstation-edition partitioned 24Gi 1/4 isolated",
	},
	"slices of an unknown card, by its memory": {
		fleet.NVIDIA("n", "NVIDIA-Z900", 49152, 1).
			Labels(gfd, "gpu.replicas=0 mig.strategy=mixed mig-1g.24gb.count=2 mig-1g.24gb.memory=23680").
			Resource(fleet.NVIDIAGPU, "0").Resource(gfd+"mig-1g.24gb", "2"),
		"2 nvidia.com/mig-1g.24gb: z900 partitioned 24Gi 1/2 isolated",
	},
	"GKE, with a size": {
		gke.WithoutLabels("partition").Label("cloud.google.com/gke-accelerator", "nvidia-h100-mega-80gb"),
		"7 nvidia.com/gpu: h100 whole 80Gi 1/1",
	},
	"GKE, time-sharing": {
		gke.Labels("cloud.google.com/gke-", "gpu-sharing-strategy=time-sharing max-shared-clients-per-gpu=3").
			Resource(fleet.NVIDIAGPU, "21"), "21 nvidia.com/gpu: a100 shared 5Gi 1/21 unreserved",
	},
	"Karpenter, a fraction": {
		karpenter.Labels("karpenter.k8s.aws/instance-gpu-", "count=0 memory=2861"), "1 nvidia.com/gpu: l4 partitioned 3Gi 1/8",
	},
	"Karpenter, stated shared": {
		stating(karpenter, "kind=shared").Resource(fleet.NVIDIAGPU, "4"), "4 nvidia.com/gpu: l4 shared 23Gi 1/4 unreserved",
	},
	"Karpenter on Azure": {
		cpu.Labels("karpenter.azure.com/sku-gpu-", "name=T4 count=1").Resource(fleet.NVIDIAGPU, "1"), "1 nvidia.com/gpu: t4 whole 15Gi 1/1",
	},
	"stated slices": {
		stating(cpu, "model=H100 vram=10Gi kind=partitioned").Resource(fleet.NVIDIAGPU, "7"),
		"7 nvidia.com/gpu: h100 partitioned 10Gi 1/1 isolated",
	},
	"nothing but the statement": {
		stating(cpu, "model=H200 vram=141Gi").Resource(fleet.NVIDIAGPU, "8"), "8 nvidia.com/gpu: h200 whole 141Gi 1/1",
	},
	"discovery wins over clouds": {h100.Label("cloud.google.com/gke-accelerator", "nvidia-l4"), "8 nvidia.com/gpu: h100 whole 80Gi 1/1"},
}

func TestNVIDIA(t *testing.T) {
	expectShapes(t, readableNVIDIA)
	expectProblems(t, cases{
		"an invalid layout":              {fleet.H200Invalid("n"), "MIG layout is invalid"},
		"MIG without a strategy":         {h100.WithoutLabels("mig.strategy").Label(gfd+"gpu.replicas", "0"), "CUDA cannot use"},
		"for virtual machines":           {h100.Label(gfd+"gpu.workload.config", "vm-passthrough"), "virtual machines"},
		"no plugin":                      {cpu.Label(gfd+"gpu.present", "true").Resource("nvidia.com/gpu", "0"), "device plugin"},
		"no labels yet":                  {cpu.Resource(fleet.NVIDIAGPU, "8"), "no label says which model"},
		"slices without labels":          {cpu.Resource(gfd+"mig-1g.10gb", "7"), "start NVIDIA's GPU Feature Discovery"},
		"stale labels":                   {h100.Resource(fleet.NVIDIAGPU, "56"), "describe 8 nvidia.com/gpu, but it offers 56"},
		"stale labels, renamed":          {h100.Resource(fleet.NVIDIAGPU, "0").Resource(gfd+"gpu.shared", "8"), "inconsistent"},
		"a stale plugin":                 {fleet.A100Single("n").Resource(fleet.NVIDIAGPU, "8"), "inconsistent"},
		"a plugin that hides none":       {fleet.T4TimeSliced("n").Resource(fleet.NVIDIAGPU, "4"), "inconsistent"},
		"half of a mixed node":           {h100Mixed.Resource(gfd+"mig-2g.20gb", "0"), "inconsistent"},
		"a product too long for a label": {fleet.A100Single("n").WithoutLabels("gpu.product"), "over 63 characters; use the mixed"},
		"split behind Karpenter":         {karpenter.Resource(fleet.NVIDIAGPU, "4"), "stated.gpu.kind"},
	})
}

func TestNVIDIAGPUsOutlastTheLayout(t *testing.T) {
	for name, tc := range (cases{
		"whole":   {h100, "8 h100"},
		"single":  {fleet.A100Single("n"), "8 a100"},
		"mixed":   {h100Mixed, "1 h100"},
		"shared":  {fleet.T4TimeSliced("n"), "4 t4"},
		"invalid": {fleet.H200Invalid("n"), "0 h200"},
	}) {
		card, gpus, err := inspect.NVIDIAGPUs(tc.node.Node())
		if got := fmt.Sprint(gpus, " ", card.Model); err != nil || got != tc.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, tc.want)
		}
	}
}

func TestSettingsAddNVIDIACards(t *testing.T) {
	s, err := settings.Parse([]byte(`
models:
  nvidia:
    - {name: z900, products: [NVIDIA-Z900-XY], vramGiB: 64, mig: [{profile: 1g.16gb, perGpu: 4, vramGiB: 14}]}
    - {name: b200, vramGiB: 180, mig: [{profile: 1g.23gb, perGpu: 7, vramGiB: 22}]}
    - {name: gb10, vramGiB: 120}`), inspect.Vendors())
	if err != nil {
		t.Fatal(err)
	}
	inspector := inspect.New(s)
	for want, node := range map[string]fleet.Builder{
		"8 nvidia.com/gpu: z900 partitioned 15Gi 1/4 isolated": fleet.NVIDIA("n", "NVIDIA-Z900-XY-MIG-1g.16gb", 15000, 8),
		"8 nvidia.com/gpu: z900 partitioned 14Gi 1/4 isolated": onGKE(offering("8"), "accelerator=nvidia-z900 gpu-partition-size=1g.16gb"),
		"7 nvidia.com/gpu: b200 partitioned 22Gi 1/7 isolated": onGKE(offering("7"), "accelerator=nvidia-b200 gpu-partition-size=1g.23gb"),
		"1 nvidia.com/gpu: gb10 whole 120Gi 1/1":               fleet.NVIDIA("n", "NVIDIA-GB10", 0, 1),
	} {
		if shape, err := inspector.Node(node.Node()); summary(shape) != want {
			t.Errorf("got %q, %v; want %q", summary(shape), err, want)
		}
	}
	if model, _ := inspector.Catalogue().Model("nvidia z900 xy"); model != "z900" {
		t.Errorf("the product's name gives the model %q", model)
	}
}
