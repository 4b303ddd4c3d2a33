{{- if and (include "tollhook.hasVolume" .) (not .Values.persistence.existingClaim) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tollhook.metadata" (list . "") | nindent 2 }}
  # It holds the only copy of the events that are waiting.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.persistence.size | quote }}}}
{{- end }}
