# No image is published: build one with `make image`, and name it here.
image:
  repository: kaiwo
  tag: dev
imagePullSecrets: []

replicas: 2
priorityClassName: ""
nodeSelector: {}
# In addition to the toleration of DCM's taint.
tolerations: []
# Merged over the requests and limits in generated/manager/deployment.yaml.
resources: {}

certManager:
  # cert-manager makes the webhooks' certificate, in place of the operator.
  enabled: false

# The operator's settings file; see docs/settings.md.
settings: {}
