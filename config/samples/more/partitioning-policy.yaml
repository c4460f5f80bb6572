# Splits idle MI300X nodes when work waits for halves, and joins them when work waits for whole GPUs.
# AMD's mode SPX leaves a GPU whole and DPX halves it. NPS2 gives its memory two NUMA domains.
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: PartitioningProfile
metadata:
  name: whole
spec:
  amd: {compute: SPX}
---
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: PartitioningProfile
metadata:
  name: halves
spec:
  amd: {compute: DPX, memory: NPS2}
---
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: PartitioningPolicy
metadata:
  name: mi300x
spec:
  selector:
    matchLabels:
      kaiwo.silogen.ai/node.gpu.model: mi300x
  profiles:
    - profileRef: {name: whole}
      minNodes: 1
    - profileRef: {name: halves}
  # Short, for a demonstration. The defaults are 30s and 2m.
  demandFor: 5s
  idleFor: 5s
  onFailure: Rollback
