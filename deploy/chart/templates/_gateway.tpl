{{/* gateway.yaml. Its paths are those of hopward.files. */}}
{{- define "hopward.gateway" -}}
{{- $v := .Values }}
{{- $config := deepCopy $v.config }}
{{- $_ := set $config "listen" (dict "host" "0.0.0.0" "port" 8443) }}
{{- $_ = set $config "admin" (dict "host" "0.0.0.0" "port" 9090) }}
{{- $_ = set $config "policies" "/etc/hopward/policies" }}
{{- $_ = set $config "shutdown" (dict "delay" (printf "%ds" (int $v.shutdown.delaySeconds)) "timeout" (printf "%ds" (int $v.shutdown.timeoutSeconds))) }}
{{- if $v.tls.secret }}
  {{- $_ = set $config "tls" (dict "cert" "/etc/hopward/tls/tls.crt" "key" "/etc/hopward/tls/tls.key") }}
{{- end }}
{{- if $v.keys.secret }}
  {{- $_ = set $config "keys" "/etc/hopward/keys/keys.json" }}
{{- end }}
{{- $_ = set $config "dataDir" "/var/lib/hopward" }}

{{- $domains := dict }}
{{- range $at, $domain := keys $v.trustDomains | sortAlpha }}
  {{- $_ = set $domains $domain (dict "bundle" (printf "/etc/hopward/bundle-%d/%s" $at (get $v.trustDomains $domain).key)) }}
{{- end }}
{{- $_ = set $config "trustDomains" $domains }}

{{- $store := dict }}
{{- range $key, $value := pick $v.store "url" "cluster" "nodes" "username" "prefix" "retention" "unsafePlaintext" }}
  {{- if $value }}{{ $_ = set $store $key $value }}{{ end }}
{{- end }}
{{- if $v.store.passwordSecret }}
  {{- $_ = set $store "password" "${HOPWARD_STORE_PASSWORD}" }}
{{- end }}
{{- if $v.store.sentinel.name }}
  {{- $sentinel := dict "name" $v.store.sentinel.name }}
  {{- with $v.store.sentinel.username }}{{ $_ = set $sentinel "username" . }}{{ end }}
  {{- if $v.store.sentinel.passwordSecret }}
    {{- $_ = set $sentinel "password" "${HOPWARD_SENTINEL_PASSWORD}" }}
  {{- end }}
  {{- $_ = set $store "sentinel" $sentinel }}
{{- end }}
{{- if $v.store.caSecret }}
  {{- $_ = set $store "ca" "/etc/hopward/store-ca/ca.crt" }}
{{- end }}
{{- if $v.store.clientSecret }}
  {{- $_ = set $store "cert" "/etc/hopward/store-client/tls.crt" }}
  {{- $_ = set $store "key" "/etc/hopward/store-client/tls.key" }}
{{- end }}
{{- $_ = set $config "store" $store }}
{{- toYaml $config }}
{{- end }}

{{/* Not empty if an issuer reads the API server's token or CA, and the user has mounted nothing there. */}}
{{- define "hopward.needsApiAccess" -}}
{{- $folder := "/var/run/secrets/kubernetes.io/serviceaccount" }}
{{- $mounted := false }}
{{- range .Values.volumeMounts }}
  {{- if hasPrefix $folder .mountPath }}{{ $mounted = true }}{{ end }}
{{- end }}
{{- if and (not $mounted) (contains $folder (toJson .Values.config.issuers)) }}true{{ end }}
{{- end }}

{{/* Volume sources by name. Each is mounted whole under /etc/hopward, because a subPath mount never updates. */}}
{{- define "hopward.files" -}}
{{- $v := .Values }}
config: { configMap: { name: {{ include "hopward.name" . }} } }
policies: { configMap: { name: {{ $v.policies.configMap | quote }} } }
{{- range $at, $domain := keys $v.trustDomains | sortAlpha }}
bundle-{{ $at }}: { configMap: { name: {{ (get $v.trustDomains $domain).configMap | quote }} } }
{{- end }}
{{- range $name, $secret := dict "tls" $v.tls.secret "keys" $v.keys.secret "store-client" $v.store.clientSecret }}
{{- if $secret }}
{{ $name }}: { secret: { secretName: {{ $secret | quote }}, defaultMode: 0440 } }
{{- end }}
{{- end }}
{{- with $v.store.caSecret }}
store-ca: { secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] } }
{{- end }}
{{- end }}
