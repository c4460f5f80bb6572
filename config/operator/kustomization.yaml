# Everything but the CRDs. Deleting this removes Kaiwo and leaves its workloads running.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac
  - ../manager
  - ../webhook
