# For the sandbox: a node on which Intel's DRA driver publishes two Arc Pro B60s, and a job for them.
apiVersion: v1
kind: Node
metadata:
  name: b60-1
  labels: {kubernetes.io/hostname: b60-1}
status:
  capacity: {cpu: 64, memory: 256Gi, pods: 110}
  allocatable: {cpu: 64, memory: 256Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.intel.com
spec:
  selectors:
    - cel: {expression: device.driver == "gpu.intel.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: b60-1-gpu.intel.com
spec:
  driver: gpu.intel.com
  nodeName: b60-1
  pool: {name: b60-1, generation: 1, resourceSliceCount: 1}
  devices:
    - name: first
      attributes: {type: {string: gpu}, pciId: {string: "0xe211"}}
      capacity: {memory: {value: 24480Mi}}
    - name: second
      attributes: {type: {string: gpu}, pciId: {string: "0xe211"}}
      capacity: {memory: {value: 24480Mi}}
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: claim
spec:
  image: intel/pytorch
  gpuResources: {totalVram: 40Gi, vendor: intel}
