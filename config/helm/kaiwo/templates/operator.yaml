{{- $given := deepCopy (.Values.settings | default dict) }}
{{- if not (include "kaiwo.partitioning" $) }}{{ $_ := set $given "disablePartitioning" true }}{{ end }}
{{- $settings := toYaml $given -}}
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
{{- $metadata := $deployment.spec.template.metadata }}
{{- $_ = set $metadata "annotations" (merge (dict "checksum/settings" (sha256sum $settings)) (.Values.podAnnotations | default dict)) }}
{{- $_ = merge $metadata.labels (.Values.podLabels | default dict) }}

{{- $pod := $deployment.spec.template.spec }}
{{- $_ = set $pod "tolerations" (concat $pod.tolerations (.Values.tolerations | default list)) }}
{{- range $field, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" }}
{{- if $value }}{{ $_ = set $pod $field $value }}{{ end }}
{{- end }}

{{- $container := first $pod.containers }}
{{- $_ = set $container "image" (include "kaiwo.image" .Values.image) }}
{{- with .Values.image.pullPolicy }}{{ $_ = set $container "imagePullPolicy" . }}{{ end }}
{{- $_ = include "kaiwo.mergeResources" (list $container.resources (.Values.resources | default dict)) }}

{{- /* Server-side apply refuses two variables of one name. */}}
{{- $env := $container.env }}
{{- range $variable := .Values.env }}
{{- range $env }}{{ if eq .name $variable.name }}{{ $env = without $env . }}{{ end }}{{ end }}
{{- $env = append $env $variable }}
{{- end }}
{{- $_ = set $container "env" $env }}

{{- $args := $container.args }}
{{- if .Values.certManager.enabled }}{{ $args = append $args "--manage-certs=false" }}{{ end }}
{{- if (.Values.metrics).authenticate }}{{ $args = append $args "--metrics-auth" }}{{ end }}
{{- $_ = set $container "args" (concat $args (.Values.extraArgs | default list)) }}
{{- include "kaiwo.object" $deployment }}
{{- include "kaiwo.object" (include "kaiwo.source" (list $ "generated/manager/disruption_budget.yaml") | fromYaml) }}
