{{/* Refuses values that would lose state, leak a secret or never start. */}}
{{- define "hopward.checks" -}}
{{- $v := .Values }}
{{- $_ := required "image.repository is required: build the Dockerfile and push it" $v.image.repository }}
{{- $_ = required "config.publicUrl is required" $v.config.publicUrl }}
{{- $_ = required "policies.configMap is required" $v.policies.configMap }}
{{- range $key, $value := dict "listen" "service" "admin" "serviceMonitor" "tls" "tls.secret" "trustDomains" "trustDomains" "policies" "policies.configMap" "keys" "keys.secret" "store" "store" "dataDir" "persistence" "shutdown" "shutdown" }}
  {{- if hasKey $v.config $key }}
    {{- fail (printf "the chart sets config.%s itself: see the value %s" $key $value) }}
  {{- end }}
{{- end }}
{{- if and (gt (int $v.replicas) 1) (not (and $v.store.url $v.keys.secret)) }}
  {{- fail "several replicas need store.url and keys.secret, or each would know only its own tasks and tickets" }}
{{- end }}
{{- if and $v.store.url (not $v.keys.secret) }}
  {{- fail "store.url needs keys.secret: make it with `hopward keys new --out keys.json`" }}
{{- end }}
{{- if contains "@" $v.store.url }}
  {{- fail "store.url lands in a ConfigMap: move its credentials to store.username and store.passwordSecret" }}
{{- end }}
{{- $discovers := or $v.store.cluster $v.store.sentinel.name }}
{{- if and $discovers (not $v.store.url) }}
  {{- fail "store.cluster and store.sentinel need store.url: the address of a node or a Sentinel" }}
{{- end }}
{{- if and $v.store.cluster $v.store.sentinel.name }}
  {{- fail "set store.cluster or store.sentinel, not both" }}
{{- end }}
{{- if and $v.store.nodes (not $discovers) }}
  {{- fail "store.nodes needs store.cluster or store.sentinel.name" }}
{{- end }}
{{- if and (or $v.store.sentinel.username $v.store.sentinel.passwordSecret) (not $v.store.sentinel.name) }}
  {{- fail "store.sentinel.name is required: the name under which the Sentinels watch the primary" }}
{{- end }}
{{- if not (or $v.tls.secret (hasKey $v.config "mesh") (hasKey $v.config "workloadApi")) }}
  {{- fail "tls.secret is required, unless config has mesh or workloadApi" }}
{{- end }}
{{- if hasKey $v.config "mesh" }}
  {{- if $v.tls.secret }}
    {{- fail "config.mesh stands in place of tls.secret: keep one of them" }}
  {{- end }}
  {{- if or (ne $v.route.kind "None") (ne $v.service.type "ClusterIP") }}
    {{- fail "config.mesh makes the listener plain HTTP: reach it through the mesh, with route.kind None and service.type ClusterIP" }}
  {{- end }}
{{- end }}
{{- if and $v.serviceMonitor.enabled $v.networkPolicy.enabled (not $v.networkPolicy.monitors) }}
  {{- fail "serviceMonitor needs networkPolicy.monitors, or Prometheus could not connect" }}
{{- end }}
{{- end }}
