package fleet

import corev1 "k8s.io/api/core/v1"

// GPU is the resource that AMD's device plugin offers by default.
const GPU corev1.ResourceName = "amd.com/gpu"

// gpuNode returns a node with 8 AMD GPUs, 128 CPUs and 1536Gi. The functions below each return a node with the hardware
// that they describe.
func gpuNode(name, deviceID, product string, gib, computeUnits int64) Builder {
	return Builder{
		name: name, gpus: 8, gpu: hardware{deviceID: deviceID, product: product, gib: gib, computeUnits: computeUnits, perGPU: 1},
	}
}

// Split partitions each GPU into n devices.
func (b Builder) Split(n int64) Builder {
	b.gpu.gib /= n
	b.gpu.computeUnits /= n
	b.gpu.perGPU *= n
	return b
}

// CPU has 64 CPUs, 256Gi and no GPU.
func CPU(name string) Builder { return Builder{name: name} }

// MI210 has 8 devices of 64G.
func MI210(name string) Builder { return gpuNode(name, "740f", "Instinct_MI210", 64, 104) }

// MI250 has 4 cards, which show as 8 devices of 64G.
func MI250(name string) Builder {
	return gpuNode(name, "740c", "AMD_INSTINCT_MI250_MCM_OAM_AC_MBA", 64, 104)
}

// MI250X differs from MI250 only in its compute units.
func MI250X(name string) Builder {
	return gpuNode(name, "740c", "AMD_INSTINCT_MI250_MCM_OAM_AC_MBA", 64, 110)
}

// MI300A has 8 devices of 128G.
func MI300A(name string) Builder { return gpuNode(name, "74a0", "AMD_Instinct_MI300A", 128, 228) }

// MI300X has 8 devices of 192G.
func MI300X(name string) Builder { return gpuNode(name, "74a1", "AMD_Instinct_MI300X_OAM", 192, 304) }

// MI325X has 8 devices of 256G.
func MI325X(name string) Builder { return gpuNode(name, "74a5", "AMD_Instinct_MI325_OAM", 256, 304) }

// MI300XCPX has 64 partitions of 24G, offered as amd.com/gpu.
func MI300XCPX(name string) Builder { return MI300X(name).Split(8) }

// MI300XOneCardCPX has one card in 8 partitions: the capacity of MI300X, and no product name.
func MI300XOneCardCPX(name string) Builder {
	return MI300XCPX(name).GPUs(1).WithoutLabels("product-name")
}

// MI300XVF is a cloud guest with one virtual function of 192G, and no product name.
func MI300XVF(name string) Builder {
	return gpuNode(name, "74b5", "", 192, 304).GPUs(1).Label("feature.node.kubernetes.io/amd-vgpu", "true")
}

// MI300XCPXOneShort shows 63 of its 64 partitions as amd.com/cpx_nps4, beside two names that it had before.
func MI300XCPXOneShort(name string) Builder {
	return MI300XCPX(name).WithoutLabels("product-name").
		Label("beta.amd.com/gpu.vram.24G", "63").
		Label("beta.amd.com/gpu.cu-count.38", "63").
		Label("beta.amd.com/gpu.simd-count.152", "63").
		Label("amd.com/gpu.compute-memory-partition", "cpx_nps4").
		Resource(GPU, "0").Resource("amd.com/spx_nps1", "0").Resource("amd.com/cpx_nps4", "63")
}

// MI300XMixed has 5 whole GPUs as amd.com/spx_nps1 and 24 partitions as amd.com/cpx_nps1.
func MI300XMixed(name string) Builder {
	b := MI300X(name).WithoutLabels("vram", "cu-count", "simd-count")
	for _, prefix := range []string{"amd.com/gpu.", "beta.amd.com/gpu."} {
		b = b.Label(prefix+"vram.192G", "5").Label(prefix+"vram.24G", "24").
			Label(prefix+"cu-count.304", "5").Label(prefix+"cu-count.38", "24")
	}
	return b.Resource("amd.com/spx_nps1", "5").Resource("amd.com/cpx_nps1", "24").with(func(n *corev1.Node) {
		delete(n.Status.Capacity, GPU)
		delete(n.Status.Allocatable, GPU)
	})
}

// MI210Sick has 4 GPUs, of which 3 are healthy.
func MI210Sick(name string) Builder {
	return MI210(name).GPUs(4).Allocatable(GPU, "3").Label("metricsexporter.amd.com.gpu.2.state", "unhealthy")
}

// MI300XStale was split into CPX while its labeller and device plugin kept running, so both still say whole GPUs.
func MI300XStale(name string) Builder {
	return MI300X(name).
		Label("dcm.amd.com/gpu-config-profile", "cpx-nps4").
		Label("dcm.amd.com/gpu-config-profile-state", "success").
		Resource(GPU, "0").Resource("amd.com/spx_nps1", "63")
}
