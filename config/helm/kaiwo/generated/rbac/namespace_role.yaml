# What the operator may do in its own namespace only: elect a leader and keep its certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kaiwo-operator-namespace
  namespace: kaiwo-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
  # Leader election reports each new leader in an event.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The certificate rotator watches the whole namespace, so reading cannot be limited by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kaiwo-webhook-server-cert]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kaiwo-operator-namespace
  namespace: kaiwo-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kaiwo-operator-namespace
subjects:
  - kind: ServiceAccount
    name: kaiwo-operator
    namespace: kaiwo-system
