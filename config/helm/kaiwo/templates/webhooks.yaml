{{- /* These have no caBundle, so an upgrade leaves the one that was injected. */ -}}
{{- range include "kaiwo.source" (list $ "generated/webhook/manifests.yaml") | splitList "\n---\n" }}
{{- $configuration := fromYaml . }}
{{- if $.Values.certManager.enabled }}
{{- $_ := set $configuration.metadata "annotations" (dict "cert-manager.io/inject-ca-from" (print $.Release.Namespace "/kaiwo-webhook")) }}
{{- end }}
{{- include "kaiwo.object" $configuration }}
{{- end }}
{{- include "kaiwo.object" (include "kaiwo.source" (list $ "generated/webhook/service.yaml") | fromYaml) }}
