{{- $name := include "regent.globalName" . }}
{{- $leads := ne .Values.mode "shadow" }}
{{- $controllers := include "regent.controllers" . | fromJson }}

{{- /*
The verbs for each resource. A leader's controllers act as accounts of their own, so it needs only its caches, which
for a controller that follows discovery are of everything. A shadow also makes the controllers' reads itself.
*/}}
{{- $verbs := dict }}
{{- range $controllers }}
  {{- $needed := ternary (dict) (.role.reads | default dict | deepCopy) $leads }}
  {{- range .watches }}
    {{- $_ := set $needed . (concat (get $needed . | default list) (list "list" "watch")) }}
  {{- end }}
  {{- range $resource, $more := $needed }}
    {{- $_ := set $verbs $resource (concat (get $verbs $resource | default list) $more | uniq | sortAlpha) }}
  {{- end }}
{{- end }}
{{- /* A shadow's check reads these. Events tell it which of the leader's creates fail too. */}}
{{- if not $leads }}
  {{- range list "events" "nodes" "pods" }}
    {{- $_ := set $verbs . (append (get $verbs . | default list) "list" | uniq | sortAlpha) }}
  {{- end }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "regent.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regent.labels" . | nindent 4 }}

{{- include "regent.role" (dict "root" . "name" $name) }}
  # To learn who asks for /metrics and /status. A review stores nothing.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- range $resource, $needed := $verbs }}
  {{- range get $verbs "*.*" | default list }}
    {{- if ne $resource "*.*" }}{{ $needed = without $needed . }}{{ end }}
  {{- end }}
  {{- if $needed }}
  {{- $parts := splitn "." 2 $resource }}
  - {apiGroups: [{{ $parts._1 | default "" | quote }}], resources: [{{ quote $parts._0 }}], verbs: {{ toJson $needed }}}
  {{- end }}
  {{- end }}
  {{- if and (not $leads) (hasKey $controllers "legacy-serviceaccount-token-cleaner-controller") }}
  # Its role grants this read by name, which data/roles.yaml cannot say.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kube-apiserver-legacy-service-account-token-tracking], verbs: [get]}
  {{- end }}
  {{- if hasKey $controllers "serviceaccount-token-controller" }}
  # The token controller has no account of its own.
  - {apiGroups: [""], resources: [secrets], verbs: [get{{ if $leads }}, update, delete{{ end }}]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get{{ if $leads }}, update{{ end }}]}
  {{- end }}

{{- include "regent.binding" (dict "root" . "name" (print $name ":authentication") "role" "extension-apiserver-authentication-reader" "namespace" "kube-system") }}

{{- if $leads }}
{{- include "regent.role" (dict "root" . "name" $name "namespace" "kube-system") }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "regent.lease" . | quote }}], verbs: [get, update]}
  # A name cannot limit a create, and the list is how a leader sees other groups.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- with include "regent.accounts" . | fromJsonArray }}
  # Kubernetes binds the controllers' roles to these accounts, but leaves it to the manager to create them.
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: {{ toJson . }}, verbs: [create]}
  {{- if $.Values.fence.enabled }}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: {{ toJson . }}, verbs: [impersonate]}
  {{- end }}
  {{- end }}
{{- end }}
