{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "tollhook.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- set (include "tollhook.selector" . | fromYaml) "app.kubernetes.io/component" "admin" | toYaml | nindent 6 }}
  endpoints: [{port: admin, path: /metrics}]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "tollhook.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tollhook.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  tollhook.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
