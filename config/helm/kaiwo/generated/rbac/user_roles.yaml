apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kaiwo-viewer
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kaiwo.silogen.ai]
    resources: [kaiwojobs, kaiwoservices, kaiwoservices/scale]
    verbs: [get, list, watch]
  # A query is answered and never stored.
  - apiGroups: [kaiwo.silogen.ai]
    resources: [kaiwoqueries]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kaiwo-editor
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kaiwo.silogen.ai]
    resources: [kaiwojobs, kaiwoservices]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [kaiwo.silogen.ai]
    resources: [kaiwoservices/scale]
    verbs: [get, update, patch]
  - apiGroups: [kaiwo.silogen.ai]
    resources: [kaiwoqueries]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kaiwo-partitioning-viewer
rules:
  - apiGroups: [infrastructure.silogen.ai]
    resources: [partitioningplans, partitioningpolicies, partitioningprofiles, nodepartitionings]
    verbs: [get, list, watch]
---
# A plan drains nodes, so this is aggregated to no role of a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kaiwo-partitioning-editor
rules:
  - apiGroups: [infrastructure.silogen.ai]
    resources: [partitioningplans, partitioningpolicies, partitioningprofiles]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # Deleting one retries its node.
  - apiGroups: [infrastructure.silogen.ai]
    resources: [nodepartitionings]
    verbs: [get, list, watch, delete]
