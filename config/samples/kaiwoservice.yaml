# Two replicas of a model server. Every figure in gpuResources is per replica.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoService
metadata:
  name: chat
spec:
  replicas: 2
  gpuResources:
    totalVram: 160Gi
    # Tensor parallelism needs a count that divides the attention heads.
    allowedCounts: [1, 2, 4, 8]
  image: rocm/vllm:latest
  env:
    - name: HOME
      value: /tmp
  entrypoint: vllm serve Qwen/Qwen2.5-32B-Instruct --tensor-parallel-size "$NUM_GPUS_PER_REPLICA"
