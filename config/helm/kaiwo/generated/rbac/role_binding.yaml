apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kaiwo-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kaiwo-operator
subjects:
  - kind: ServiceAccount
    name: kaiwo-operator
    namespace: kaiwo-system
