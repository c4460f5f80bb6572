# A job that takes AMD's or NVIDIA's GPUs, whichever are free first, and runs that vendor's image.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: train-anywhere
spec:
  images:
    amd: rocm/pytorch:latest
    nvidia: nvcr.io/nvidia/pytorch:25.01-py3
  entrypoint: torchrun --nproc-per-node $NUM_GPUS_PER_REPLICA train.py
  gpuResources:
    totalVram: 150Gi
