{{- define "regent.name" -}}
{{- if contains "regent" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-regent{{ end }}
{{- end }}

{{/* For objects outside the release's Namespace, where another release of the same name may have its own. */}}
{{- define "regent.globalName" -}}
regent:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{/* Always in kube-system, because a leader looks for overlapping groups in its Lease's Namespace. */}}
{{- define "regent.lease" -}}
{{- if eq .Values.mode "all" }}kube-controller-manager{{ else }}{{ .Values.leaseName | default (include "regent.name" .) }}{{ end }}
{{- end }}

{{- define "regent.selector" -}}
app.kubernetes.io/name: regent
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "regent.labels" -}}
{{ include "regent.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end }}
