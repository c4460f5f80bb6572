apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - deployment.yaml
  - disruption_budget.yaml
# The generated name ends in a hash of the content, so new settings restart the operator.
configMapGenerator:
  - name: kaiwo-settings
    namespace: kaiwo-system
    files:
      - settings.yaml
