# Target ports are numbers, since Kubernetes before 1.33 does not find a sidecar's port by its name.
apiVersion: v1
kind: Service
metadata:
  {{- include "tollhook.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tollhook.selector" . | nindent 4 }}
  ports: [{name: http, port: {{ .Values.service.port }}, targetPort: {{ .Values.ports.http }}}]
{{- if eq .Values.mode "sidecar" }}
---
# A pod is unready whenever its app is, which is just when webhooks need keeping.
apiVersion: v1
kind: Service
metadata: {{- include "tollhook.metadata" (list . "-webhooks") | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector: {{- include "tollhook.selector" . | nindent 4 }}
  ports: [{name: http, port: {{ .Values.service.port }}, targetPort: {{ .Values.ports.http }}}]
{{- end }}
---
# Apart from the others, so that no load balancer exposes it.
apiVersion: v1
kind: Service
metadata: {{- include "tollhook.metadata" (list . "-admin" (dict "app.kubernetes.io/component" "admin")) | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector: {{- include "tollhook.selector" . | nindent 4 }}
  ports: [{name: admin, port: {{ .Values.ports.admin }}, targetPort: {{ .Values.ports.admin }}}]
