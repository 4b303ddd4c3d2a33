{{- if .Values.ingress.enabled }}
{{- $name := include "tollhook.name" . }}
{{- $webhooks := list }}
{{- if eq .Values.mode "sidecar" }}
  {{- range .Values.config.routes }}{{ $webhooks = splitList "?" .path | first | append $webhooks }}{{ end }}
{{- end -}}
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
          {{- range uniq $webhooks }}
          - path: {{ quote . }}
            pathType: Exact
            backend: {service: {name: {{ $name }}-webhooks, port: {name: http}}}
          {{- end }}
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: http}}}
    {{- end }}
{{- end }}
