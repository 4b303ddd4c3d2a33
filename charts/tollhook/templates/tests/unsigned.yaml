{{- /* Any other route would take the request, pass it on, or refuse it for its address. */}}
{{- $signed := list }}
{{- range .Values.config.routes }}
  {{- if and .secrets (ne (toString .mode) "observe") (not .allow_from) }}{{ $signed = append $signed . }}{{ end }}
{{- end }}
{{- if $signed }}
{{- $origin := printf "%s://%s:%d" (empty .Values.config.tls | ternary "http" "https") (include "tollhook.name" .) (int .Values.service.port) -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "tollhook.metadata" (list . "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "tollhook.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: unsigned-post
      image: {{ .Values.test.image | quote }}
      {{- include "tollhook.securityContext" . | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {memory: 32Mi}
      command:
        - sh
        - -c
        - |
          while [ $# -gt 0 ]; do
            status=$(curl -gksS -m 10 -o /dev/null -w '%{http_code}' -H "Host: $1" --json '{}' "$2")
            echo "an unsigned POST to $2 got $status"
            [ "$status" = 401 ] || exit 1
            shift 2
          done
        - unsigned-post
      args:
        {{- range $signed }}
        - {{ .host | default "tollhook.test" | toStrings | first | quote }}
        - {{ print $origin .path | quote }}
        {{- end }}
{{- end }}
