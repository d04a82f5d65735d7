apiVersion: v1
kind: Service
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type | quote }}
  selector:
    {{- include "hopward.selector" . | nindent 4 }}
  ports:
    {{- /* Istio cleans the caller's identity header only on a port that it knows to be HTTP. */}}
    - name: {{ ternary "http" "https" (hasKey .Values.config "mesh") }}
      port: {{ .Values.service.port }}
      targetPort: calls
