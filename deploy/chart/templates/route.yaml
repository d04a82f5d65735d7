{{- $route := .Values.route }}
{{- $host := (urlParse (.Values.config.publicUrl | default "")).hostname }}
{{- if eq $route.kind "TLSRoute" }}
{{- if not $route.parentRefs }}{{ fail "route.parentRefs is required for a TLSRoute" }}{{ end }}
apiVersion: {{ $route.apiVersion | quote }}
kind: TLSRoute
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  hostnames: [{{ quote $host }}]
  rules:
    - backendRefs: [{ name: {{ include "hopward.name" . }}, port: {{ .Values.service.port }} }]
{{- else if eq $route.kind "Ingress" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "hopward.metadata" . | nindent 2 }}
  annotations:
    nginx.ingress.kubernetes.io/ssl-passthrough: "true"
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
spec:
  ingressClassName: {{ required "route.className is required for an Ingress" $route.className | quote }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ include "hopward.name" . }}, port: { name: https } } }
{{- end }}
