{{- if .Values.ingress.enabled }}
{{- $name := include "tollhook.name" . }}
{{- /* Each is a path, its type, and the suffix of its Service's name. */}}
{{- $rules := list }}
{{- if eq .Values.mode "sidecar" }}
  {{- range .Values.config.routes }}
    {{- $path := splitList "?" .path | first }}
    {{- $type := "Exact" }}
    {{- if contains "*" $path }}
      {{- $path = regexReplaceAll `/[^/]*\*.*` $path "" | default "/" }}
      {{- $type = "Prefix" }}
    {{- end }}
    {{- /* With those two types, some releases of ingress-nginx refuse any other character, even a dot. */}}
    {{- if not (regexMatch `^[[:alnum:]/_-]*$` $path) }}{{ $type = "ImplementationSpecific" }}{{ end }}
    {{- $rules = append $rules (list $path $type "-webhooks") }}
  {{- end }}
{{- end }}
{{- if not (has (list "/" "Prefix" "-webhooks") $rules) }}{{ $rules = append $rules (list "/" "Prefix" "") }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tollhook.metadata" (list . "") | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- with .Values.ingress.tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range .Values.ingress.hosts }}
    - host: {{ quote . }}
      http:
        paths:
          {{- range uniq $rules }}
          - path: {{ index . 0 | quote }}
            pathType: {{ index . 1 }}
            backend: {service: {name: {{ $name }}{{ index . 2 }}, port: {name: http}}}
          {{- end }}
    {{- end }}
{{- end }}
