# An admin's own queue, which Kaiwo never changes, and a job that is sent there.
# Take the flavor's name from `kaiwo gpus`. Sharing Kaiwo's flavor lets Kueue see the
# work of both queues when it picks a node.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory, amd.com/gpu]
      flavors:
        - name: mi300x-8x192gi-128c-1536gi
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
