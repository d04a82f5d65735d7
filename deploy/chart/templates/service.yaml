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
    - name: {{ ternary "http" "https" (hasKey .Values.config "mesh") }}
      {{- if eq (dig "mesh" "header" "" .Values.config) "xfcc" }}
      {{- /* Istio cleans the identity header only on an HTTP port. As `http` it would forward gRPC as HTTP/1.1. */}}
      appProtocol: http2
      {{- end }}
      port: {{ .Values.service.port }}
      targetPort: calls
