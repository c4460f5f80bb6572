{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kaiwo-self-signed
  namespace: {{ quote .Release.Namespace }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kaiwo-webhook
  namespace: {{ quote .Release.Namespace }}
spec:
  secretName: kaiwo-webhook-server-cert
  commonName: kaiwo-webhook
  dnsNames:
    - kaiwo-webhook-service.{{ .Release.Namespace }}.svc
  # The CA bundle changes before the kubelet mounts a renewal. With the same key and name, it trusts both.
  isCA: true
  privateKey:
    rotationPolicy: Never
  issuerRef:
    name: kaiwo-self-signed
{{- else }}
{{- include "kaiwo.object" (include "kaiwo.source" (list $ "generated/webhook/secret.yaml") | fromYaml) }}
{{- end }}
