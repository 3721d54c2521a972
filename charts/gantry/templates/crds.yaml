{{- /* Helm never upgrades a chart's crds/ folder, so they are a template. An annotation keeps them on uninstall. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
