# A job that gets its code, its data and its model before it asks for GPUs.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: finetune
spec:
  image: rocm/pytorch
  entrypoint: python /workload/code/train.py --data /workload/data --model Qwen/Qwen3-8B
  gpuResources:
    totalVram: 160Gi
  env:
    - name: HF_TOKEN
      valueFrom: {secretKeyRef: {name: hf, key: token, optional: true}}
  storage:
    storageEnabled: true
    data:
      storageSize: 200Gi
      download:
        git:
          - repository: https://git.example.com/team/train.git
            branch: main
            token: {secretName: git, secretKey: token}
            targetPath: code
        s3:
          - endpointUrl: https://s3.example.com
            accessKeyId: {secretName: s3, secretKey: id}
            secretKey: {secretName: s3, secretKey: key}
            buckets:
              - name: datasets
                folders:
                  - {path: chat/v3, targetPath: data, glob: "**/*.parquet"}
    huggingFace:
      storageSize: 50Gi
      preCacheRepos:
        - repoId: Qwen/Qwen3-8B
