package inspect_test

import (
	"testing"

	"github.com/kaiwo-scheduling/kaiwo/test/fleet"
)

// A node moves to another flavor if anything in its devices changes. These are the devices that the last release read, of nodes that
// the catalogue or the instance types now say more about. Some are not what one would choose today, and must stay.
func TestNodesThatTheLastReleaseReadRightKeepTheirDevices(t *testing.T) {
	labelled := func(product string, mib int64) fleet.Builder { return fleet.NVIDIA("n", product, mib, 2) }
	sliced := func(product string, mib int64) fleet.Builder { return fleet.NVIDIA("n", product, mib, 28) }
	onAWS := func(name, labels string) fleet.Builder {
		return instance(name, 1).Labels("karpenter.k8s.aws/instance-gpu-", labels)
	}
	all := cases{}
	for want, node := range map[string]fleet.Builder{
		"2 nvidia.com/gpu: h100 whole 94Gi 1/1":                    labelled("NVIDIA-H100", 95830),
		"2 nvidia.com/gpu: h100 whole 80Gi 1/1":                    labelled("NVIDIA-H100", 81559),
		"2 nvidia.com/gpu: h200-nvl whole 141Gi 1/1":               labelled("NVIDIA-H200-NVL", 143771),
		"2 nvidia.com/gpu: gh200 whole 96Gi 1/1":                   labelled("NVIDIA-GH200-480GB", 97871),
		"2 nvidia.com/gpu: gh200-144g whole 144Gi 1/1":             labelled("NVIDIA-GH200-144G-HBM3e", 146831),
		"2 nvidia.com/gpu: a800-active whole 40Gi 1/1":             labelled("NVIDIA-A800-40GB-Active", 40960),
		"2 nvidia.com/gpu: a100 whole 64Gi 1/1":                    labelled("NVIDIA-A100-SXM-64GB", 65536),
		"2 nvidia.com/gpu: l40s whole 48Gi 1/1":                    labelled("NVIDIA-L40S", 49140),
		"2 nvidia.com/gpu: quadro-rtx-6000 whole 24Gi 1/1":         labelled("Quadro-RTX-6000", 24576),
		"2 nvidia.com/gpu: rtx-6000-ada-generation whole 48Gi 1/1": labelled("NVIDIA-RTX-6000-Ada-Generation", 49140),
		"2 nvidia.com/gpu: rtx-6000-blackwell whole 96Gi 1/1":      labelled("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", 97887),
		"2 nvidia.com/gpu: rtx-5000-blackwell whole 72Gi 1/1":      labelled("NVIDIA-RTX-PRO-5000-72GB-Blackwell", 73415),
		"2 nvidia.com/gpu: graphics-device whole 80Gi 1/1":         labelled("NVIDIA-Graphics-Device", 81920),

		"28 nvidia.com/gpu: h800 partitioned 10Gi 1/7 isolated":  sliced("NVIDIA-H800-MIG-1g.10gb.me", 10000),
		"28 nvidia.com/gpu: h100 partitioned 40Gi 1/2 isolated":  sliced("NVIDIA-H100-PCIe-MIG-1c.3g.40gb", 40000),
		"28 nvidia.com/gpu: gb200 partitioned 23Gi 1/7 isolated": sliced("NVIDIA-GB200-MIG-1g.23gb", 23000),
		"1 nvidia.com/gpu: h100 partitioned 40Gi 1/2":            guest("NVIDIA-H100-40C", 40960),
		"1 nvidia.com/gpu: h100 whole 94Gi 1/1":                  guest("NVIDIA-H100L-94C", 96256),

		"24 nvidia.com/gpu: rtx-6000-blackwell shared 32Gi 1/3": onGKE(offering("24"),
			"accelerator=nvidia-rtx-pro-6000 gpu-sharing-strategy=mps max-shared-clients-per-gpu=3"),
		"28 nvidia.com/gpu: a100 partitioned 80Gi 1/1 isolated": onGKE(offering("28"),
			"accelerator=nvidia-a100-80gb gpu-partition-size=7g.80gb"),

		"1 nvidia.com/gpu: t4 whole 16Gi 1/1":      onAWS("g4dn.xlarge", "name=t4 count=1 memory=16384"),
		"1 nvidia.com/gpu: l4 partitioned 3Gi 1/8": onAWS("g6f.large", "name=l4 count=0 memory=2861"),
		"1 nvidia.com/gpu: a10g whole 24Gi 1/1":    stating(instance("g5.xlarge", 1), "model=a10g vram=24Gi"),
		"1 nvidia.com/gpu: a10 whole 23Gi 1/1": instance("Standard_NV36ads_A10_v5", 1).
			Labels("karpenter.azure.com/sku-gpu-", "name=A10 count=1"),
	} {
		tc := all[want]
		tc.node, tc.want = node, want
		all[want] = tc
	}
	expectShapes(t, all)
}
