# Asks for GPU memory, and leaves the model and the number of GPUs to Kaiwo.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: train
spec:
  gpuResources:
    totalVram: 230Gi
  image: rocm/pytorch:latest
  entrypoint: |
    echo "Training on $NUM_GPUS GPUs"
    rocm-smi
