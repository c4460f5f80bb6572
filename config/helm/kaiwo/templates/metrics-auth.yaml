{{- if (.Values.metrics).authenticate }}
# The operator asks the API server who a scraper is, and what it may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kaiwo-metrics-auth
  labels:
    app.kubernetes.io/name: kaiwo
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
  - kind: ServiceAccount
    name: kaiwo-operator
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kaiwo-metrics-reader
  labels:
    app.kubernetes.io/name: kaiwo
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- if (.Values.podMonitor).enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kaiwo-metrics-reader
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: kaiwo
automountServiceAccountToken: false
---
# A PodMonitor can take a token only from a Secret in its own namespace. Kubernetes fills this one in.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: kaiwo-metrics-reader
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: kaiwo
  annotations:
    kubernetes.io/service-account.name: kaiwo-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kaiwo-metrics-reader
  labels:
    app.kubernetes.io/name: kaiwo
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kaiwo-metrics-reader
subjects:
  - kind: ServiceAccount
    name: kaiwo-metrics-reader
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- end }}
