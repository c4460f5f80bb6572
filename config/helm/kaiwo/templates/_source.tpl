{{/* Takes (list $ path), and gives that copy of a kustomize source in the release's namespace. */}}
{{- define "kaiwo.source" -}}
{{- $root := first . -}}
{{- $root.Files.Get (last .) | trimPrefix "---\n" | replace " kaiwo-system" (printf " %q" $root.Release.Namespace) | replace "=kaiwo-system" (print "=" $root.Release.Namespace) -}}
{{- end -}}

{{/* Prints an object with the label that kustomize gives it. */}}
{{- define "kaiwo.object" }}
---
{{ merge . (dict "metadata" (dict "labels" (dict "app.kubernetes.io/name" "kaiwo"))) | toYaml }}
{{ end -}}

{{/*
Gives "true" unless partitioning is left out. Like every template here it allows for a missing section, since
`helm upgrade --reuse-values` does not bring the defaults of a newer chart.
*/}}
{{- define "kaiwo.partitioning" -}}
{{- if dig "partitioning" "enabled" true .Values.AsMap }}true{{ end -}}
{{- end -}}
