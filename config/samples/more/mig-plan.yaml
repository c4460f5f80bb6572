# Slices each GPU of one NVIDIA node in two, with Multi-Instance GPU (MIG). Kaiwo drains the node's GPU pods,
# has NVIDIA's MIG manager apply the config, checks the result and gives the node back.
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: PartitioningPlan
metadata:
  name: slices
spec:
  rules:
    - selector:
        matchLabels:
          kubernetes.io/hostname: h100-1
      profile:
        nvidia: {migConfig: all-3g.40gb}
