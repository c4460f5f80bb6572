{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kaiwo-operator
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: kaiwo
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kaiwo
      app.kubernetes.io/component: operator
  policyTypes: [Ingress]
  # The ports are the webhooks' and the metrics', as numbers because some network plugins ignore names.
  # The probes need no rule, since a pod's own node can always reach it.
  ingress:
    - ports: [{port: 9443, protocol: TCP}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: 8080, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
