{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gantry-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) .labels (include "gantry.labels" $ | fromYaml) | toYaml | nindent 4 }}
data:
  gantry.json: |
    {{- $.Files.Get "files/monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
