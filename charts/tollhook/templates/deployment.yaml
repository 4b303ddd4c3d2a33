{{- define "tollhook.server" -}}
name: tollhook
args: [serve]
ports:
  - {name: tollhook, containerPort: {{ .Values.ports.http }}}
  - {name: tollhook-admin, containerPort: {{ .Values.ports.admin }}}
# None of these depends on the app or the store, whose faults must not take the shop's pages away.
startupProbe:
  httpGet: {path: /readyz, port: tollhook-admin}
  periodSeconds: 1
  failureThreshold: 60
readinessProbe:
  httpGet: {path: /readyz, port: tollhook-admin}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 5
livenessProbe:
  httpGet: {path: /healthz, port: tollhook-admin}
  timeoutSeconds: 5
  failureThreshold: 6
{{ include "tollhook.container" . }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tollhook.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if .Values.postgres.urlSecret.name }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- else }}
  # A new pod could have neither the volume nor the store's lock while the old one runs.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "tollhook.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tollhook.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "tollhook.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tollhook.selector" . | nindent 14 }}
      {{- if eq .Values.mode "sidecar" }}
      # A native sidecar starts before the app and is stopped after it.
      initContainers:
        - restartPolicy: Always
          {{- include "tollhook.server" . | nindent 10 }}
      containers:
        {{- $app := merge (dict "name" "app" "image" .Values.app.image) (deepCopy .Values.app.container) }}
        {{- if not (dig "lifecycle" "preStop" nil $app) }}
          {{- $_ := merge $app (dict "lifecycle" (dict "preStop" (dict "sleep" (dict "seconds" .Values.app.stopDelaySeconds)))) }}
        {{- end }}
        {{- list $app | toYaml | nindent 8 }}
      {{- else }}
      containers:
        - {{ include "tollhook.server" . | indent 10 | trim }}
          {{- if .Values.postgres.urlSecret.name }}
          # Traffic keeps coming for a moment after a pod has left its Service.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
      {{- end }}
      volumes:
        {{- include "tollhook.volumes" . | nindent 8 }}
        {{- if and (eq .Values.mode "sidecar") .Values.app.volumes }}{{ toYaml .Values.app.volumes | nindent 8 }}{{ end }}
