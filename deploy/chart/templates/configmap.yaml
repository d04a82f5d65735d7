apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
data:
  gateway.yaml: |
    {{- include "hopward.gateway" . | nindent 4 }}
