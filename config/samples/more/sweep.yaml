# Six trials of one GPU each. With the annotation, it starts with as many GPUs as there are.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: sweep
  annotations:
    kueue.x-k8s.io/job-min-parallelism: "1"
spec:
  image: rocm/pytorch
  entrypoint: echo "trial $JOB_COMPLETION_INDEX"
  gpuResources:
    count: 1
  job:
    spec:
      completionMode: Indexed
      completions: 6
      parallelism: 6
