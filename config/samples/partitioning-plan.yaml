# Splits each GPU of one node in two (DPX), with two NUMA domains in its memory (NPS2). Kaiwo drains the node,
# has AMD's Device Config Manager apply the layout, checks the result and gives the node back.
apiVersion: infrastructure.silogen.ai/v1alpha1
kind: PartitioningPlan
metadata:
  name: halves
spec:
  rules:
    - selector:
        matchLabels:
          kubernetes.io/hostname: mi300x-2
      profile:
        amd: {compute: DPX, memory: NPS2}
