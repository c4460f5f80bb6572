{{- range $path, $_ := .Files.Glob "generated/rbac/*" }}
{{- range include "kaiwo.source" (list $ $path) | splitList "\n---\n" }}
{{- include "kaiwo.object" (fromYaml .) }}
{{- end }}
{{- end }}
