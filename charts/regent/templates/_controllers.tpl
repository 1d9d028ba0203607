{{/*
The chosen controllers as JSON: each one's entry in data/controllers.yaml, with `role` from data/roles.yaml.
As in --controllers, the first entry that names one decides, and * decides for the rest.
*/}}
{{- define "regent.controllers" -}}
{{- $known := .Files.Get "data/controllers.yaml" | fromYaml }}
{{- $roles := .Files.Get "data/roles.yaml" | fromYaml }}
{{- $entries := .Values.controllers | default (list "*" "bootstrapsigner" "tokencleaner") }}
{{- $names := dict }}
{{- range $name, $controller := $known }}
  {{- $_ := set $names $name $name }}
  {{- $_ := set $names ($controller.alias | default $name) $name }}
{{- end }}
{{- $wanted := dict }}
{{- range reverse (without $entries "*") }}
  {{- $name := get $names (trimPrefix "-" .) | required (printf "controllers: there is no controller called %q; use kube-controller-manager's names" .) }}
  {{- $_ := set $wanted $name (not (hasPrefix "-" .)) }}
{{- end }}
{{- $chosen := dict }}
{{- range $name, $controller := $known }}
  {{- $isWanted := dig $name (and $controller.byDefault (has "*" $entries)) $wanted }}
  {{- /* A shadow takes no work from anybody, so it may pass over what Regent leaves out. */}}
  {{- if and $isWanted (or $controller.built (ne $.Values.mode "shadow")) }}
    {{- $_ := set $chosen $name (set $controller "role" (get $roles ($controller.account | default "") | default dict)) }}
  {{- end }}
{{- end }}
{{- toJson $chosen }}
{{- end }}

{{/* The ServiceAccounts in kube-system that they act as, as JSON. */}}
{{- define "regent.accounts" -}}
{{- $accounts := list }}
{{- range include "regent.controllers" . | fromJson }}{{ $accounts = append $accounts .account }}{{ end }}
{{- compact $accounts | uniq | toJson }}
{{- end }}
