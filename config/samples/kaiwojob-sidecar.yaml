# Starts from a whole Job. Only the first container gets GPUs, so the pod holds 4.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: finetune
spec:
  gpuResources:
    count: 4
    models: [mi300x]
  job:
    spec:
      template:
        spec:
          containers:
            - name: trainer
              image: rocm/pytorch:latest
              command: [sh, -c, "rocm-smi > /logs/train.log"]
              volumeMounts:
                - {name: logs, mountPath: /logs}
          initContainers:
            # restartPolicy makes this a sidecar, which ends when the trainer does.
            - name: logs
              image: busybox:1.37
              restartPolicy: Always
              command: [tail, -F, /logs/train.log]
              volumeMounts:
                - {name: logs, mountPath: /logs}
          volumes:
            - name: logs
              emptyDir: {}
