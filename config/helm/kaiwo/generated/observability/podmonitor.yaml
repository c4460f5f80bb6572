apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kaiwo-operator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kaiwo
      app.kubernetes.io/component: operator
  podMetricsEndpoints:
    - port: metrics
      # Otherwise the operator's own namespace would replace the label that says whose GPUs they are.
      honorLabels: true
