{{- if .Values.postgres.moveFromEmbedded -}}
# While the last pod still holds the store, the backup fails and the Job tries again.
apiVersion: batch/v1
kind: Job
metadata: {{- include "tollhook.metadata" (list . "-move") | nindent 2 }}
spec:
  template:
    spec:
      {{- include "tollhook.pod" . | nindent 6 }}
      restartPolicy: Never
      initContainers:
        - name: backup
          args: [backup, /backup/store, --config, /etc/tollhook/embedded.yaml]
          {{- include "tollhook.container" . | nindent 10 }}
            - {name: backup, mountPath: /backup}
      containers:
        - name: restore
          args: [restore, /backup/store]
          {{- include "tollhook.container" . | nindent 10 }}
            - {name: backup, mountPath: /backup}
      volumes:
        {{- include "tollhook.volumes" . | nindent 8 }}
        - {name: backup, emptyDir: {}}
{{- end }}
