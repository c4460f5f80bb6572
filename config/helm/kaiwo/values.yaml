# No image is published: build one with `make image`, and name it here.
image:
  repository: kaiwo
  tag: dev
  # sha256:..., used in place of the tag.
  digest: ""
  # Empty leaves it to Kubernetes.
  pullPolicy: ""
imagePullSecrets: []

replicas: 2
priorityClassName: ""
nodeSelector: {}
affinity: {}
# In addition to the toleration of DCM's taint.
tolerations: []
# Merged over the requests and limits in generated/manager/deployment.yaml. A null removes one.
resources: {}
podLabels: {}
podAnnotations: {}
# As in a container. A variable called GOMEMLIMIT replaces the default one.
env: []
# More flags for `kaiwo operator`, such as --zap-log-level=debug.
extraArgs: []

certManager:
  # cert-manager makes the webhooks' certificate, in place of the operator.
  enabled: false

partitioning:
  # false leaves out plans and policies: their controllers, their CRDs and the rights that only they need. Let rollouts finish first.
  enabled: true

metrics:
  # Serves metrics over HTTPS, and only to those who may get /metrics.
  authenticate: false

# These two need the Prometheus Operator. Their labels are for your Prometheus's selectors.
podMonitor:
  enabled: false
  labels: {}
  # Empty leaves it to Prometheus.
  interval: ""
alerts:
  enabled: false
  labels: {}

# A ConfigMap, for a Grafana that loads dashboards from those with these labels.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Limits who can connect to the operator. Each list holds a NetworkPolicy's peers, and an empty one lets anyone in.
networkPolicy:
  enabled: false
  # It must cover the API server, which is seldom a pod.
  webhookFrom: []
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

# The operator's settings file; see docs/settings.md.
settings: {}
