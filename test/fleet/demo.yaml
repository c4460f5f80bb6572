# Six nodes with the labels that AMD's node labeller writes: one without GPUs, two with
# 8 x 128G, two with 8 x 192G, and one whose eight MI300X are split into 64 x 24G.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: cpu-1
      kubernetes.io/os: linux
    name: cpu-1
  status:
    allocatable:
      cpu: "64"
      ephemeral-storage: 1Ti
      memory: 256Gi
      pods: "110"
    capacity:
      cpu: "64"
      ephemeral-storage: 1Ti
      memory: 256Gi
      pods: "110"
    conditions:
    - reason: KubeletReady
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      amd.com/gpu.cu-count: "228"
      amd.com/gpu.device-id: 74a0
      amd.com/gpu.driver-version: 6.12.12
      amd.com/gpu.family: AI
      amd.com/gpu.product-name: AMD_Instinct_MI300A
      amd.com/gpu.simd-count: "912"
      amd.com/gpu.vram: 128G
      beta.amd.com/gpu.cu-count: "228"
      beta.amd.com/gpu.cu-count.228: "8"
      beta.amd.com/gpu.device-id: 74a0
      beta.amd.com/gpu.device-id.74a0: "8"
      beta.amd.com/gpu.family: AI
      beta.amd.com/gpu.family.AI: "8"
      beta.amd.com/gpu.product-name: AMD_Instinct_MI300A
      beta.amd.com/gpu.product-name.AMD_Instinct_MI300A: "8"
      beta.amd.com/gpu.simd-count: "912"
      beta.amd.com/gpu.simd-count.912: "8"
      beta.amd.com/gpu.vram: 128G
      beta.amd.com/gpu.vram.128G: "8"
      feature.node.kubernetes.io/amd-gpu: "true"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: mi300a-1
      kubernetes.io/os: linux
    name: mi300a-1
  status:
    allocatable:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    capacity:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    conditions:
    - reason: KubeletReady
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      amd.com/gpu.cu-count: "228"
      amd.com/gpu.device-id: 74a0
      amd.com/gpu.driver-version: 6.12.12
      amd.com/gpu.family: AI
      amd.com/gpu.product-name: AMD_Instinct_MI300A
      amd.com/gpu.simd-count: "912"
      amd.com/gpu.vram: 128G
      beta.amd.com/gpu.cu-count: "228"
      beta.amd.com/gpu.cu-count.228: "8"
      beta.amd.com/gpu.device-id: 74a0
      beta.amd.com/gpu.device-id.74a0: "8"
      beta.amd.com/gpu.family: AI
      beta.amd.com/gpu.family.AI: "8"
      beta.amd.com/gpu.product-name: AMD_Instinct_MI300A
      beta.amd.com/gpu.product-name.AMD_Instinct_MI300A: "8"
      beta.amd.com/gpu.simd-count: "912"
      beta.amd.com/gpu.simd-count.912: "8"
      beta.amd.com/gpu.vram: 128G
      beta.amd.com/gpu.vram.128G: "8"
      feature.node.kubernetes.io/amd-gpu: "true"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: mi300a-2
      kubernetes.io/os: linux
    name: mi300a-2
  status:
    allocatable:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    capacity:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    conditions:
    - reason: KubeletReady
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      amd.com/gpu.cu-count: "304"
      amd.com/gpu.device-id: 74a1
      amd.com/gpu.driver-version: 6.12.12
      amd.com/gpu.family: AI
      amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM
      amd.com/gpu.simd-count: "1216"
      amd.com/gpu.vram: 192G
      beta.amd.com/gpu.cu-count: "304"
      beta.amd.com/gpu.cu-count.304: "8"
      beta.amd.com/gpu.device-id: 74a1
      beta.amd.com/gpu.device-id.74a1: "8"
      beta.amd.com/gpu.family: AI
      beta.amd.com/gpu.family.AI: "8"
      beta.amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM
      beta.amd.com/gpu.product-name.AMD_Instinct_MI300X_OAM: "8"
      beta.amd.com/gpu.simd-count: "1216"
      beta.amd.com/gpu.simd-count.1216: "8"
      beta.amd.com/gpu.vram: 192G
      beta.amd.com/gpu.vram.192G: "8"
      feature.node.kubernetes.io/amd-gpu: "true"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: mi300x-1
      kubernetes.io/os: linux
    name: mi300x-1
  status:
    allocatable:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    capacity:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    conditions:
    - reason: KubeletReady
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      amd.com/gpu.cu-count: "304"
      amd.com/gpu.device-id: 74a1
      amd.com/gpu.driver-version: 6.12.12
      amd.com/gpu.family: AI
      amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM
      amd.com/gpu.simd-count: "1216"
      amd.com/gpu.vram: 192G
      beta.amd.com/gpu.cu-count: "304"
      beta.amd.com/gpu.cu-count.304: "8"
      beta.amd.com/gpu.device-id: 74a1
      beta.amd.com/gpu.device-id.74a1: "8"
      beta.amd.com/gpu.family: AI
      beta.amd.com/gpu.family.AI: "8"
      beta.amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM
      beta.amd.com/gpu.product-name.AMD_Instinct_MI300X_OAM: "8"
      beta.amd.com/gpu.simd-count: "1216"
      beta.amd.com/gpu.simd-count.1216: "8"
      beta.amd.com/gpu.vram: 192G
      beta.amd.com/gpu.vram.192G: "8"
      feature.node.kubernetes.io/amd-gpu: "true"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: mi300x-2
      kubernetes.io/os: linux
    name: mi300x-2
  status:
    allocatable:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    capacity:
      amd.com/gpu: "8"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    conditions:
    - reason: KubeletReady
      status: "True"
      type: Ready
- apiVersion: v1
  kind: Node
  metadata:
    labels:
      amd.com/gpu.cu-count: "38"
      amd.com/gpu.device-id: 74a1
      amd.com/gpu.driver-version: 6.12.12
      amd.com/gpu.family: AI
      amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM
      amd.com/gpu.simd-count: "152"
      amd.com/gpu.vram: 24G
      beta.amd.com/gpu.cu-count: "38"
      beta.amd.com/gpu.cu-count.38: "64"
      beta.amd.com/gpu.device-id: 74a1
      beta.amd.com/gpu.device-id.74a1: "8"
      beta.amd.com/gpu.family: AI
      beta.amd.com/gpu.family.AI: "8"
      beta.amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM
      beta.amd.com/gpu.product-name.AMD_Instinct_MI300X_OAM: "8"
      beta.amd.com/gpu.simd-count: "152"
      beta.amd.com/gpu.simd-count.152: "64"
      beta.amd.com/gpu.vram: 24G
      beta.amd.com/gpu.vram.24G: "64"
      feature.node.kubernetes.io/amd-gpu: "true"
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: mi300x-cpx-1
      kubernetes.io/os: linux
    name: mi300x-cpx-1
  status:
    allocatable:
      amd.com/gpu: "64"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    capacity:
      amd.com/gpu: "64"
      cpu: "128"
      ephemeral-storage: 1Ti
      memory: 1536Gi
      pods: "110"
    conditions:
    - reason: KubeletReady
      status: "True"
      type: Ready
kind: List
