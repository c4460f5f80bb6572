{{/* Takes .Values.image, and gives the image's full name. */}}
{{- define "kaiwo.image" -}}
{{- /* A repository that ends in @sha256, with the digest's digits as the tag, makes a valid name. */}}
{{- if and (regexMatch "[:@][^/]*$" .repository) (not (hasSuffix "@sha256" .repository)) }}
{{- fail (printf "image.repository is %q; set it to %q, and give the rest as image.tag or image.digest" .repository (regexReplaceAll "[:@][^/]*$" .repository "")) }}
{{- end }}
{{- if .digest }}
{{- print .repository "@" .digest }}
{{- else if kindIs "float64" .tag }}
{{- /* Helm reads a number in a values file as a float, which would print as 2.0261231e+07. */}}
{{- printf "%s:%.0f" .repository .tag }}
{{- else if or (kindIs "invalid" .tag) (eq (toString .tag) "") }}
{{- fail "image.tag is empty; set it, or image.digest" }}
{{- else }}
{{- printf "%s:%v" .repository .tag }}
{{- end }}
{{- end -}}

{{/* Takes (list defaults .Values.resources), and merges the second into the first. A null removes a default. */}}
{{- define "kaiwo.mergeResources" -}}
{{- $resources := first . }}
{{- range $section, $quantities := last . }}
{{- if kindIs "invalid" $quantities }}{{ $_ := unset $resources $section }}{{ end }}
{{- range $name, $quantity := $quantities }}
{{- if kindIs "invalid" $quantity }}
{{- $_ := unset (get $resources $section) $name }}
{{- else if regexMatch "^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$" (toString $quantity) }}
{{- $_ := set (get $resources $section) $name $quantity }}
{{- else }}
{{- fail (printf "resources.%s.%s is %q; write a Kubernetes quantity, such as 2Gi, 2G or 500m" $section $name (toString $quantity)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
