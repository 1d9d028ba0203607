{{/* Values that are well formed, and would harm the cluster or could not run. */}}
{{- define "regent.refusals" -}}
{{- $mode := .Values.mode }}
{{- $controllers := include "regent.controllers" . | fromJson }}

{{- if eq $mode "group" }}
  {{- if not .Values.controllers }}
    {{- fail "controllers: a group needs some; name them, and turn the same ones off in kube-controller-manager" }}
  {{- end }}
  {{- if has (include "regent.lease" .) (list "kube-controller-manager" "kube-scheduler" "cloud-controller-manager") }}
    {{- fail "leaseName: a group would keep that Lease's owner from working; choose another name, or set mode=all" }}
  {{- end }}
{{- end }}
{{- if and (eq $mode "all") .Values.leaseName }}
  {{- fail "leaseName: the mode all takes kube-controller-manager's Lease; leave it empty, or set mode=group" }}
{{- end }}
{{- if and (eq $mode "all") .Values.controllers (not (has "*" .Values.controllers)) }}
  {{- fail "controllers: under kube-controller-manager's Lease nobody would run the others; leave it empty, or add *" }}
{{- end }}
{{- if not $controllers }}
  {{- fail "controllers: this selects none that Regent has; name one, or add *" }}
{{- end }}
{{- if and (eq $mode "all") (not .Values.keys.secretName) }}
  {{- fail "keys.secretName: the mode all signs tokens and certificates; name a Secret with sa.key, ca.crt and ca.key" }}
{{- end }}
{{- if ne (empty .Values.keys.clusterSigning.certificate) (empty .Values.keys.clusterSigning.key) }}
  {{- fail "keys.clusterSigning: set both the certificate and the key, or neither" }}
{{- end }}
{{- if and .Values.fence.required (not .Values.fence.enabled) }}
  {{- fail "fence.required: there is no fence to require; also set fence.enabled" }}
{{- end }}

{{- /* The roles and these refusals follow from the values, so a flag must not say otherwise. */}}
{{- $ours := dict "controllers" "controllers" "shadow" "mode" "leader-elect" "mode" "fencing" "fence"
    "leader-elect-resource-name" "leaseName" "leader-elect-resource-namespace" "" "secure-port" ""
    "use-service-account-credentials" "" "bind-address" "" "root-ca-file" "keys" "service-account-private-key-file" "keys"
    "cluster-signing-cert-file" "keys" "cluster-signing-key-file" "keys" }}
{{- range .Values.extraArgs }}
  {{- $flag := regexFind "^[^= ]*" . | replace "_" "-" | trimAll "-" }}
  {{- if hasKey $ours $flag }}
    {{- fail (printf "extraArgs: the chart sets --%s itself; leave it out%s" $flag (get $ours $flag | empty | ternary "" (printf ", and use the value %s" (get $ours $flag)))) }}
  {{- end }}
{{- end }}

{{- if ne $mode "shadow" }}
  {{- $missing := list }}
  {{- $makers := list }}
  {{- /* A pod also needs its node's network daemons, and the CA bundle that it mounts. */}}
  {{- $vital := list "daemonset-controller" "deployment-controller" "replicaset-controller" "root-ca-certificate-publisher-controller" }}
  {{- range $name, $controller := $controllers }}
    {{- if not .built }}{{ $missing = append $missing $name }}{{ end }}
    {{- if has $name $vital }}{{ $makers = append $makers $name }}{{ end }}
    {{- if and .needs (not $.Values.keys.secretName) }}
      {{- fail (printf "keys.secretName: %s does nothing without keys.%s; name a Secret, or leave the controller out" $name (first .needs)) }}
    {{- end }}
  {{- end }}
  {{- if and $makers (not .Values.externalStandby) }}
    {{- fail (printf "externalStandby: these pods would run %s, so only they could re-create themselves; run a standby for the Lease %s outside the chart and set externalStandby=true, or leave those controllers out of a group" (join " and " $makers) (include "regent.lease" .)) }}
  {{- end }}
  {{- if $missing }}
    {{- fail (printf "controllers: Regent lacks %s; leave them out" (join ", " $missing)) }}
  {{- end }}
{{- end }}
{{- end }}
