controllerManager:
  manager:
    image: {repository: kueue, tag: test, pullPolicy: Never}
  readinessProbe: {initialDelaySeconds: 1, periodSeconds: 1, timeoutSeconds: 5}
  livenessProbe: {timeoutSeconds: 5}
  # The visibility API needs an API server that is set up for aggregation.
  featureGates:
    - {name: VisibilityOnDemand, enabled: false}
