{{/* Not empty if ambient's tunnel is opened. That takes Istio's API, for the AuthorizationPolicy that guards it. */}}
{{- define "hopward.ambient" -}}
{{- $ambient := .Values.networkPolicy.istioAmbient }}
{{- if not (kindIs "bool" $ambient) }}
  {{- $labelled := eq (get .Values.podLabels "istio.io/dataplane-mode") "ambient" }}
  {{- $xfcc := eq (dig "mesh" "header" "" .Values.config) "xfcc" }}
  {{- $ambient = or $labelled (and $xfcc (.Capabilities.APIVersions.Has "security.istio.io/v1")) }}
{{- end }}
{{- if and $ambient .Values.networkPolicy.enabled }}true{{ end }}
{{- end }}

{{/* Istio's source for every peer of the mesh but the monitors. Other peers have no tunnel, and meet the NetworkPolicy. */}}
{{- define "hopward.notMonitors" -}}
{{- $rules := .Values.networkPolicy }}
{{- $namespaces := list }}
{{- $blocks := list }}
{{- range $rules.monitors }}
  {{- $name := dig "namespaceSelector" "matchLabels" "kubernetes.io/metadata.name" "" . }}
  {{- $whole := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" $name)) }}
  {{- if eq (toJson .) (toJson $whole) }}
    {{- $namespaces = append $namespaces $name }}
  {{- else if and .ipBlock (not .ipBlock.except) }}
    {{- $blocks = append $blocks .ipBlock.cidr }}
  {{- else if not (hasKey $rules "monitorPrincipals") }}
    {{- fail "Istio cannot select networkPolicy.monitors by label: list their identities in networkPolicy.monitorPrincipals ([] if they are outside the mesh), or set networkPolicy.istioAmbient to false" }}
  {{- end }}
{{- end }}
{{- $source := dict "principals" (list "*") }}
{{- range $key, $values := dict "notNamespaces" $namespaces "notIpBlocks" $blocks "notPrincipals" $rules.monitorPrincipals }}
  {{- if $values }}{{ $_ := set $source $key $values }}{{ end }}
{{- end }}
{{- toJson $source }}
{{- end }}
