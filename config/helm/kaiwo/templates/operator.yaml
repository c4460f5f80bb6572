{{- $settings := toYaml (.Values.settings | default dict) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kaiwo-settings
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: kaiwo
data:
  settings.yaml: {{ quote $settings }}

{{- $deployment := include "kaiwo.source" (list $ "generated/manager/deployment.yaml") | fromYaml }}
{{- $_ := set $deployment.spec "replicas" .Values.replicas }}
{{- /* The operator reads its settings once, so new ones must restart it. */}}
{{- $_ = set $deployment.spec.template.metadata "annotations" (dict "checksum/settings" (sha256sum $settings)) }}

{{- $pod := $deployment.spec.template.spec }}
{{- $_ = set $pod "tolerations" (concat $pod.tolerations (.Values.tolerations | default list)) }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" }}
{{- if $value }}{{ $_ = set $pod $field $value }}{{ end }}
{{- end }}

{{- $container := first $pod.containers }}
{{- $_ = set $container "image" (print .Values.image.repository ":" .Values.image.tag) }}
{{- $_ = mergeOverwrite $container.resources (.Values.resources | default dict) }}
{{- if .Values.certManager.enabled }}
{{- $_ = set $container "args" (append $container.args "--manage-certs=false") }}
{{- end }}
{{- include "kaiwo.object" $deployment }}
{{- include "kaiwo.object" (include "kaiwo.source" (list $ "generated/manager/disruption_budget.yaml") | fromYaml) }}
