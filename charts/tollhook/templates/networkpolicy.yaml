{{- if .Values.networkPolicy.enabled -}}
# Every other port of the pod is closed, a sidecar's app's included.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tollhook.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "tollhook.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.ports.http }}}]
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: {{ $.Values.ports.admin }}}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- if eq .Values.mode "gateway" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tollhook.metadata" (list . "-app") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- toYaml .Values.gateway.appSelector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "tollhook.selector" . | nindent 14 }}
{{- end }}
{{- end }}
