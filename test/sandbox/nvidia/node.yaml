# A node with 8 whole H100s, on which the sandbox runs NVIDIA's agents.
apiVersion: v1
kind: Node
metadata:
  name: h100-1
  labels:
    kubernetes.io/hostname: h100-1
    kubernetes.io/os: linux
    nvidia.com/gpu.present: "true"
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
    nvidia.com/gpu.memory: "81559"
    nvidia.com/gpu.count: "8"
    nvidia.com/gpu.deploy.device-plugin: "true"
    nvidia.com/gpu.deploy.gpu-feature-discovery: "true"
    nvidia.com/gpu.deploy.mig-manager: "true"
    nvidia.com/mig.config: all-disabled
status:
  capacity: {cpu: "128", memory: 1536Gi, pods: "110", nvidia.com/gpu: "8"}
  allocatable: {cpu: "128", memory: 1536Gi, pods: "110", nvidia.com/gpu: "8"}
