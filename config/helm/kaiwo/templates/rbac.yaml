{{- $partitioning := include "kaiwo.partitioning" $ }}
{{- range $path, $_ := .Files.Glob "generated/rbac/*" }}
{{- if and (eq (base $path) "role.yaml") (not $partitioning) }}{{ $path = "generated/without-partitioning/role.yaml" }}{{ end }}
{{- range include "kaiwo.source" (list $ $path) | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if or $partitioning (not (hasPrefix "kaiwo-partitioning-" $object.metadata.name)) }}
{{- include "kaiwo.object" $object }}
{{- end }}
{{- end }}
{{- end }}
