apiVersion: v1
kind: Namespace
metadata:
  name: kaiwo-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
