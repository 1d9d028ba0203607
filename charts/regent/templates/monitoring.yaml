{{- $labels := include "regent.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "regent.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "regent.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 10257, targetPort: https}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "regent.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) $labels .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # Makes the job "regent", which the alerts and the dashboard go by.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "regent.selector" . | nindent 6 }}
  endpoints: {{- merge (dict "port" "https" "scheme" "https") .Values.serviceMonitor.endpoint | list | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "regent.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict) $labels .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "data/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
