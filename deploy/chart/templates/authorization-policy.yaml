{{- if include "hopward.ambient" . }}
# A NetworkPolicy cannot see which port a tunnel leads to, so this keeps callers from all but their own.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "hopward.selector" . | nindent 6 }}
  action: DENY
  rules:
    - to: [{ operation: { notPorts: ["8443", "9090"] } }]
      from: [{ source: { principals: ["*"] } }]
    - to: [{ operation: { ports: ["9090"] } }]
      from: [{ source: {{ include "hopward.notMonitors" . }} }]
{{- end }}
