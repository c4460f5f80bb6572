# The demo fleet's partitions have only 24Gi each, so this job waits for partitioning-plan.yaml or more/partitioning-policy.yaml.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: evaluate
spec:
  gpuResources:
    totalVram: 80Gi
    minVramPerGpu: 80Gi
    partitioned: true
  image: rocm/pytorch:latest
  entrypoint: rocm-smi
