{{- $rules := .Values.networkPolicy }}
{{- $ambient := not (empty (include "hopward.ambient" .)) }}
{{- /* Ambient carries every connection between pods in a tunnel to port 15008. */}}
{{- $tunnel := ternary ", { port: 15008 }" "" $ambient }}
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
    - ports: [{ port: 8443 }{{ $tunnel }}]
      from: {{ toJson $rules.callers }}
    {{- with $rules.monitors }}
    - ports: [{ port: 9090 }{{ $tunnel }}]
      from: {{ toJson . }}
    {{- end }}
    {{- if $ambient }}
    # Under ambient, the kubelet's probes come from these addresses.
    - ports: [{ port: 9090 }]
      from:
        - ipBlock: { cidr: 169.254.7.127/32 }
        - ipBlock: { cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128" }
    {{- end }}
  {{- with $rules.egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range . }}
    {{- if and $ambient .ports }}
    - {{ set (deepCopy .) "ports" (append .ports (dict "port" 15008)) | toJson }}
    {{- else }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
