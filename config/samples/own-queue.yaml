# An admin's own flavor and queue, which Kaiwo never changes, and a job that is sent there.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: research-mi300x
spec:
  nodeLabels:
    kaiwo.silogen.ai/node.gpu.model: mi300x
    kaiwo.silogen.ai/node.gpu.partitioned: "false"
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, amd.com/gpu]
      flavors:
        - name: research-mi300x
          resources:
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 512Gi}
            - {name: amd.com/gpu, nominalQuota: 4}
---
# It is solved over the nodes that the queue reaches. Kaiwo makes the LocalQueue.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: experiment
spec:
  clusterQueue: research
  gpuResources:
    totalVram: 230Gi
  image: rocm/pytorch:latest
  entrypoint: rocm-smi
