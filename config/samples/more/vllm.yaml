# vLLM behind the Service llm, split over however many GPUs hold 200Gi.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoService
metadata:
  name: llm
spec:
  image: rocm/vllm
  entrypoint: exec vllm serve Qwen/Qwen2.5-72B-Instruct --port 8000 --tensor-parallel-size "$NUM_GPUS_PER_REPLICA"
  gpuResources:
    totalVram: 200Gi
    allowedCounts: [1, 2, 4, 8]
  ports:
    - {name: http, containerPort: 8000}
  readinessProbe:
    httpGet: {path: /health, port: http}
