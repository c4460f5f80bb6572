{{- /* Helm never upgrades what is in crds/, so these are templates. Deleting one would delete its workloads. */ -}}
{{- range $path, $_ := .Files.Glob "generated/crd/*" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if or (include "kaiwo.partitioning" $) (not (contains "Partitioning" $crd.spec.names.kind)) }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- include "kaiwo.object" $crd }}
{{- end }}
{{- end }}
