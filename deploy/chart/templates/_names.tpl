{{- define "hopward.name" -}}
{{- ternary .Release.Name (printf "%s-hopward" .Release.Name) (contains "hopward" .Release.Name) | trunc 63 | trimSuffix "-" | quote -}}
{{- end }}

{{- define "hopward.selector" -}}
app.kubernetes.io/name: hopward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hopward.metadata" -}}
name: {{ include "hopward.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "hopward.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
