# The image of the operator, and of every cluster that names none. `make image` builds gantry:dev.
image:
  repository: gantry
  tag: dev
  pullPolicy: IfNotPresent
# For the operator's pods only. A cluster has its own spec.imagePullSecrets.
imagePullSecrets: []

# They run on different nodes. One reconciles, and all re-point addresses after a failover.
replicas: 2
logLevel: info
# text or json
logFormat: text
# Confines the operator, and its rights, to these namespaces. Empty is all of them.
watchNamespaces: []

crds:
  # Set to false if you apply crds/ yourself. Uninstalling never removes them.
  install: true

resources:
  requests: {cpu: 25m, memory: 64Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext: {}

# The first two need the Prometheus operator. Their labels are what your Prometheus selects by.
monitoring:
  podMonitor:
    enabled: false
    labels: {}
    # Such as 15s. Empty is Prometheus's own.
    interval: ""
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where you publish docs/runbooks.md. Each alert then gets a runbook_url.
    runbookUrl: ""
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    # Empty is the release's.
    namespace: ""
