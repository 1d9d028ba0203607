{{/* Binds a role to our account. Takes `root`, `name`, `role`, and for a Role, `namespace`. */}}
{{- define "regent.binding" }}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "regent.roleMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "regent.name" .root | quote }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{/* A binding, and the head of its role, whose rules must follow. Takes the same but `role`. */}}
{{- define "regent.role" }}
{{- include "regent.binding" (set . "role" .name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{ include "regent.roleMetadata" . }}
rules:
{{- end }}

{{- define "regent.roleMetadata" -}}
metadata:
  name: {{ quote .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "regent.labels" .root | nindent 4 }}
{{- end }}
