package fleet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// NVIDIAGPU is the resource that NVIDIA's device plugin offers by default.
const NVIDIAGPU corev1.ResourceName = "nvidia.com/gpu"

// labelled returns a node of 128 CPUs and 1536Gi with the labels, which are written as key=value under one prefix.
func labelled(name, prefix, labels string) Builder {
	return CPU(name).CPUs("128").Memory("1536Gi").Labels(prefix, labels)
}

// NVIDIA returns a node with whole GPUs, labelled by GPU Feature Discovery.
func NVIDIA(name, product string, mib, gpus int64) Builder {
	return labelled(name, "nvidia.com/", fmt.Sprintf(
		"gpu.present=true gpu.product=%s gpu.memory=%d gpu.count=%d gpu.replicas=1 gpu.sharing-strategy=none "+
			"mig.capable=false mig.strategy=single",
		product, mib, gpus)).Resource(NVIDIAGPU, decimal(gpus))
}

// H100 has 8 whole GPUs of 81559 MiB.
func H100(name string) Builder {
	return NVIDIA(name, "NVIDIA-H100-80GB-HBM3", 81559, 8).
		Labels("nvidia.com/", "mig.capable=true mig.config=all-disabled mig.config.state=success")
}

// L4 has 2 GPUs of 23034 MiB.
func L4(name string) Builder { return NVIDIA(name, "NVIDIA-L4", 23034, 2) }

// L40S has 2 GPUs of 46068 MiB.
func L40S(name string) Builder { return NVIDIA(name, "NVIDIA-L40S", 46068, 2) }

// A100Single has 56 slices of 1g.5gb under the single strategy.
func A100Single(name string) Builder {
	return NVIDIA(name, "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", 4864, 56).
		Labels("nvidia.com/", "gpu.slices.gi=1 gpu.slices.ci=1 mig.capable=true mig.config=all-1g.5gb mig.config.state=success")
}

// H100Mixed has one card in two slices of 1g.10gb, one of 2g.20gb and one of 3g.40gb.
func H100Mixed(name string) Builder {
	return H100(name).Labels("nvidia.com/", `gpu.count=1 gpu.replicas=0 mig.strategy=mixed mig.config=all-balanced
		mig-1g.10gb.count=2 mig-1g.10gb.memory=9984 mig-1g.10gb.replicas=1 mig-1g.10gb.product=NVIDIA-H100-80GB-HBM3-MIG-1g.10gb
		mig-2g.20gb.count=1 mig-2g.20gb.memory=20096 mig-3g.40gb.count=1 mig-3g.40gb.memory=40320`).
		Resource(NVIDIAGPU, "0").Resource("nvidia.com/mig-1g.10gb", "2").Resource("nvidia.com/mig-2g.20gb", "1").
		Resource("nvidia.com/mig-3g.40gb", "1")
}

// T4TimeSliced has 4 GPUs in 4 shares each, under the usual resource name.
func T4TimeSliced(name string) Builder {
	return NVIDIA(name, "Tesla-T4-SHARED", 15360, 4).Labels("nvidia.com/", "gpu.replicas=4 gpu.sharing-strategy=time-slicing").
		Resource(NVIDIAGPU, "16")
}

// L40SMPS has 2 GPUs in 4 shares each, as nvidia.com/gpu.shared.
func L40SMPS(name string) Builder {
	return L40S(name).Labels("nvidia.com/", "gpu.replicas=4 gpu.sharing-strategy=mps mps.capable=true device-plugin.config=mps-4").
		Resource(NVIDIAGPU, "0").Resource("nvidia.com/gpu.shared", "8")
}

// H200Invalid has several MIG profiles under the single strategy.
func H200Invalid(name string) Builder {
	return NVIDIA(name, "NVIDIA-H200-MIG-INVALID", 0, 0).
		Labels("nvidia.com/", "gpu.replicas=0 gpu.sharing-strategy= mig.capable=true mig.config=all-balanced mig.config.state=success")
}

// GKEA100 has one card in 7 slices, and only GKE's labels.
func GKEA100(name string) Builder {
	return labelled(name, "cloud.google.com/gke-", "accelerator=nvidia-tesla-a100 gpu-partition-size=1g.5gb").
		Taint(string(NVIDIAGPU), "present", corev1.TaintEffectNoSchedule).Resource(NVIDIAGPU, "7")
}

// KarpenterL4 has one GPU, and only Karpenter's labels.
func KarpenterL4(name string) Builder {
	return labelled(name, "karpenter.k8s.aws/instance-gpu-", "name=l4 manufacturer=nvidia count=1 memory=22888").Resource(NVIDIAGPU, "1")
}
