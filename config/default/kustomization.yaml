apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crd
  - ../operator
labels:
  - pairs:
      app.kubernetes.io/name: kaiwo
