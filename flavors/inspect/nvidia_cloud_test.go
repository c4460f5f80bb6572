package inspect_test

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
	"github.com/kaiwo-scheduling/kaiwo/apis/settings"
	"github.com/kaiwo-scheduling/kaiwo/flavors/inspect"
	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// instance returns a cloud's machine with no label but its type.
func instance(name string, devices int64) fleet.Builder {
	return cpu.Label(corev1.LabelInstanceTypeStable, name).Resource(fleet.NVIDIAGPU, strconv.FormatInt(devices, 10))
}

func onGKE(node fleet.Builder, labels string) fleet.Builder {
	return node.Labels("cloud.google.com/gke-", labels)
}

func offering(devices string) fleet.Builder { return cpu.Resource(fleet.NVIDIAGPU, devices) }

var readableInClouds = cases{
	"AWS":                  {instance("p4de.24xlarge", 8), "8 nvidia.com/gpu: a100 whole 80Gi 1/1"},
	"AWS, a GPU short":     {instance("p6-b300.48xlarge", 7), "8 nvidia.com/gpu: b300 whole 269Gi 1/1"},
	"AWS, a fraction":      {instance("g6f.2xlarge", 1), "1 nvidia.com/gpu: l4 partitioned 6Gi 1/4"},
	"Azure":                {instance("Standard_NC80adis_H100_v5", 2), "2 nvidia.com/gpu: h100-nvl whole 94Gi 1/1"},
	"Azure, in lower case": {instance("standard_nd96asr_v4", 8), "8 nvidia.com/gpu: a100 whole 40Gi 1/1"},
	"Azure, a fraction":    {instance("Standard_NV12ads_A10_v5", 1), "1 nvidia.com/gpu: a10 partitioned 8Gi 1/3"},
	"Google":               {instance("a3-ultragpu-8g", 8), "8 nvidia.com/gpu: h200 whole 141Gi 1/1"},
	"stated to be shared": {
		stating(instance("g5.xlarge", 4), "kind=shared"), "4 nvidia.com/gpu: a10g shared 23Gi 1/4 unreserved",
	},
	"a statement wins over the type": {
		stating(instance("g5.xlarge", 1), "model=own vram=24Gi"), "1 nvidia.com/gpu: own whole 24Gi 1/1",
	},
	"the type settles Karpenter's name": {
		instance("Standard_NC40ads_H100_v5", 1).Labels("karpenter.azure.com/sku-gpu-", "name=H100 count=1"),
		"1 nvidia.com/gpu: h100-nvl whole 94Gi 1/1",
	},
	"Karpenter's H100 on an unknown type": {
		offering("8").Labels("karpenter.azure.com/sku-gpu-", "name=H100 count=8"), "8 nvidia.com/gpu: h100 whole 80Gi 1/1",
	},
	"a model of two sizes": {offering("1").Label("karpenter.azure.com/sku-gpu-name", "A100"), "1 nvidia.com/gpu: a100 whole 0Gi 1/1"},

	"GKE, GB200": {onGKE(offering("4"), "accelerator=nvidia-gb200"), "4 nvidia.com/gpu: gb200 whole 186Gi 1/1"},
	"GKE, GB300": {onGKE(offering("4"), "accelerator=nvidia-gb300"), "4 nvidia.com/gpu: gb300 whole 278Gi 1/1"},
	"GKE, slices below their name": {
		onGKE(offering("14"), "accelerator=nvidia-h200-141gb gpu-partition-size=1g.18gb"),
		"14 nvidia.com/gpu: h200 partitioned 16Gi 1/7 isolated",
	},
	"GKE, four slices to a card": {
		onGKE(offering("16"), "accelerator=nvidia-gb200 gpu-partition-size=1g.47gb"),
		"16 nvidia.com/gpu: gb200 partitioned 46Gi 1/4 isolated",
	},
	"GKE, a fraction": {
		onGKE(instance("g4-standard-12", 1), "accelerator=nvidia-rtx-pro-6000"),
		"1 nvidia.com/gpu: rtx-6000-blackwell partitioned 24Gi 1/4",
	},
	"GKE, a card of tomorrow": {onGKE(offering("2"), "accelerator=nvidia-z900"), "2 nvidia.com/gpu: z900 whole 0Gi 1/1"},

	"CoreWeave": {
		onGKE(offering("8"), "accelerator=A100_NVLINK_80GB").Labels("gpu.nvidia.com/", "model=A100_NVLINK_80GB count=8 vram=81"),
		"8 nvidia.com/gpu: a100 whole 80Gi 1/1",
	},
	"CoreWeave, a card that only its labels know": {
		offering("4").Labels("gpu.nvidia.com/", "class=RTX_A6000 vram=48"), "4 nvidia.com/gpu: rtx-a6000 whole 45Gi 1/1",
	},
}

func TestNVIDIAInClouds(t *testing.T) {
	expectShapes(t, readableInClouds)
	expectProblems(t, cases{
		"more devices than the type has GPUs": {instance("g4dn.xlarge", 10), "describe 1 GPUs, but it offers 10 nvidia.com/gpu"},
		"another plugin's shares on GKE":      {onGKE(instance("g2-standard-8", 4), "accelerator=nvidia-l4"), "slices or shares them"},
		"an unknown type":                     {instance("z9.large", 1), "no label says which model"},
		"another vendor's type":               {instance("g4ad.xlarge", 1), "no label says which model"},
		"feature discovery is only late": {
			instance("p5.48xlarge", 8).Label(gfd+"gpu.deploy.gpu-feature-discovery", "true"), "no label says which model",
		},
	})
}

func TestEveryNVIDIAInstanceTypeHasACardOfKnownSize(t *testing.T) {
	inspector := inspect.New(settings.Default())
	models := inspector.Catalogue().Models
	for name, gpus := range inspect.InstanceTypes(kaiwo.NVIDIA) {
		shape, err := inspector.Node(instance(name, gpus).Node())
		if err != nil || shape.Devices[0].GiB == 0 || shape.Devices[0].Count != gpus || models[shape.Devices[0].Model] != kaiwo.NVIDIA {
			t.Errorf("%s reads as %q, %v", name, summary(shape), err)
		}
	}
}
