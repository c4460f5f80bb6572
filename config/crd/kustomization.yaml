apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/kaiwo.silogen.ai_kaiwojobs.yaml
  - bases/kaiwo.silogen.ai_kaiwoservices.yaml
