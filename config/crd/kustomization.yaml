apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/kaiwo.silogen.ai_kaiwojobs.yaml
  - bases/kaiwo.silogen.ai_kaiwoqueries.yaml
  - bases/kaiwo.silogen.ai_kaiwoservices.yaml
  - bases/infrastructure.silogen.ai_elasticpools.yaml
  - bases/infrastructure.silogen.ai_nodepartitionings.yaml
  - bases/infrastructure.silogen.ai_partitioningplans.yaml
  - bases/infrastructure.silogen.ai_partitioningpolicies.yaml
  - bases/infrastructure.silogen.ai_partitioningprofiles.yaml
