apiVersion: v1
kind: ServiceAccount
metadata:
  name: kaiwo-operator
  namespace: kaiwo-system
