{{- if not .Values.admin.tokenSecret.name }}
{{- $key := .Values.admin.tokenSecret.key }}
{{- $current := lookup "v1" "Secret" .Release.Namespace (include "tollhook.tokenSecret" .) -}}
apiVersion: v1
kind: Secret
metadata: {{- include "tollhook.metadata" (list . "-admin") | nindent 2 }}
data:
  {{ $key }}: {{ dig "data" $key (randAlphaNum 48 | b64enc) $current | quote }}
{{- end }}
