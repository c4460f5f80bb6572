apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kaiwo-operator
  namespace: kaiwo-system
spec:
  maxUnavailable: 1
  # A replica that waits for Kueue serves nothing, and must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kaiwo
      app.kubernetes.io/component: operator
