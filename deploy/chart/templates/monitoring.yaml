{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "hopward.metadata" . | fromYaml }}
{{- $metrics := dict "app.kubernetes.io/component" "metrics" }}
# A Service of its own, so that a load balancer for calls never publishes metrics.
apiVersion: v1
kind: Service
metadata:
  {{- merge (dict "name" (printf "%s-metrics" (trunc 55 $metadata.name)) "labels" (deepCopy $metrics)) $metadata | toYaml | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "hopward.selector" . | nindent 4 }}
  ports:
    - { name: http-metrics, port: 9090, targetPort: admin }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (dict "labels" (deepCopy .Values.serviceMonitor.labels)) $metadata | toYaml | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- merge (include "hopward.selector" . | fromYaml) $metrics | toYaml | nindent 6 }}
  endpoints:
    - { port: http-metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }} }
{{- end }}
