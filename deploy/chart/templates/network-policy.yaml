{{- $rules := .Values.networkPolicy }}
{{- if $rules.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "hopward.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $rules.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{ port: 8443 }]
      from: {{ toJson $rules.callers }}
    {{- with $rules.monitors }}
    - ports: [{ port: 9090 }]
      from: {{ toJson . }}
    {{- end }}
  {{- with $rules.egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range . }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
