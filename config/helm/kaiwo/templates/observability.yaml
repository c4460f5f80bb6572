{{- /* Takes (list $ object labels), and prints the object in the release's namespace with those labels. */}}
{{- define "kaiwo.labelled" }}
{{- $metadata := dict "namespace" (first .).Release.Namespace "labels" (last . | default dict | deepCopy) }}
{{- include "kaiwo.object" (merge (index . 1) (dict "metadata" $metadata)) }}
{{- end }}

{{- if (.Values.podMonitor).enabled }}
{{- $monitor := .Files.Get "generated/observability/podmonitor.yaml" | fromYaml }}
{{- $endpoint := first $monitor.spec.podMetricsEndpoints }}
{{- with .Values.podMonitor.interval }}{{ $_ := set $endpoint "interval" . }}{{ end }}
{{- if (.Values.metrics).authenticate }}
{{- $ca := dict "secret" (dict "name" "kaiwo-webhook-server-cert" "key" "ca.crt") }}
{{- $_ := set $endpoint "scheme" "https" }}
{{- $_ = set $endpoint "tlsConfig" (dict "ca" $ca "serverName" (printf "kaiwo-webhook-service.%s.svc" .Release.Namespace)) }}
{{- $_ = set $endpoint "authorization" (dict "credentials" (dict "name" "kaiwo-metrics-reader" "key" "token")) }}
{{- end }}
{{- include "kaiwo.labelled" (list $ $monitor .Values.podMonitor.labels) }}
{{- end }}

{{- if (.Values.alerts).enabled }}
{{- include "kaiwo.labelled" (list $ (.Files.Get "generated/observability/alerts.yaml" | fromYaml) .Values.alerts.labels) }}
{{- end }}

{{- if (.Values.dashboard).enabled }}
{{- $data := dict "kaiwo.json" (.Files.Get "generated/observability/dashboard.json") }}
{{- $configMap := dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" (dict "name" "kaiwo-dashboard") "data" $data }}
{{- include "kaiwo.labelled" (list $ $configMap (.Values.dashboard.labels | default (dict "grafana_dashboard" "1"))) }}
{{- end }}
