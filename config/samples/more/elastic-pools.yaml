# Two pools that Karpenter keeps at zero. The second is for pods without GPUs, such as a Ray head.
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: ElasticPool
metadata:
  name: h100
spec:
  nodeLabels:
    karpenter.sh/nodepool: h100
  maxNodes: 4
  startTimeout: 20m
  node:
    cpu: 94
    memory: 1000Gi
    gpu: {model: h100, count: 8}
    taints:
      - {key: nvidia.com/gpu, effect: NoSchedule}
---
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: ElasticPool
metadata:
  name: general
spec:
  nodeLabels:
    karpenter.sh/nodepool: general
  maxNodes: 10
  node:
    cpu: 15
    memory: 58Gi
