# A plain Deployment, with the annotation as YAML. It keeps its choice until the request changes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
  labels:
    kueue.x-k8s.io/queue-name: kaiwo
  annotations:
    kaiwo.silogen.ai/gpu-resources: |
      count: 1
      minVramPerGpu: 150Gi
spec:
  replicas: 2
  selector:
    matchLabels:
      app: embedder
  template:
    metadata:
      labels:
        app: embedder
    spec:
      containers:
        - name: server
          image: rocm/vllm:latest
          command: [vllm, serve, Qwen/Qwen3-Embedding-8B]
