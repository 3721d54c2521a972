{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
{{- $settings := . }}
{{- $groups := list }}
{{- $names := list }}
{{- range $group := ($.Files.Get "files/monitoring/alerts.yaml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range $rule := $group.rules }}
    {{- $names = append $names $rule.alert }}
    {{- with $settings.runbookUrl }}
      {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
    {{- end }}
    {{- if not (has $rule.alert $settings.disabled) }}
      {{- $rules = append $rules $rule }}
    {{- end }}
  {{- end }}
  {{- if $rules }}
    {{- $groups = append $groups (set $group "rules" $rules) }}
  {{- end }}
{{- end }}
{{- range .disabled }}
  {{- if not (has . $names) }}
    {{- fail (printf "monitoring.alerts.disabled names %q, which is none of: %s" . (join ", " $names)) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: gantry
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) .labels (include "gantry.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
