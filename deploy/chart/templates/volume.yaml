{{- if not (or .Values.store.url .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
  annotations:
    # Without this volume, every existing task is nobody's.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: { requests: { storage: {{ .Values.persistence.size | quote }} } }
{{- end }}
