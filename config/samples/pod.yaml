# A plain Pod. On admission the annotation becomes a GPU request, an affinity and tolerations.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    # Without a queue the pod would bypass quota.
    kueue.x-k8s.io/queue-name: kaiwo
  annotations:
    kaiwo.silogen.ai/gpu-resources: '{"totalVram": "40Gi", "partitioned": true}'
spec:
  containers:
    - name: notebook
      image: rocm/pytorch:latest
      command: [sleep, infinity]
