{{/* Short enough for the longest suffix to fit a Service's name. */}}
{{- define "tollhook.name" -}}
{{- ternary .Release.Name (printf "%s-tollhook" .Release.Name) (contains "tollhook" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "tollhook.labels" -}}
app.kubernetes.io/name: tollhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tollhook.selector" -}}
app.kubernetes.io/name: tollhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: proxy
{{- end }}

{{/* Takes the root, the name's suffix, and optionally more labels. */}}
{{- define "tollhook.metadata" -}}
{{- $root := first . -}}
name: {{ include "tollhook.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "tollhook.labels" $root | nindent 2 }}
  {{- range slice . 2 }}{{ with . }}{{ toYaml . | nindent 2 }}{{ end }}{{ end }}
{{- end }}

{{- define "tollhook.claim" -}}
{{ .Values.persistence.existingClaim | default (include "tollhook.name" .) }}
{{- end }}

{{/* What every pod of the chart has. */}}
{{- define "tollhook.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $key }}: {{ toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tollhook.securityContext" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every container that runs tollhook has. It ends in its list of mounts. */}}
{{- define "tollhook.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "tollhook.securityContext" . }}
resources: {{ toYaml .Values.resources | nindent 2 }}
env:
  - {name: TOLLHOOK_CONFIG, value: /etc/tollhook/tollhook.yaml}
  {{- with .Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
{{- /* Whole directories, since a file that is mounted by `subPath` never changes. */}}
volumeMounts:
  - {name: tollhook-config, mountPath: /etc/tollhook, readOnly: true}
  - {name: tollhook-keys, mountPath: /run/tollhook, readOnly: true}
  {{- range $index, $name := .Values.secrets }}
  - {name: tollhook-secret-{{ $index }}, mountPath: /run/secrets/{{ $name }}, readOnly: true}
  {{- end }}
  {{- if include "tollhook.hasVolume" . }}
  - {name: tollhook-data, mountPath: /var/lib/tollhook}
  {{- end }}
{{- end }}

{{- define "tollhook.hasVolume" -}}
{{ if or (not .Values.postgres.urlSecret.name) .Values.postgres.moveFromEmbedded }}true{{ end }}
{{- end }}

{{- define "tollhook.tokenSecret" -}}
{{ .Values.admin.tokenSecret.name | default (printf "%s-admin" (include "tollhook.name" .)) }}
{{- end }}

{{/* Mode 288 is 0440. */}}
{{- define "tollhook.volumes" -}}
- name: tollhook-config
  configMap: {name: {{ include "tollhook.name" . }}}
- name: tollhook-keys
  projected:
    defaultMode: 288
    sources:
      - secret:
          name: {{ include "tollhook.tokenSecret" . | quote }}
          items: [{key: {{ .Values.admin.tokenSecret.key | quote }}, path: admin-token}]
      {{- with .Values.postgres.urlSecret }}{{ if .name }}
      - secret:
          name: {{ .name | quote }}
          items: [{key: {{ .key | quote }}, path: database-url}]
      {{- end }}{{ end }}
{{- range $index, $name := .Values.secrets }}
- name: tollhook-secret-{{ $index }}
  secret: {secretName: {{ $name | quote }}, defaultMode: 288}
{{- end }}
{{- if include "tollhook.hasVolume" . }}
- name: tollhook-data
  persistentVolumeClaim: {claimName: {{ include "tollhook.claim" . | quote }}}
{{- end }}
{{- end }}
