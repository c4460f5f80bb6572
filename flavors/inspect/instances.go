package inspect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	kaiwo "github.com/kaiwo-scheduling/kaiwo/apis/kaiwo/v1alpha1"
)

// instanceType is what a cloud's type of machine has of GPUs.
type instanceType struct {
	vendor kaiwo.Vendor
	// product names a card in the vendor's catalogue.
	product string
	// gpus is how many the machine sees. Each is one part of a card that is split into so many parts, which is 1 for a whole card.
	gpus, parts int64
}

// instanceFamily is the instance types with one product. In whole, they are by their number of GPUs. Those in fractions have one part
// of a card, and are by the number of its parts. Spaces separate the names.
type instanceFamily struct {
	vendor           kaiwo.Vendor
	product          string
	whole, fractions byNumber
}

type byNumber map[int64]string

const rtxPro6000 = "NVIDIA RTX PRO 6000 Blackwell Server Edition"

var awsFamilies = []instanceFamily{
	{kaiwo.NVIDIA, "Tesla K80", byNumber{1: "p2.xlarge", 8: "p2.8xlarge", 16: "p2.16xlarge"}, nil},
	{kaiwo.NVIDIA, "Tesla V100 16GB", byNumber{1: "p3.2xlarge", 4: "p3.8xlarge", 8: "p3.16xlarge"}, nil},
	{kaiwo.NVIDIA, "Tesla V100-SXM2-32GB", byNumber{8: "p3dn.24xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA A100-SXM4-40GB", byNumber{8: "p4d.24xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA A100-SXM4-80GB", byNumber{8: "p4de.24xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA H100 80GB HBM3", byNumber{1: "p5.4xlarge", 8: "p5.48xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA H200", byNumber{8: "p5e.48xlarge p5en.48xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA B200", byNumber{8: "p6-b200.48xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA B300 SXM6 AC", byNumber{8: "p6-b300.48xlarge"}, nil},
	{kaiwo.NVIDIA, "NVIDIA GB200", byNumber{4: "p6e-gb200.36xlarge"}, nil},
	{kaiwo.NVIDIA, "Tesla T4", byNumber{
		1: "g4dn.xlarge g4dn.2xlarge g4dn.4xlarge g4dn.8xlarge g4dn.16xlarge", 4: "g4dn.12xlarge", 8: "g4dn.metal",
	}, nil},
	{kaiwo.NVIDIA, "NVIDIA T4G", byNumber{1: "g5g.xlarge g5g.2xlarge g5g.4xlarge g5g.8xlarge", 2: "g5g.16xlarge g5g.metal"}, nil},
	{kaiwo.NVIDIA, "NVIDIA A10G", byNumber{
		1: "g5.xlarge g5.2xlarge g5.4xlarge g5.8xlarge g5.16xlarge", 4: "g5.12xlarge g5.24xlarge", 8: "g5.48xlarge",
	}, nil},
	{kaiwo.NVIDIA, "NVIDIA L4", byNumber{
		1: "g6.xlarge g6.2xlarge g6.4xlarge g6.8xlarge g6.16xlarge gr6.4xlarge gr6.8xlarge", 4: "g6.12xlarge g6.24xlarge", 8: "g6.48xlarge",
	}, byNumber{8: "g6f.large g6f.xlarge", 4: "g6f.2xlarge", 2: "g6f.4xlarge gr6f.4xlarge"}},
	{kaiwo.NVIDIA, "NVIDIA L40S", byNumber{
		1: "g6e.xlarge g6e.2xlarge g6e.4xlarge g6e.8xlarge g6e.16xlarge", 4: "g6e.12xlarge g6e.24xlarge", 8: "g6e.48xlarge",
	}, nil},
	{kaiwo.NVIDIA, rtxPro6000, byNumber{
		1: "g7e.2xlarge g7e.4xlarge g7e.8xlarge", 2: "g7e.12xlarge", 4: "g7e.24xlarge", 8: "g7e.48xlarge",
	}, nil},
	{kaiwo.AMD, "v520", byNumber{1: "g4ad.xlarge g4ad.2xlarge g4ad.4xlarge", 2: "g4ad.8xlarge", 4: "g4ad.16xlarge"}, nil},
}

// azureFamilies leave out the Standard_ with which each name starts.
var azureFamilies = []instanceFamily{
	{kaiwo.NVIDIA, "Tesla V100 16GB", byNumber{1: "NC6s_v3", 2: "NC12s_v3", 4: "NC24s_v3 NC24rs_v3"}, nil},
	{kaiwo.NVIDIA, "Tesla V100-SXM2-32GB", byNumber{8: "ND40rs_v2"}, nil},
	{kaiwo.NVIDIA, "Tesla T4", byNumber{1: "NC4as_T4_v3 NC8as_T4_v3 NC16as_T4_v3", 4: "NC64as_T4_v3"}, nil},
	{
		kaiwo.NVIDIA, "NVIDIA A10", byNumber{1: "NV36ads_A10_v5 NV36adms_A10_v5", 2: "NV72ads_A10_v5"},
		byNumber{6: "NV6ads_A10_v5", 3: "NV12ads_A10_v5", 2: "NV18ads_A10_v5"},
	},
	{kaiwo.NVIDIA, "NVIDIA A100 80GB PCIe", byNumber{1: "NC24ads_A100_v4", 2: "NC48ads_A100_v4", 4: "NC96ads_A100_v4"}, nil},
	{kaiwo.NVIDIA, "NVIDIA A100-SXM4-40GB", byNumber{8: "ND96asr_v4 ND96asr_A100_v4"}, nil},
	{kaiwo.NVIDIA, "NVIDIA A100-SXM4-80GB", byNumber{8: "ND96amsr_A100_v4"}, nil},
	{kaiwo.NVIDIA, "NVIDIA H100 NVL", byNumber{1: "NC40ads_H100_v5 NCC40ads_H100_v5", 2: "NC80adis_H100_v5"}, nil},
	{kaiwo.NVIDIA, "NVIDIA H100 80GB HBM3", byNumber{8: "ND96isr_H100_v5"}, nil},
	{kaiwo.NVIDIA, "NVIDIA H200", byNumber{8: "ND96isr_H200_v5"}, nil},
	{kaiwo.NVIDIA, "NVIDIA GB200", byNumber{4: "ND128isr_NDR_GB200_v6"}, nil},
	{kaiwo.NVIDIA, "NVIDIA GB300", byNumber{4: "ND128isr_GB300_v6"}, nil},
	{kaiwo.NVIDIA, rtxPro6000, byNumber{
		1: "NC144ds_xl_RTXPRO6000BSE_v6 NC144lds_xl_RTXPRO6000BSE_v6", 2: "NC288ds_xl_RTXPRO6000BSE_v6 NC288lds_xl_RTXPRO6000BSE_v6",
	}, byNumber{
		4: "NC36ds_xl_RTXPRO6000BSE_v6 NC24lds_xl_RTXPRO6000BSE_v6 NC36lds_xl_RTXPRO6000BSE_v6",
		2: "NC72ds_xl_RTXPRO6000BSE_v6 NC72lds_xl_RTXPRO6000BSE_v6",
	}},
	{kaiwo.AMD, "mi300x", byNumber{8: "ND96isr_MI300X_v5 ND96is_MI300X_v5"}, nil},
	{kaiwo.AMD, "v620", byNumber{1: "NG32ads_V620_v1 NG32adms_V620_v1"}, byNumber{4: "NG8ads_V620_v1", 2: "NG16ads_V620_v1"}},
}

var googleFamilies = []instanceFamily{
	{kaiwo.NVIDIA, "NVIDIA A100-SXM4-40GB", byNumber{1: "a2-highgpu-1g", 2: "a2-highgpu-2g", 4: "a2-highgpu-4g", 8: "a2-highgpu-8g"}, nil},
	{kaiwo.NVIDIA, "NVIDIA A100-SXM4-80GB", byNumber{
		1: "a2-ultragpu-1g", 2: "a2-ultragpu-2g", 4: "a2-ultragpu-4g", 8: "a2-ultragpu-8g",
	}, nil},
	{kaiwo.NVIDIA, "NVIDIA H100 80GB HBM3", byNumber{
		1: "a3-highgpu-1g", 2: "a3-highgpu-2g", 4: "a3-highgpu-4g", 8: "a3-highgpu-8g a3-megagpu-8g a3-edgegpu-8g a3-edgegpu-8g-nolssd",
	}, nil},
	{kaiwo.NVIDIA, "NVIDIA H200", byNumber{8: "a3-ultragpu-8g"}, nil},
	{kaiwo.NVIDIA, "NVIDIA B200", byNumber{8: "a4-highgpu-8g"}, nil},
	{kaiwo.NVIDIA, "NVIDIA GB200", byNumber{4: "a4x-highgpu-4g"}, nil},
	{kaiwo.NVIDIA, "NVIDIA GB300", byNumber{4: "a4x-maxgpu-4g-metal"}, nil},
	{kaiwo.NVIDIA, "NVIDIA L4", byNumber{
		1: "g2-standard-4 g2-standard-8 g2-standard-12 g2-standard-16 g2-standard-32",
		2: "g2-standard-24", 4: "g2-standard-48", 8: "g2-standard-96",
	}, nil},
	{
		kaiwo.NVIDIA, rtxPro6000, byNumber{1: "g4-standard-48", 2: "g4-standard-96", 4: "g4-standard-192", 8: "g4-standard-384"},
		byNumber{8: "g4-standard-6", 4: "g4-standard-12", 2: "g4-standard-24"},
	},
}

// instanceTypes has the types of all three clouds by their names in lower case, since Azure's come in either.
var instanceTypes = func() map[string]instanceType {
	all := map[string]instanceType{}
	add := func(prefix string, families []instanceFamily) {
		for _, f := range families {
			named := func(names string, gpus, parts int64) {
				for name := range strings.FieldsSeq(strings.ToLower(names)) {
					all[prefix+name] = instanceType{f.vendor, f.product, gpus, parts}
				}
			}
			for gpus, names := range f.whole {
				named(names, gpus, 1)
			}
			for parts, names := range f.fractions {
				named(names, 1, parts)
			}
		}
	}
	add("", awsFamilies)
	add("standard_", azureFamilies)
	add("", googleFamilies)
	return all
}()

// instance returns the node's instance type, if that is known to have the vendor's GPUs.
func (e nodeInfo) instance(vendor kaiwo.Vendor) (instanceType, bool) {
	if known := instanceTypes[strings.ToLower(e.labels[corev1.LabelInstanceTypeStable])]; known.vendor == vendor {
		return known, true
	}
	return instanceType{}, false
}
