{{- define "gantry.selector" -}}
app.kubernetes.io/name: gantry-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gantry.labels" -}}
{{ include "gantry.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name is fixed, so that Helm refuses a second operator, which would fight the first over every cluster. */}}
{{- define "gantry.clusterMetadata" -}}
name: gantry-operator
labels:
  {{- include "gantry.labels" . | nindent 2 }}
{{- end }}

{{- define "gantry.metadata" -}}
{{ include "gantry.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "gantry.image" -}}
{{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
{{- end }}
