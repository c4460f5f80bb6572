# No node of the demo fleet has 2Ti of GPU memory. The job is accepted with a warning,
# shows ERROR with the reason, and starts by itself if a large enough node joins.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: too-large
spec:
  gpuResources:
    totalVram: 2Ti
  image: rocm/pytorch:latest
  entrypoint: rocm-smi
