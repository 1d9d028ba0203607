{{- if and (ne .Values.mode "shadow") .Values.fence.enabled }}
{{- $lease := include "regent.lease" . }}
{{- $name := print (include "regent.globalName" .) ":fence" }}
{{- $account := include "regent.name" . }}

{{- include "regent.role" (dict "root" . "name" $name) }}
  - {apiGroups: [authentication.k8s.io], resources: [userextras/regent-lease], resourceNames: [{{ print "kube-system/" $lease | quote }}], verbs: [impersonate]}
  - {apiGroups: [authentication.k8s.io], resources: [userextras/regent-holder, userextras/regent-term], verbs: [impersonate]}

{{- include "regent.role" (dict "root" . "name" $name "namespace" .Release.Namespace) }}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ quote $account }}], verbs: [impersonate]}

{{- if .Values.fence.installPolicy }}
{{- range .Files.Get "data/fence.yaml" | replace "the-lease" $lease | splitList "\n---\n" }}
{{- with fromYaml . }}
{{- /* Helm refuses to take over an object that it did not make, such as one from manifests/fence.yaml. */}}
{{- $installed := lookup .apiVersion .kind "" .metadata.name }}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $installed) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $installed) }}
{{- if or (not $installed) (eq (join "/" $owner) (print $.Release.Namespace "/" $.Release.Name)) }}
{{- $_ := set .metadata "labels" (include "regent.labels" $ | fromYaml) }}
{{- /* Once the last such policy or its binding is deleted, a new one protects nothing until the API server restarts. */}}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
