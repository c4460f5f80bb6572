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
