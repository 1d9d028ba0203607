{{- include "regent.refusals" . }}
{{- $leads := ne .Values.mode "shadow" }}
{{- $keys := dict }}
{{- with .Values.keys }}
  {{- if .secretName }}
    {{- range $flag, $entry := dict "service-account-private-key-file" .serviceAccount "root-ca-file" .rootCA
        "cluster-signing-cert-file" .clusterSigning.certificate "cluster-signing-key-file" .clusterSigning.key }}
      {{- if $entry }}{{ $_ := set $keys $flag $entry }}{{ end }}
    {{- end }}
  {{- end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "regent.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regent.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # Ready means warm caches, so no old pod goes before there is a new one that could take over at once.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "regent.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "regent.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "regent.name" . | quote }}
      enableServiceLinks: false
      {{- if and $leads .Values.priorityClassName }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "regent.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: regent
          {{- with .Values.image }}
          image: {{ ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - {{ include "regent.controllers" . | fromJson | keys | sortAlpha | join "," | printf "--controllers=%s" | quote }}
            {{- if $leads }}
            - {{ include "regent.lease" . | printf "--leader-elect-resource-name=%s" | quote }}
            - --use-service-account-credentials
            - --fencing={{ if .Values.fence.required }}required{{ else if .Values.fence.enabled }}auto{{ else }}off{{ end }}
            {{- with .Values.takeoverAfter }}
            - {{ printf "--takeover-after=%s" . | quote }}
            {{- end }}
            {{- else }}
            - --shadow
            {{- end }}
            {{- range $flag, $entry := $keys }}
            - {{ printf "--%s=/etc/regent/keys/%s" $flag $entry | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            {{- /* The kubelet would expand $(NAME). */}}
            - {{ replace "$" "$$" . | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10257}
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 10
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if or $keys .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $keys }}
            - {name: keys, mountPath: /etc/regent/keys, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- end }}
      {{- if or $keys .Values.extraVolumes }}
      volumes:
        {{- if $keys }}
        - name: keys
          secret:
            secretName: {{ quote .Values.keys.secretName }}
            # 0440
            defaultMode: 288
            items:
              {{- range values $keys | uniq | sortAlpha }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- end }}
