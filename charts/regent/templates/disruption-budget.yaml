apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "regent.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "regent.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "regent.selector" . | nindent 6 }}
