{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gantry-operator
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) .labels (include "gantry.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "gantry.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      {{- with .interval }}
      interval: {{ . | quote }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: gantry-operator}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gantry-clusters
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) .labels (include "gantry.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    {{- with $.Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: rocketmq
      app.kubernetes.io/managed-by: gantry-operator
  podMetricsEndpoints:
    - port: http
      {{- with .interval }}
      interval: {{ . | quote }}
      {{- end }}
      # From the pod, so that nameservers and brokers that are down have them too.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: gantry-$1
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_rocketmq_gantry_dev_cluster]
          targetLabel: cluster
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_rocketmq_gantry_dev_set]
          targetLabel: node_id
      metricRelabelings:
        - {action: labeldrop, regex: exported_(cluster|node_id)}
{{- end }}
{{- end }}
