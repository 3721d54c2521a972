{{- /* Helm never upgrades a chart's crds/ folder, so they are a template. An annotation keeps them on uninstall. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/rocketmqclusters.yaml" }}
{{- end }}
