# A Ray job on two workers with 8 MI300X each. The head gets no GPU. It needs KubeRay.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: train-on-ray
spec:
  ray: true
  replicas: 2
  entrypoint: python train.py
  gpuResources:
    count: 8
    models: [mi300x]
